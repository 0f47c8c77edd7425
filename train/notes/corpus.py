"""Reads the training data. `data/README.md` gives its format."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hybridmem.errors import InputError

DATA = Path(__file__).parent / "data"
USER = "User"
ASSISTANT = "Assistant"
_KINDS = {
    "N": "fact",
    "P": "profile",
    "L": "preference",
    "I": "instruction",
    "G": "goal",
    "D": "dead end",
    "S": "next step",
}
_SPEAKERS = {"U": USER, "A": ASSISTANT, "T": "Text"}


class Line(NamedTuple):
    speaker: str
    text: str

    def __str__(self) -> str:
        return f"{self.speaker}: {self.text}"


@dataclass(frozen=True)
class Lesson:
    """A fact written out, two questions on it, the words that answer the first, and a like one that it does not."""

    kind: str
    text: str
    questions: tuple[str, str]
    answer: str
    near_miss: str


@dataclass(frozen=True)
class Step:
    line: Line
    lessons: list[Lesson] = field(default_factory=list)
    unanswered: list[str] = field(default_factory=list)


Chat = list[Step]
Person = list[Chat]


def people(folder: Path) -> list[Person]:
    found: list[Person] = []
    for path in sorted(folder.glob("*.txt")):
        found.append([[]])
        for number, row in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            try:
                _add(found, row.strip())
            except (ValueError, IndexError, KeyError) as error:
                raise InputError(f"{path}, line {number}, is not in the format of the judge's data.") from error
    found = [list(filter(None, person)) for person in found if any(person)]
    if not found:
        raise InputError(f"{folder} holds no chats to train on.")
    return found


def _add(found: list[Person], row: str) -> None:
    if row == "#":
        found.append([[]])
    elif row == "##":
        found[-1].append([])
    elif row:
        tag, text = row.replace("\\n", "\n").split(": ", 1)
        chat = found[-1][-1]
        if tag in _SPEAKERS or tag.startswith("@"):
            chat.append(Step(Line(_SPEAKERS.get(tag, tag[1:]), text)))
        elif tag == "X":
            chat[-1].unanswered.append(text)
        else:
            note, first, second, near_miss = (part.strip() for part in text.split(" | "))
            question, _, answer = first.partition(" => ")
            questions = question, second.partition(" => ")[0]
            chat[-1].lessons.append(Lesson(_KINDS[tag], note, questions, answer, near_miss))


def table(folder: Path, pattern: str) -> Iterator[list[str]]:
    for path in sorted(folder.glob(pattern)):
        yield from (row.split("\t") for row in path.read_text(encoding="utf-8").splitlines() if "\t" in row)
