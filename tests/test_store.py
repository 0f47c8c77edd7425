import sqlite3
from contextlib import closing

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hybridmem import HybridmemError, InputError
from hybridmem.config import from_preset
from hybridmem.records import Audit, Decision, Episode, Fact, Snapshot, Turn
from hybridmem.store import blobs, search
from hybridmem.store.memory import Identity, Memory
from hybridmem.store.versions import Night

IDENTITY = Identity("base", "", from_preset("tiny"))
AUDIT = Audit(None, None, None, 1.0, 1.0, 1.0)
DATE = "2024-05-01T10:00:00+00:00"


def add(memory, text):
    memory.create(IDENTITY, None)
    return memory.archive.add(Episode(f"'; DROP TABLE episodes; -- {text}", (Turn("user", text),), DATE), "file")


def commit(memory, episodes, since=None):
    since = since or memory.moment()
    decisions = [Decision(episode.id, "promote", 1.0, "why") for episode in episodes]
    facts = [Fact(episode.turns[0].content, episode.id, ("q?",), ("t", "t"), 1, DATE, True) for episode in episodes]
    night = Night(since.version, "digest", True, IDENTITY.config, AUDIT, decisions, Snapshot({}, []))
    return memory.versions.commit(since, night, [(fact, "") for fact in facts], lambda: None), facts


@given(st.lists(st.tuples(st.text(), st.booleans()), min_size=1, max_size=6, unique_by=lambda step: step[0]))
def test_what_was_stored_comes_back_in_order(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("store") / "a b?#%"
    memory, episodes, pending, facts, head = Memory(folder), [], [], [], None
    for text, sleeps in steps:
        episodes.append(add(memory, text))
        pending.append(episodes[-1])
        if sleeps:
            head, taught = commit(memory, pending)
            pending, facts = [], facts + taught
    reopened = Memory(folder)
    history = reopened.history()
    assert [reopened.archive.episode(summary.id) for summary in history.episodes] == episodes
    assert [summary.id for summary in history.episodes if summary.status == "pending"] == [e.id for e in pending]
    assert (history.head, reopened.facts(), reopened.identity()) == (head, facts, IDENTITY)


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
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="format 2"):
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
    assert modes == [0] * 6
