"""What the environments are made of: things that a person says, and how they would ask for each later."""

import csv
import random
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hybridmem.errors import InputError
from hybridmem.readers.decoding import read_text

DATA = Path(__file__).parent / "data"
# How likely each kind is to be asked about, beside the others. No policy is shown a statement's kind.
ASKED = {"profile": 3.0, "reference": 2.0, "event": 1.5, "passing": 0.1, "chatter": 0.0}


class Statement(NamedTuple):
    kind: str
    text: str
    question: str = ""
    key: str = ""
    change: str = ""
    ending: str = ""


class Told(NamedTuple):
    text: str
    """The statement itself, its change or its ending."""
    about: Statement


def load(folder: Path) -> list[Statement]:
    by_text: dict[str, Statement] = {}
    for path in sorted(folder.glob("*.tsv")):
        for number, line in enumerate(read_text(path).splitlines(), 1):
            # A spreadsheet may quote the fields, and pad each row with empty ones.
            fields = [field.strip() for field in next(csv.reader([line.rstrip()], delimiter="\t"), [])]
            if not any(fields):
                continue
            if not 2 <= len(fields) <= len(Statement._fields) or fields[0] not in ASKED:
                raise InputError(f"Line {number} of {path} needs 2 to 6 fields, the first one of {', '.join(ASKED)}.")
            statement = Statement(*fields)
            if not statement.text or (ASKED[statement.kind] and not (statement.question and statement.key)):
                raise InputError(f"Line {number} of {path} needs a statement, a question and a key.")
            by_text.setdefault(statement.text, statement)
    if not by_text:
        raise InputError(f"{folder} has no statements. They belong in .tsv files.")
    return list(by_text.values())


def draw(pool: Sequence[Statement], count: int, rng: random.Random) -> list[Statement]:
    if count > len(pool):
        raise InputError(f"This needs {count} statements of a kind, and the data has {len(pool)}.")
    return rng.sample(pool, count)


def stream(chosen: Sequence[Statement], later: Sequence[Told], rng: random.Random) -> list[Told]:
    """Shuffle the statements, and put each of `later` somewhere after the one that it is about."""
    times = {Told(statement.text, statement): rng.random() for statement in chosen}
    for told in later:
        times[told] = rng.uniform(times[Told(told.about.text, told.about)], 1)
    return sorted(times, key=times.__getitem__)


def reordered(told: Sequence[Told], order: int) -> Sequence[Told]:
    """Make another stream of the same statements. Order 0 is this one."""
    if order == 0:
        return told
    first = [about for text, about in told if text == about.text]
    later = [Told(text, about) for text, about in told if text != about.text]
    return stream(first, later, random.Random(order))


def latest(told: Sequence[Told]) -> dict[Statement, str]:
    """Give the last word on each statement that can be asked about."""
    return {about: text for text, about in told if ASKED[about.kind]}


def queries(told: Sequence[Told], count: int, rng: random.Random) -> list[Statement]:
    """Draw the statements that are asked about, by their weights and without replacement."""
    return sorted(latest(told), key=lambda statement: rng.expovariate(ASKED[statement.kind]))[:count]
