"""The embedder, reranker, judge and reader that a config names. Each is loaded when first needed."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from hybridmem.config import BASE, QUOTE, SHIPPED, Config, NotesConfig
from hybridmem.engine.loop import Engine
from hybridmem.engine.template import Template
from hybridmem.errors import InputError
from hybridmem.host.progress import Progress
from hybridmem.model import loading
from hybridmem.recall import downloads, encoders, endpoint, fits, stand_ins
from hybridmem.recall.judge import Judge
from hybridmem.recall.kinds import Heads
from hybridmem.recall.reader import LocalReader, Reader


class NoteModels:
    def __init__(self, config: NotesConfig, device: str, progress: Progress) -> None:
        self.config = config
        self._device = device
        self._progress = progress
        endpoint.check(config.reader)
        if config.embedder not in (SHIPPED, "hashed"):
            raise InputError(f"There is no embedder {config.embedder!r}. Choose {SHIPPED} or hashed.")
        if config.judge not in (SHIPPED, "overlap") and not (Path(config.judge) / "judge.safetensors").is_file():
            raise InputError(
                f"There is no judge {config.judge!r}. Choose {SHIPPED}, overlap, or a folder from train-notes."
            )
        self.fits = fits.read(downloads.shipped() / "fits.json")
        if config.judge == "overlap":
            self.fits = {name: self.fits[name] for name in stand_ins.SEARCH_FITS} | stand_ins.JUDGE_FITS
        if config.embedder != SHIPPED:
            self.fits |= stand_ins.SEARCH_FITS
        self.base_reader: tuple[object, object, LocalReader] | None = None
        """The latest reader that was made of a base, after the weights and the memory that it was made for."""
        if config.fits != SHIPPED:
            self.fits |= fits.read(Path(config.fits) / "fits.json")

    @cached_property
    def other_reader(self) -> Reader | None:
        """The model or the endpoint that reads and replies in place of the base, if one is named."""
        name = self.config.reader
        if name in (BASE, QUOTE):
            return None
        if endpoint.is_url(name):
            return endpoint.EndpointReader(name, self.config.endpoint_model)
        self._progress(f"Loading {name}", 0, 1)
        base = loading.load(Config(model=name, dtype="w8a8"), self._device, progress=self._progress)
        return LocalReader(name, base.model, Template(base.tokenizer), base.stops, Engine())

    @cached_property
    def embed(self) -> Callable[[Sequence[str]], np.ndarray]:
        if self.config.embedder != SHIPPED:
            return stand_ins.hashed
        return encoders.Embedder(self._device, self._progress)

    @cached_property
    def heads(self) -> Heads | stand_ins.PlainHeads:
        if self.config.embedder != SHIPPED:
            return stand_ins.PlainHeads()
        trained = Path(self.config.judge)
        return Heads(trained if (trained / "kinds.safetensors").is_file() else downloads.shipped())

    @cached_property
    def rerank(self) -> Callable[[str, Sequence[str]], list[float]]:
        if self.config.embedder != SHIPPED:
            return stand_ins.rerank
        return encoders.Reranker(self._device, self._progress)

    @cached_property
    def verify(self) -> Callable[[str, str], float]:
        if self.config.judge == "overlap":
            return stand_ins.verify
        return encoders.Verifier(self._device, self._progress)

    @cached_property
    def judge(self) -> Judge | stand_ins.OverlapJudge:
        if self.config.judge == "overlap":
            return stand_ins.OverlapJudge()
        folder = downloads.shipped() if self.config.judge == SHIPPED else Path(self.config.judge)
        return Judge(folder, self._device, self._progress)
