"""The loss along a book for full attention, the window, and learning with and without meta-training.

`ttt` learns as it reads from the plain base, `meta` starts from an initialisation, and `control` from one that was
trained on the same data with no inner steps. Without `_ttt`, those two do not learn.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from statistics import fmean

import torch

from hybridmem.config import override
from hybridmem.engine import session
from hybridmem.errors import InputError
from hybridmem.eval import records
from hybridmem.eval.protocol import Prediction, Study, Unit
from hybridmem.host import init_files
from hybridmem.model import calibration, initialisation
from hybridmem.model.llama import Model
from hybridmem.model.state import start
from hybridmem.train.meta import objective

_FULL_TOKENS = 8192
_RATE_FACTORS = (1.0, 1.4, 2.0, 2.8)
_STRETCH = 1024


class Initialisation(Study):
    systems = ("window", "ttt", "meta", "meta_ttt", "control", "control_ttt", "full")

    def units(self, systems: Sequence[str]) -> Iterator[Unit]:
        bench = self.bench
        config = bench.runtime.config
        tokens = bench.count("tokens", 16_384)
        self._ids = bench.runtime.template.document(records.book(bench.data)).ids[: tokens + 1]
        if tokens % _STRETCH or _STRETCH % config.chunk or len(self._ids) <= tokens:
            raise InputError(f"tokens must be a multiple of {_STRETCH} that the book can fill, and chunk divide that.")

        self._inits = {}
        for kind, option, default in (("meta", "init", config.init), ("control", "control", init_files.NONE)):
            given = bench.option(option, default)
            if kind in systems or f"{kind}_ttt" in systems:
                if given == init_files.NONE:
                    raise InputError(f"Give a run's folder as --option {option}=DIR, or leave {kind} out of --system.")
                self._inits[kind] = init_files.find(given)

        self.notes.append(f"Each score is of {_STRETCH:,} tokens. `full` reads only the first {_FULL_TOKENS:,}.")
        for name in systems:
            yield name, partial(self._measure, name)

    def _measure(self, name: str) -> list[Prediction]:
        predictions = []
        for number, loss in enumerate(self._curve(name)):
            end = (number + 1) * _STRETCH
            # The text's own difficulty would hide the differences in a plot of the loss itself.
            scores = {"loss": loss, f"loss_less_window@{end}": loss - self._window[number]}
            if end <= _FULL_TOKENS:
                scores["loss_first_8k"] = loss
            predictions.append(Prediction(name, scores))
        return predictions

    def _curve(self, name: str) -> list[float]:
        """Give the mean loss of each stretch."""
        runtime = self.bench.runtime
        if name == "window":
            return self._window
        if name == "full":
            model = replace(runtime.base.model, config=replace(runtime.config, window=_FULL_TOKENS))
            ids = self._ids[: _FULL_TOKENS + 1]
            _, losses, _ = session.read_long(model, start(model, learning=False), ids, runtime.progress, "Scoring full")
            return torch.tensor(losses[1:]).view(-1, _STRETCH).mean(1).tolist()
        if name == "control_ttt":
            # The control gets its best rate on this very book, which favours it.
            curves = {factor * runtime.config.fast.rate: self._losses(name, factor) for factor in _RATE_FACTORS}
            self.figures["control_rates"] = {rate: fmean(curve) for rate, curve in curves.items()}
            return min(curves.values(), key=fmean)
        return self._losses(name)

    @cached_property
    def _window(self) -> list[float]:
        return self._losses("window")

    @cached_property
    def _opened(self) -> tuple[Model, objective.Session]:
        """Run the prefix, which is the same for all."""
        runtime = self.bench.runtime
        config = override(runtime.config, {"train.rematerialise": 0, "train.cache_prefix": True})
        model = calibration.calibrate(runtime.beside(None, config).base, runtime.template.first_token)
        return model, objective.open_session(model, self._ids)

    @torch.no_grad()
    def _losses(self, name: str, rate_factor: float = 1.0) -> list[float]:
        self.bench.runtime.progress(f"Scoring {name}, at {rate_factor} times the rate", 0, 1)
        model, opened = self._opened
        settings = {"train.inner": name.endswith("ttt"), "fast.rate": model.config.fast.rate * rate_factor}
        model = calibration.with_statistics(replace(model, config=override(model.config, settings)), model.statistics)
        init = self._inits.get(name.removesuffix("_ttt"))
        tensors = initialisation.read(init).tensors if init else {}
        tensors = {key: tensor.to(model.device).float() for key, tensor in tensors.items()}
        by_chunk = objective.losses(model, tensors, [[opened]])
        return (by_chunk.view(-1, _STRETCH // model.config.chunk).sum(1) / _STRETCH).tolist()
