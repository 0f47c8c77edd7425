import sqlite3
from contextlib import closing

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hybridmem import Agent, HybridmemError, InputError
from hybridmem.config import from_preset
from hybridmem.records import Audit, Decision, Episode, Snapshot, Turn, clean_text
from hybridmem.store import blobs, erasure, search
from hybridmem.store.memory import Identity, Memory
from hybridmem.store.versions import VersionRecord
from support import snapshot

IDENTITY = Identity("base", "", from_preset("tiny"))
AUDIT = Audit(None, 1.0, 1.0, 1.0)
DATE = "2024-05-01T10:00:00+00:00"


def add(memory, text):
    memory.create(IDENTITY, None)
    return memory.archive.add(Episode(f"'; DROP TABLE episodes; -- {text}", (Turn("user", text),), DATE), "file")


def commit(memory, episodes, since=None):
    since = since or memory.moment()
    decisions = [Decision(episode.id, "promote", 1.0, "why") for episode in episodes]
    night = VersionRecord(since.version, "digest", True, IDENTITY.config, AUDIT, decisions, Snapshot({}, []))
    return memory.versions.commit(since, night, "recipe", lambda: None)


@given(st.lists(st.tuples(st.text(), st.booleans()), min_size=1, max_size=6))
def test_what_was_stored_comes_back_in_order(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("store") / "a b?#%"
    memory, episodes, pending, head = Memory(folder), [], [], None
    for number, (text, sleeps) in enumerate(steps):
        episodes.append(add(memory, f"{number}{text}"))
        assert episodes[-1].turns[0].content == f"{number}{text}"
        pending.append(episodes[-1])
        if sleeps:
            head, pending = commit(memory, pending), []
    reopened = Memory(folder)
    history = reopened.history()
    assert [reopened.archive.episode(one.id) for one in history.episodes] == episodes
    assert [summary.id for summary in history.episodes if summary.status == "pending"] == [e.id for e in pending]
    assert (history.head, reopened.identity()) == (head, IDENTITY)


def test_a_sleep_from_a_stale_head_is_refused_and_an_episode_added_meanwhile_stays_pending(tmp_path):
    memory = Memory(tmp_path)
    first = add(memory, "one")
    add(memory, "two")
    since = memory.moment()
    commit(memory, [first])
    with pytest.raises(HybridmemError, match="changed the memory meanwhile"):
        commit(memory, [first], since)
    assert [episode.status for episode in memory.history().episodes] == ["consolidated", "pending"]


def test_a_commit_that_fails_half_way_changes_nothing(tmp_path):
    memory = Memory(tmp_path)
    episode = add(memory, "one")
    before = memory.history()
    with pytest.raises(HybridmemError, match="is unchanged"):
        commit(memory, [episode, episode])
    assert memory.history() == before


def test_a_newer_format_and_a_damaged_database_are_named(tmp_path):
    memory = Memory(tmp_path)
    add(memory, "one")
    with closing(sqlite3.connect(tmp_path / "memory.db")) as database:
        database.execute("PRAGMA user_version = 4")
    with pytest.raises(InputError, match="format 4"):
        memory.history()
    (tmp_path / "memory.db").write_bytes(b"not a database" * 100)
    with pytest.raises(HybridmemError, match=r"memory\.db"):
        memory.history()


def test_a_flipped_bit_in_a_tensor_file_is_found(tmp_path):
    blobs.write(path := tmp_path / "ones.safetensors", {"x": torch.ones(8)})
    assert torch.equal(blobs.read(path)["x"], torch.ones(8))
    path.write_bytes(path.read_bytes()[:-1] + b"\x3e")
    with pytest.raises(HybridmemError, match=r"ones.*damaged"):
        blobs.read(path)


def test_search_ranks_and_takes_any_text_as_text(tmp_path):
    memory = Memory(tmp_path)
    wanted = [add(memory, text).id for text in ("Zoë flies red kites.", "My kite is old.", "C++ costs 5%", "Tea.")]

    def found(text):
        return [hit.episode for hit in search.find(memory.database, text, 10)]

    assert found("ZOE kite") == wanted[:2]
    assert found('"old" OR NEAR(x* -') == wanted[1:2]
    assert found("%") == wanted[2:3]


def test_files_are_private(agent, chat_file, tmp_path):
    agent.learn(chat_file("My kite is red."))
    agent.sleep(rehearse=False)
    modes = [path.stat().st_mode & 0o077 for path in [tmp_path / "memory", *(tmp_path / "memory").rglob("*")]]
    assert modes == [0] * 7


@pytest.mark.parametrize("damage", ["emptied", "one byte", "cut at a page", "cut in a page", "missing", "older"])
def test_a_damaged_database_is_never_taken_for_a_new_memory(agent, chat_file, tmp_path, damage):
    path = tmp_path / "memory/memory.db"
    agent.learn(chat_file("My kite is red."))
    older = path.read_bytes()
    agent.sleep(rehearse=False)
    whole = path.read_bytes()
    cuts = {"emptied": 0, "one byte": 1, "cut at a page": -4096, "cut in a page": -9}
    path.unlink() if damage == "missing" else path.write_bytes(whole[: cuts[damage]] if damage in cuts else older)
    before = snapshot(path.parent)
    for work in (
        agent.sleep,
        agent.log,
        agent.verify,
        lambda: agent.forget(matching="kite"),
        lambda: Agent(path.parent),
    ):
        with pytest.raises(HybridmemError, match=r"memory\.db is damaged") as raised:
            work()
        assert not isinstance(raised.value, InputError)
    assert snapshot(path.parent) == before
    path.write_bytes(whole)
    assert agent.verify().ok


def test_an_older_database_is_used_once_its_owner_says_so(tmp_path):
    add(memory := Memory(tmp_path), "one")
    older = (tmp_path / "memory.db").read_bytes()
    add(memory, "two")
    (tmp_path / "memory.db").write_bytes(older)
    with pytest.raises(HybridmemError, match=r"remove .*\.writes"):
        memory.history()
    (tmp_path / ".writes").unlink()
    assert len(memory.history().episodes) == 1


def test_a_first_write_that_was_cut_short_is_no_damage(tmp_path):
    (tmp_path / "memory.db").touch()
    assert add(Memory(tmp_path), "one").id == Memory(tmp_path).history().episodes[0].id


@pytest.mark.parametrize("source", ["~$notes.txt", "a\0b", "~nobody-of-this-name/x", "x" * 5000, "\udcff"])
def test_a_source_that_is_no_path_is_matched_as_a_name(tmp_path, source):
    add(memory := Memory(tmp_path), "one")
    assert erasure.plan(memory, erasure.Request(source=source)).losses == []
    named = memory.archive.add(Episode(clean_text(source), (Turn("user", "two"),)), "file")
    assert [loss.id for loss in erasure.plan(memory, erasure.Request(source=source)).losses] == [named.id]


@pytest.mark.parametrize("mode", ["read", "write"])
def test_a_failure_in_the_middle_of_a_query_releases_the_lock(tmp_path, mode):
    memory = Memory(tmp_path)
    for text in ("one", "two", "three"):
        add(memory, text)
    with pytest.raises(KeyError), getattr(memory.database, mode)():
        rows = memory.archive.contents()
        raise KeyError(next(rows))
    with closing(sqlite3.connect(tmp_path / "memory.db", timeout=0)) as other:
        other.execute("BEGIN EXCLUSIVE")
