"""Invented people's chats, typed as people type, and questions on what they did and did not say."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

from hybridmem.eval import records
from hybridmem.eval.protocol import Case
from hybridmem.eval.tasks import _personal
from hybridmem.readers.reading import Message, conversation
from hybridmem.records import Episode


class Life(_personal.Personal):
    def cases(self) -> Iterator[Case]:
        people = self.files(f"life/{self.split()}")
        for number, (name, person) in enumerate(list(people.items())[: self.bench.option("people", len(people))]):
            with records.schema(self.bench.data, number):
                episodes = chats(name, person)
                asked = [*map(_personal.question, person["questions"]), *_personal.untaught(person["untaught"])]
            yield Case(name, [episodes], asked, 128)


def chats(name: str, person: dict[str, Any]) -> list[Episode]:
    found = (
        conversation(f"{name} {at}", map(Message, cycle(["user", "assistant"]), chat["turns"]), chat["date"])
        for at, chat in enumerate(person["chats"])
    )
    return [chat for chat in found if isinstance(chat, Episode)]
