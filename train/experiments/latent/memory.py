"""Saves each chat's latent tokens in a folder, and replies to a later message after reading the right ones."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from hybridmem.agent.runtime import Runtime
from hybridmem.errors import InputError
from hybridmem.host.files import write_atomically
from hybridmem.interp import runs
from hybridmem.model.read import LATENT, read
from hybridmem.model.sampling import Sampling, complete
from hybridmem.model.state import start
from hybridmem.recall import downloads
from hybridmem.records import Episode
from hybridmem.train import experiments
from hybridmem.train.experiments.latent import weaver

# The least cosine at which two chats are about one job. It was chosen on the development jobs.
_SAME_JOB = 0.4
_KEYED_TURNS = 16


class SavedChat(NamedTuple):
    episode: str
    date: str
    vectors: Tensor
    """The latent tokens. They stay near real tokens, so they reveal about twelve of the chat's words."""
    keys: Tensor
    """An embedding of the whole chat, and then one of each of the user's first turns."""


class LatentMemory:
    """Keeps one file for each chat, named by its episode's id. Removing the file forgets the chat."""

    def __init__(self, runtime: Runtime, folder: Path, weights: Path = experiments.TRAINED) -> None:
        path = experiments.weights_file(weights, "weaver", "train-latent")
        base, tensors = downloads.read_any_lora(path, "weaver")
        if base != runtime.base.model.fingerprint:
            raise InputError(
                f"{path} was trained for another base than {runtime.config.model}. Ours is for --preset smollm2-135m."
            )
        self._runtime = runtime
        self._folder = Path(folder)
        self._weaver = weaver.Weaver.from_tensors(tensors, runtime.reader.device)

    @torch.no_grad()
    def save(self, episode: Episode) -> None:
        """Weave a chat's latent tokens, and store them with the keys that find them."""
        model = self._runtime.reader
        ids = weaver.shortened(model, self._runtime.template.conversation(episode.turns).ids)
        vectors, _ = self._weaver.weave(model, ids, runs.prefix(model, ids))

        whole = " ".join(turn.content for turn in episode.turns if turn.role != "system")
        user_turns = [turn.content for turn in episode.turns if turn.role == "user"]
        keys = self._embed([whole, *user_turns[:_KEYED_TURNS]])

        tensors = {"vectors": vectors.half().cpu(), "keys": keys}
        header = {"weaver": self._weaver.digest, "date": episode.date or ""}
        write_atomically(self._folder / f"{episode.id}.safetensors", safetensors.torch.save(tensors, header))

    def chats(self) -> list[SavedChat]:
        """Read the chats that this weaver saved, oldest first. Another weaver's vectors would mean nothing to it."""
        chats = []
        for path in sorted(self._folder.glob("*.safetensors")):
            try:
                with safe_open(path, "pt") as file:
                    header = file.metadata() or {}
                    if header.get("weaver") == self._weaver.digest:
                        vectors = file.get_tensor("vectors")
                        chats.append(SavedChat(path.stem, header["date"], vectors, file.get_tensor("keys")))
            except SafetensorError as error:
                raise InputError(f"Cannot read the latent tokens in {path}: {error}") from error
        return sorted(chats, key=lambda chat: chat.date)

    def find(self, message: str) -> SavedChat:
        """Find the chat that is nearest to the message, and return the latest chat about the same job."""
        chats = self.chats()
        if not chats:
            raise InputError(f"{self._folder} holds no latent tokens from this weaver.")
        query = self._embed([message])[0]

        def closeness(chat: SavedChat) -> float:
            cosines = chat.keys @ query
            return float(cosines[0] + cosines.max())

        nearest = max(chats, key=closeness)
        return [chat for chat in chats if same_job(chat, nearest)][-1]

    def resume(self, message: str, max_tokens: int = 80) -> str:
        """Reply to a message that takes a job up again."""
        return self.reply(message, self.tokens(self.find(message)), max_tokens)

    def tokens(self, chat: SavedChat) -> Tensor:
        """Give a chat's vectors inside the weaver's learned frame, as the base reads them."""
        return self._weaver.framed(chat.vectors)

    @torch.no_grad()
    def reply(self, message: str, embeddings: Tensor, max_tokens: int) -> str:
        """Reply greedily, having read these embeddings just before the message."""
        runtime = self._runtime
        model = runtime.reader
        before, after = weaver.prompt_around(runtime.template, message)
        state = start(model, learning=False)
        _, state = read(model, state, torch.tensor([before]))
        _, state = read(model, state, torch.full((1, len(embeddings)), LATENT), embeddings=embeddings[None])
        sampling = Sampling(max_tokens=max_tokens)
        (written,) = complete(model, state, [after], sampling, runtime.base.stops, torch.Generator())
        return runtime.template.decode(written).strip()

    def _embed(self, texts: Sequence[str]) -> Tensor:
        return torch.from_numpy(self._runtime.note_models.embed(texts)).float()


def same_job(chat: SavedChat, other: SavedChat) -> bool:
    return chat.episode == other.episode or float(chat.keys[0] @ other.keys[0]) >= _SAME_JOB
