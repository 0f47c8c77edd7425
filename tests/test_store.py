import sqlite3
from contextlib import closing

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hybridmem import HybridmemError, InputError, files
from hybridmem.config import from_preset
from hybridmem.records import Audit, Decision, Episode, Fact, Turn
from hybridmem.store import blobs
from hybridmem.store.memory import Identity, Memory
from support import snapshot

IDENTITY = Identity("base", "", from_preset("tiny"))
AUDIT = Audit(None, None, None, 1.0, 1.0, 1.0)


def add(memory, text):
    episode = Episode(f"'; DROP TABLE episodes; -- {text}", (Turn("user", text),))
    memory.add_episode(IDENTITY, None, episode, 3, 1.5, "trace", None)
    return episode


def commit(memory, parent, episodes):
    decisions = [Decision(episode.id, "promote", 1.0, "why") for episode in episodes]
    facts = [Fact(episode.turns[0].content, episode.id, ("q?",), ("t", "t")) for episode in episodes]
    return memory.commit(parent, "digest", IDENTITY.config, AUDIT, decisions, facts), facts


@given(st.lists(st.tuples(st.text(), st.booleans()), min_size=1, max_size=6, unique_by=lambda step: step[0]))
def test_what_was_stored_comes_back_in_order(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("store") / "a b?#%"
    memory, episodes, pending, facts, head = Memory(folder), [], [], [], None
    for text, sleeps in steps:
        episodes.append(add(memory, text))
        pending.append(episodes[-1])
        if sleeps:
            head, taught = commit(memory, head, pending)
            pending, facts = [], facts + taught
    reopened = Memory(folder)
    history = reopened.history()
    assert [reopened.episode(summary.id)[0] for summary in history.episodes] == episodes
    assert [summary.id for summary in history.episodes if summary.status == "pending"] == [e.id for e in pending]
    assert (history.head, reopened.facts(), reopened.identity()) == (head, facts, IDENTITY)


def test_a_sleep_from_a_stale_head_is_refused_and_an_episode_added_meanwhile_stays_pending(tmp_path):
    memory = Memory(tmp_path)
    first = add(memory, "one")
    add(memory, "two")
    commit(memory, None, [first])
    with pytest.raises(HybridmemError, match="Another sleep finished first"):
        commit(memory, None, [first])
    assert [episode.status for episode in memory.history().episodes] == ["consolidated", "pending"]


def test_a_commit_that_fails_half_way_changes_nothing(tmp_path):
    memory = Memory(tmp_path)
    episode = add(memory, "one")
    before = memory.history()
    with pytest.raises(HybridmemError, match="Nothing was changed"):
        commit(memory, None, [episode, episode])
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
    name = blobs.write(tmp_path, {"x": torch.ones(8)})
    assert torch.equal(blobs.read(tmp_path, name)["x"], torch.ones(8))
    path = tmp_path / f"{name}.safetensors"
    path.write_bytes(path.read_bytes()[:-1] + b"\x3e")
    with pytest.raises(HybridmemError, match=f"{name}.*damaged"):
        blobs.read(tmp_path, name)


def test_a_full_disk_leaves_no_partial_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(files.os, "fsync", full)
    with pytest.raises(HybridmemError, match="No space left"):
        blobs.write(tmp_path, {"x": torch.ones(8)})
    assert not snapshot(tmp_path)


def test_files_are_private(agent, chat_file, tmp_path):
    agent.learn(chat_file("My kite is red."))
    agent.sleep(rehearse=False)
    modes = [path.stat().st_mode & 0o077 for path in [tmp_path / "memory", *(tmp_path / "memory").rglob("*")]]
    assert modes == [0] * 6
