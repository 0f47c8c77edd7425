"""Trains the judge and the embedder's head into one folder. Run again, it goes on from where it stopped."""

import json
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hybridmem.errors import InputError
from hybridmem.host.files import write_atomically
from hybridmem.host.progress import Progress
from hybridmem.recall import downloads, encoders
from hybridmem.recall.judge import KIND
from hybridmem.train import fitting
from hybridmem.train.notes import corpus, judge, kinds


def train(
    jobs: Sequence[str], data: Path | None, out: Path, epochs: float, seed: int, device: str, progress: Progress
) -> dict[str, Any]:
    """Gives, for each job, its `recipe` and the `losses` of its steps. The folder has the same as JOB.json."""
    data = data or corpus.DATA
    runs = {}
    try:
        # Bad data and a folder that cannot be made show before any download.
        corpus.people(data)
        out.mkdir(parents=True, exist_ok=True)
        for job in jobs:
            recipe = {"data": fitting.data_digest(data), "epochs": epochs, "seed": seed}
            run = fitting.finished(out, job, recipe)
            if run is None:
                losses = _train_one(job, data, out, epochs, seed, device, progress)
                if not losses:
                    raise InputError(f"{epochs} epochs of this data make no step. Give more --epochs.")
                run = {"recipe": recipe, "losses": losses}
                write_atomically(out / f"{job}.json", json.dumps(run).encode())
            runs[job] = run
        if find_spec("matplotlib"):
            write_atomically(out / "losses.png", fitting.plot({job: run["losses"] for job, run in runs.items()}))
    except UnicodeDecodeError as error:
        raise InputError(f"A file in {data} is not UTF-8.") from error
    return {"path": str(out)} | runs


def _train_one(
    job: str, data: Path, out: Path, epochs: float, seed: int, device: str, progress: Progress
) -> list[float]:
    if job == "kinds":
        return kinds.train(encoders.Embedder(device, progress), data, out)
    return judge.train(encoders.Encoder(downloads.JUDGE, KIND, device, progress), data, out, epochs, seed, progress)
