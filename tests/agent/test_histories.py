"""Seeded histories of all that changes a memory, against a plain model of what it should know."""

import json
import random
from collections import Counter

import pytest

from hybridmem import Agent
from hybridmem.records import Episode, Turn
from support import snapshot

pytestmark = pytest.mark.usefixtures("brief")


class History:
    """Each fact is one sentence about a word of its own, so that no fact replaces another."""

    def __init__(self, agent, folder, seed):
        self.agent, self.folder, self.random = agent, folder, random.Random(seed)
        self.documents, self.chats, self.client = {"a.md": [], "b.md": []}, {"a.json": [], "b.json": []}, []
        self.made, self.forgotten, self.deleted, self.removed = 0, set(), set(), {name: [] for name in self.documents}
        self.stored = Counter()
        """How often the archive should have each fact."""

    def fact(self):
        self.made += 1
        return f"Item zq{self.made:03}x is here."

    def learn(self, name, new):
        path = self.folder / name
        if name in self.documents:
            path.write_text(self.random.choice([" ", "\n", "\n\n"]).join(self.documents[name]))
        else:
            path.write_text(json.dumps([vars(turn) for turn in exchanges(self.chats[name])]))
        self.agent.learn(path)
        self.stored.update(set(new) - self.forgotten)

    def grow(self):
        name, said = self.random.choice([*self.documents.items(), *self.chats.items()])
        said += (new := [self.fact() for _ in range(self.random.randint(1, 3))])
        self.learn(name, new)

    def resend(self):
        if filled := [name for name, said in (self.documents | self.chats).items() if said]:
            self.learn(self.random.choice(filled), [])

    def trim(self):
        name, said = self.random.choice(list(self.chats.items()))
        said[:] = [*said[self.random.randint(1, 2) :], new := self.fact()]
        self.learn(name, [new])

    def edit(self):
        name, said = self.random.choice(list(self.documents.items()))
        removed = self.removed[name]
        new = [removed.pop() if removed and self.random.random() < 0.6 else self.fact()]
        if len(said) > 1:
            removed.append(said.pop(self.random.randrange(len(said))))
            self.deleted.add(removed[-1])
        said.insert(self.random.randint(0, len(said)), new[0])
        self.deleted -= set(new)
        self.learn(name, new)

    def talk(self):
        self.client.append(self.fact())
        self.agent._runtime.create()
        window = exchanges(self.client)[-self.random.choice([2, 3, 6, 99]) :]
        self.agent._runtime.memory.archive.add(Episode("server", tuple(window)), "resent")
        self.stored[self.client[-1]] += 1

    def sleep(self):
        self.agent.sleep(rehearse=False)

    def rollback(self):
        """What was rolled back is not current until a sleep takes it again."""
        history = self.agent.log()
        self.agent.rollback(self.random.choice([0, *(version.id for version in history.versions)]))
        undone = {one.id for one in self.agent.log().episodes if one.rolled_back}
        assert not undone & {note.episode for note in self.agent.notes().notes}
        self.sleep()

    def forget_note(self):
        if notes := [note for note in self.agent.notes(all=True).notes if self.stored[note.text] == 1]:
            note = self.random.choice(notes)
            self.agent.forget(note.id, rebuild=False)
            self.lose([note.text])

    def forget_episode(self):
        held = {one.id: self.facts_in(one.id) for one in self.agent.log().episodes}
        once = {name: said for name, said in held.items() if all(self.stored[fact] == 1 for fact in said)}
        if once:
            self.agent.forget(name := self.random.choice(list(once)), rebuild=False)
            self.lose(once[name])

    def reopen(self):
        runtime, self.agent = self.agent._runtime, Agent(self.folder / "memory", preset="tiny", device="cpu")
        self.agent._runtime._lender = runtime

    def lose(self, facts):
        self.forgotten.update(facts)
        self.stored -= Counter(facts)

    def facts_in(self, episode):
        text = " ".join(turn["content"] for turn in self.agent.show(episode)["turns"])
        return [f"Item {word} is here." for word in text.split() if word.startswith("zq")]

    def check(self):
        assert Counter(fact for one in self.agent.log().episodes for fact in self.facts_in(one.id)) == self.stored
        assert sorted(note.text for note in self.agent.notes().notes) == sorted(set(self.stored) - self.deleted)
        held = b"".join(snapshot(self.folder / "memory").values())
        assert not [fact for fact in self.forgotten if fact.split()[1].encode() in held]


def exchanges(said):
    return [turn for text in said for turn in (Turn("user", text), Turn("assistant", "Noted."))]


STEPS = [
    "grow",
    "grow",
    "resend",
    "resend",
    "trim",
    "edit",
    "edit",
    "talk",
    "talk",
    "sleep",
    "rollback",
    "forget_note",
    "forget_episode",
    "reopen",
]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_nothing_acknowledged_is_lost_and_nothing_forgotten_returns(agent, tmp_path, seed):
    history = History(agent, tmp_path, seed)
    for step in ["grow", *history.random.sample(STEPS * 3, 3 * len(STEPS))]:
        print(step)
        getattr(history, step)()
        history.check()
    assert history.forgotten
    assert history.agent.verify().ok
