"""Invented people's chats, typed as people type, and questions on what they did and did not say."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from hybridmem.errors import InputError
from hybridmem.eval import records
from hybridmem.eval.protocol import Case
from hybridmem.eval.tasks import _personal
from hybridmem.records import Episode

_MARGIN = timedelta(days=30)


class Life(_personal.Personal):
    splits = ("test", "dev", "reasoning", "reasoning-dev")

    def cases(self) -> Iterator[Case]:
        other_turns = self.bench.option("buried", 0)
        for number, (name, person) in enumerate(self.people("life")):
            with records.schema(self.bench.data, number):
                episodes = _personal.dated_chats(name, person["chats"])
                questions = [_personal.question(item) for item in person["questions"]]
                questions += _personal.untaught(person["untaught"])
                if other_turns:
                    episodes = bury(episodes, other_turns)
            yield Case(name, [episodes], self.unseen(questions)[:: self.bench.count("every", 1)], _personal.MAX_TOKENS)


def bury(episodes: Sequence[Episode], turns: int) -> list[Episode]:
    """Add chats about other things, of this many turns in all, spread evenly before, among and after the episodes."""
    others = records.own("other_chats")
    available = sum(len(chat) for chat in others)
    if not 0 < turns <= available:
        raise InputError(f"The option buried takes 0 to {available:,} turns.")
    dates = [datetime.fromisoformat(episode.date or "") for episode in episodes]
    first = min(dates) - _MARGIN
    span = max(dates) + _MARGIN - first

    chats = []
    added = 0
    for chat in others:
        if added >= turns:
            break
        date = first + span * added / turns
        chats.append({"date": date.isoformat(timespec="seconds"), "turns": chat[: turns - added]})
        added += len(chat)
    return sorted([*episodes, *_personal.dated_chats("other", chats)], key=lambda episode: episode.date or "")
