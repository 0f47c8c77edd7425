"""Does a note replace the one that it updates, and leave one that only looks like it? Nothing is trained or asked."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from hybridmem.errors import InputError
from hybridmem.eval import records
from hybridmem.eval.protocol import Prediction, System, Task, Unit
from hybridmem.notes.writing import REMEMBERED


class Updates(Task):
    systems, study = ("archive",), True

    def units(self, names: Sequence[str], make: Callable[[str], System]) -> Iterator[Unit]:
        if (split := self.bench.option("pairs", "test")) not in (splits := records.own("updates")):
            raise InputError(f"The option pairs takes {' or '.join(splits)}.")
        yield split, partial(self._compare, *(splits[split][key][: self.bench.limit] for key in ("replaces", "beside")))

    def _compare(self, updates: list[list[str]], look_alikes: list[list[str]]) -> list[Prediction]:
        agent = self.bench.agent("pairs")

        def replaced(pair: list[str]) -> bool:
            # One memory is emptied for each pair, so that the models are loaded once.
            agent.forget(source=REMEMBERED, rebuild=False)
            for text in pair:
                agent.remember(text)
            return not all(note.current for note in agent.notes(all=True).notes)

        missed, mistaken = [pair for pair in updates if not replaced(pair)], list(filter(replaced, look_alikes))
        self.figures |= {
            "updates": len(updates),
            "missed": missed,
            "look_alikes": len(look_alikes),
            "mistaken": mistaken,
        }
        return [
            Prediction("archive", {metric: float(pair not in wrong)}, {"pair": pair})
            for metric, pairs, wrong in (("replaced", updates, missed), ("both_kept", look_alikes, mistaken))
            for pair in pairs
        ]
