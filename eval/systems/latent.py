"""The latent tokens of `train/experiments`, and their two controls."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import torch
from torch import Tensor

from hybridmem.engine import session
from hybridmem.errors import InputError
from hybridmem.eval.protocol import Bench, Reply, System, transcript
from hybridmem.model import llama
from hybridmem.model.sampling import Sampling
from hybridmem.records import Episode
from hybridmem.train import experiments
from hybridmem.train.experiments.latent.memory import LatentMemory, SavedChat, same_job

_SUMMARISE = "{chat}\n\nIn one short sentence, what is the user going to do next?"


class Latent(System):
    about = "the base, after the latent tokens of the job that is nearest to the question, and no stored text"

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._weights = Path(bench.option("weights", "") or experiments.TRAINED)

    def learn(self, nights: Sequence[Sequence[Episode]], awake: bool, folder: Path) -> None:
        self.memory = LatentMemory(self.runtime, folder / "latent", self._weights)
        self.episodes = {episode.id: episode for episode in chain(*nights)}
        saved = {chat.episode for chat in self.memory.chats()}
        for name, episode in self.episodes.items():
            if name not in saved:
                self.memory.save(episode)

    def answer(self, questions: Sequence[str], max_tokens: int) -> Iterator[Reply]:
        for question in questions:
            embeddings = self.embeddings(self.memory.find(question))
            size = len(embeddings) + len(self.runtime.template.fragment(question))
            yield Reply(self.memory.reply(question, embeddings, max_tokens), prompt_tokens=size)

    def embeddings(self, chat: SavedChat) -> Tensor:
        """Give what the base reads before a question on this chat's job."""
        return self.memory.tokens(chat)


class AnotherJob(Latent):
    name = "latent_control"
    about = "`latent`, with the tokens of another of the same person's jobs"

    def embeddings(self, chat: SavedChat) -> Tensor:
        for other in self.memory.chats():
            if not same_job(chat, other):
                return self.memory.tokens(other)
        raise InputError("latent_control needs a history with at least two jobs.")


class Summary(Latent):
    name = "summary"
    about = "`latent`, with as many tokens of text in their place: the base's summary of the same chat"

    def embeddings(self, chat: SavedChat) -> Tensor:
        runtime = self.runtime
        prompt = _SUMMARISE.format(chat=transcript([self.episodes[chat.episode]]))
        sampling = Sampling(max_tokens=len(self.memory.tokens(chat)))
        ((summary, _),) = session.answer(runtime.reader, runtime.template, runtime.base.stops, [prompt], sampling)
        ids = runtime.template.fragment(f"{summary}\n\n")
        return llama.embed(runtime.reader, torch.tensor(ids, device=runtime.reader.device))
