"""The numbers that data sets. `hybridmem fit-recall` writes them, each under the name of the model that it fits."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from hybridmem.errors import InputError
from hybridmem.host.files import write_atomically

SEARCH = "search"
WORLD = "world"
QUOTE = "quote"
ANY_READER = "any reader"


@dataclass(frozen=True)
class Fit:
    """A logistic regression on named signals, and the least log-odds that pass."""

    weights: Mapping[str, float]
    bias: float
    least: float = 0.0

    def score(self, signals: Mapping[str, float]) -> float:
        return self.bias + sum(weight * signals[name] for name, weight in self.weights.items())

    def passes(self, signals: Mapping[str, float]) -> bool:
        return self.score(signals) >= self.least


def read(path: Path) -> dict[str, Fit]:
    try:
        return {name: Fit(**fields) for name, fields in json.loads(path.read_bytes()).items()}
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a file that `hybridmem fit-recall` wrote: {error}") from error


def write(path: Path, fits: Mapping[str, Fit]) -> None:
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(asdict(fit))}" for name, fit in fits.items())
    write_atomically(path, f"{{\n{lines}\n}}\n".encode())
