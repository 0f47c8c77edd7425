"""Seeded histories of all that changes a memory, over every way in, against a plain model of what it should hold."""

import json
import random
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

import pytest
import servers
from servers import HTTP, KEY, post, user

from hybridmem import Agent
from hybridmem.agent import exchanges
from hybridmem.records import Turn
from support import slow, snapshot

pytestmark = pytest.mark.usefixtures("brief")


@dataclass(eq=False)
class Telling:
    """One stored copy of a fact. `step` stands for the episode that it came in."""

    word: str
    step: int
    source: object = None
    deleted_by: int | None = None
    corrections: list["Telling"] = field(default_factory=list)
    in_block: bool = False


class Model:
    """What a memory should hold. It knows nothing of how the store works."""

    def __init__(self):
        self.tellings = []
        self.forgotten = set()
        self.rolled_back = set()
        self.versions = {None: set()}
        self.head = None
        self.to_rebuild = set()
        self.steps = 0

    def tell(self, words, source=None):
        self.steps += 1
        new = [Telling(word, self.steps, source) for word in words if word not in self.forgotten]
        self.tellings += new
        return new

    def is_current(self, telling):
        if telling.in_block:
            return False
        deleted = telling.deleted_by is not None and telling.deleted_by not in self.rolled_back
        corrected = any(other.step not in self.rolled_back for other in telling.corrections if other in self.tellings)
        return not (deleted or corrected or telling.step in self.rolled_back)

    def sleep(self, version):
        pending = {telling.step for telling in self.tellings} - self.rolled_back - self.versions[self.head]
        assert (version != self.head) == bool(pending)
        self.versions[version] = self.versions[self.head] | pending
        self.head = version
        self.to_rebuild = set()

    def rollback(self, version):
        self.rolled_back = (self.rolled_back | self.versions[self.head] | self.to_rebuild) - self.versions[version]
        self.to_rebuild = set()
        self.head = version

    def forget(self, words):
        self.erase([telling for telling in self.tellings if telling.word in words])

    def erase(self, tellings):
        steps = {telling.step for telling in tellings}
        self.tellings = [telling for telling in self.tellings if telling not in tellings]
        self.forgotten |= {telling.word for telling in tellings} - {telling.word for telling in self.tellings}
        if self.versions[self.head] & steps:
            self.to_rebuild |= self.versions[self.head] & {telling.step for telling in self.tellings}
        self.versions = {version: held for version, held in self.versions.items() if not held & steps}
        self.head = self.head if self.head in self.versions else None


def fact(word):
    return f"The item is {word}."


def words_in(text):
    return re.findall(r"zq\d+x\d", text)


def chat(words):
    return [message for word in words for message in (user(fact(word)), {"role": "assistant", "content": "Noted."})]


class History:
    def __init__(self, served, run, folder, seed):
        self.served, self.run, self.folder, self.name = served, run, folder, f"seed{seed}"
        self.memory = served.folder / self.name
        self.random = random.Random(seed)
        self.model = Model()
        self.agent = Agent(self.memory, preset="tiny", device="cpu")
        self.paths = {"a": folder / "a.md", "b": folder / "b.md", "upload": None}
        self.documents = {name: [] for name in self.paths}
        self.held = {name: {} for name in self.paths}
        self.removed = {name: [] for name in self.paths}
        self.exported, self.client, self.blocks, self.made = [], [], [], 0

    def word(self):
        self.made += 1
        return f"zq{self.made:03}x0"

    def http(self, route, **body):
        response = post(self.served, f"memory/{route}", self.name, body)
        assert response.is_success, response.text
        return response.json()

    def mcp(self, tool, **arguments):
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        accept = "application/json, text/event-stream"
        headers = {"Authorization": f"Bearer {KEY}", "X-Memory": self.name, "Accept": accept}
        response = HTTP.post(f"{self.served.url}/mcp", json=call, headers=headers)
        assert response.is_success and '"isError":true' not in response.text, response.text
        return json.loads(response.text[response.text.index("{") :])["result"]["structuredContent"]

    def command(self, *arguments):
        return self.run(*arguments, "--memory", self.memory, "--preset", "tiny", "--json", stdin="y\n")

    def learn(self, name):
        text = self.random.choice([" ", "\n", "\n\n"]).join(map(fact, self.documents[name]))
        path = self.paths[name]
        if path:
            path.write_text(text)
            self.random.choice([self.agent.learn, lambda path: self.command("learn", path)])(path)
        else:
            headers = {"Authorization": f"Bearer {KEY}", "X-Memory": self.name}
            address = f"{self.served.url}/v1/memory/upload?source=up.md&replace=true"
            assert '"result"' in HTTP.post(address, content=text, headers=headers).text
        held = self.held[name]
        new = self.model.tell([word for word in self.documents[name] if word not in held], name)
        for word in set(held) - set(self.documents[name]):
            held.pop(word).deleted_by = self.model.steps if new else 0
        held.update({telling.word: telling for telling in new})

    def grow(self):
        name = self.random.choice(list(self.documents))
        self.documents[name] += [self.word() for _ in range(self.random.randint(1, 3))]
        self.learn(name)

    def edit(self):
        name = self.random.choice(list(self.documents))
        words, removed = self.documents[name], self.removed[name]
        new = removed.pop() if removed and self.random.random() < 0.6 else self.word()
        if len(words) > 1:
            removed.append(words.pop(self.random.randrange(len(words))))
        words.insert(self.random.randint(0, len(words)), new)
        self.learn(name)

    def move(self):
        name = self.random.choice("ab")
        if set(self.held[name]) - self.model.forgotten:
            self.paths[name] = self.paths[name].rename(self.folder / f"{self.word()[2:5]}.md")
            self.learn(name)

    def learn_again(self):
        filled = [name for name, words in self.documents.items() if words]
        self.learn(self.random.choice(filled))

    def export(self):
        self.exported = [*self.exported[self.random.randint(0, 1) :], self.word(), self.word()]
        (self.folder / "chat.json").write_text(json.dumps(chat(self.exported)))
        self.agent.learn(self.folder / "chat.json")
        self.model.tell(self.exported[-2:])

    def talk(self):
        self.client.append(self.word())
        messages = chat(self.client)[:-1][-self.random.choice([1, 3, 99]) :]
        assert post(self.served, "chat/completions", self.name, {"model": "m", "messages": messages}).is_success
        servers.wait_until(lambda: self.agent.search(self.client[-1]))
        self.model.tell(self.client[-1:])
        self.last_request = [Turn(**message) for message in messages]

    def regenerate(self):
        """Once other things have been said, the same message would be a new one, unless it was forgotten."""
        if not self.client or self.client[-1] not in self.model.forgotten:
            self.talk()
            if self.random.random() < 0.5:
                self.forget_note(self.client[-1])
        exchanges.store(self.agent.runtime, self.last_request, datetime.now().astimezone(), "Noted again.")

    def session(self):
        word = self.word()
        with self.agent.session(recall="none") as session:
            session.say(fact(word), max_tokens=1)
        self.model.tell([word])

    def remember(self, replaces=None):
        word = self.word()
        flags = ["--replaces", replaces] if replaces else []
        ways = [
            lambda: self.agent.remember(fact(word), replaces=replaces),
            lambda: self.command("remember", fact(word), *flags),
            lambda: self.http("remember", text=fact(word), replaces=replaces),
            lambda: self.mcp("remember", text=fact(word), replaces=replaces),
        ]
        self.random.choice(ways)()
        return self.model.tell([word])[0]

    def fold(self):
        """A block has words of its own, and may repeat what was told elsewhere."""
        told = [telling.word for telling in self.model.tellings if not telling.in_block]
        words = [self.word(), *self.random.sample(told, min(len(told), self.random.randint(0, 1))), self.word()]
        folded = self.mcp("fold", summary="", blocks=[{"title": "A log", "text": "\n".join(map(fact, words))}])
        self.blocks.append(re.search("[0-9a-f]{16}", folded["summary"])[0])
        for telling in self.model.tell(words, self.blocks[-1]):
            telling.in_block = True

    def correct(self):
        once = [telling for telling in self.told_once() if self.model.is_current(telling)]
        if once:
            old = self.random.choice(once)
            related = [old, *old.corrections, *(other for other in self.model.tellings if old in other.corrections)]
            related += [later for earlier in related for later in earlier.corrections]
            new = self.remember(self.note_on(old.word).id)
            for telling in related:
                telling.corrections.append(new)

    def sleep(self):
        """All sleeps have the same settings, so a rebuild makes one version."""
        self.model.sleep(self.agent.sleep().version)

    def rollback(self):
        version = self.random.choice(list(self.model.versions))
        ways = [
            self.agent.rollback,
            lambda to: self.command("rollback", to),
            lambda to: self.http("rollback", version=to),
            lambda to: self.http("rollback", version=to, head=self.model.head or 0),
        ]
        self.random.choice(ways)(version or 0)
        self.model.rollback(version)

    def restore(self):
        self.command("restore")
        self.model.rolled_back -= {telling.step for telling in self.model.tellings}

    def forget_note(self, word=None):
        word = word or self.any_word()
        if word:
            name = self.note_on(word).id
            ways = [
                lambda: self.agent.forget(name, rebuild=False),
                lambda: self.command("forget", name, "--no-rebuild"),
                lambda: self.http("forget", ids=[name], rebuild=False),
            ]
            self.random.choice(ways)()
            self.model.forget({word})

    def forget_by_mcp(self):
        word = self.any_word()
        if word:
            name = self.note_on(word).id
            self.mcp("forget", note=name, token=self.mcp("forget", note=name, preview=True)["plan"]["token"])
            self.model.forget({word})
            self.await_rebuild()

    def forget_on_the_page(self):
        word = self.any_word()
        if word and self.random.random() < 0.7:
            asked = {"ids": [self.note_on(word).id]}
            self.model.forget({word})
        else:
            asked = {"source": "upload:up.md"}
            self.model.forget({telling.word for telling in self.model.tellings if telling.source == "upload"})
        self.http("erase", **asked, token=self.http("erase/preview", **asked)["token"])
        self.await_rebuild()

    def forget_block(self):
        blocks = [telling.source for telling in self.model.tellings if telling.in_block]
        if blocks:
            block = self.random.choice(blocks)
            self.mcp("forget", note=block)
            self.model.erase([telling for telling in self.model.tellings if telling.source == block])
            self.await_rebuild()

    def await_rebuild(self):
        """MCP and the page rebuild in the background, and a sleep waits behind that."""
        self.model.sleep(self.http("sleep")["version"])

    def forget_matching(self):
        once = self.told_once()
        for telling in self.random.sample(once, len(once)):
            together = [other for other in self.model.tellings if other.step == telling.step]
            if set(together) <= set(once):
                self.agent.forget(matching=telling.word, rebuild=False)
                return self.model.forget({other.word for other in together})

    def forget_source(self):
        name = self.random.choice(list(self.paths))
        self.agent.forget(source=self.paths[name] or "upload:up.md", rebuild=False)
        self.model.forget({telling.word for telling in self.model.tellings if telling.source == name})

    def restart(self):
        runtime = self.agent.runtime
        self.agent = Agent(self.memory, preset="tiny", device="cpu")
        self.agent.runtime._lender = runtime

    def told_once(self):
        counts = Counter(telling.word for telling in self.model.tellings)
        return [telling for telling in self.model.tellings if counts[telling.word] == 1]

    def any_word(self):
        listed = [telling.word for telling in self.model.tellings if telling.step not in self.model.rolled_back]
        return self.random.choice(listed) if listed else None

    def note_on(self, word):
        return self.random.choice([hit for hit in self.agent.search(word) if word in hit.text])

    def check(self):
        model, history = self.model, self.agent.log()
        stored = [str(self.agent.show(episode.id)["turns"]) for episode in history.episodes]
        assert Counter(words_in(" ".join(stored))) == Counter(telling.word for telling in model.tellings)
        current = Counter(telling.word for telling in model.tellings if model.is_current(telling))
        assert Counter(word for note in self.agent.notes().notes for word in words_in(note.text)) == current
        assert (history.head, {version.id for version in history.versions}) == (
            model.head,
            set(model.versions) - {None},
        )
        assert not model.forgotten & set(words_in(str(b"".join(snapshot(self.memory).values()))))
        for block in self.blocks:
            words = [telling.word for telling in model.tellings if telling.source == block]
            assert self.agent.memory.archive.block(block) is None or words
            assert not words or words_in(self.mcp("read_block", block=block)["text"]) == words
        # A correction is shown with what it corrects, which a block that is rolled back may repeat.
        corrected = {old.word for old in model.tellings if old.corrections and old.step not in model.rolled_back}
        for telling in model.tellings[-6:]:
            shown = self.agent.context(f"Which item is {telling.word}?").text
            if telling.step in model.rolled_back and telling.word not in {*current, *corrected}:
                assert telling.word not in shown


TELLING = ["grow", "grow", "export", "talk", "session", "remember", "correct", "correct", "fold"]
SENDING_AGAIN = ["edit", "edit", "move", "learn_again", "regenerate", "restart"]
UNDOING = ["rollback", "rollback", "restore", "forget_note", "forget_matching", "forget_source"]
UNDOING += ["forget_by_mcp", "forget_on_the_page", "forget_block"]
STEPS = [*TELLING, *SENDING_AGAIN, *UNDOING, "sleep", "sleep", "sleep"]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with (
        servers.upstream() as upstream,
        servers.serve(tmp_path_factory.mktemp("memories"), f"--upstream={upstream.url}") as server,
    ):
        yield server


@pytest.mark.parametrize("seed", [0, *map(slow, range(1, 8))])
def test_nothing_forgotten_is_left_nothing_else_is_missing_and_nothing_rolled_back_answers(served, run, tmp_path, seed):
    history = History(served, run, tmp_path, seed)
    done = []
    for step in ["grow", *history.random.sample(STEPS * 2, 2 * len(STEPS))]:
        done.append(step)
        try:
            getattr(history, step)()
            history.check()
        except AssertionError as error:
            error.add_note(f"After: {' '.join(done)}")
            raise
    assert history.model.forgotten
    assert history.agent.verify().ok
