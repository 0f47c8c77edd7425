"""The embedder, the reranker and the verifier, and how any small encoder is run."""

import threading
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
import torch
import torch.nn.functional as F

from hybridmem.host.progress import Progress
from hybridmem.kernels import int8
from hybridmem.kernels.rounded import Product
from hybridmem.model.loading import choose_device
from hybridmem.recall import downloads

_BATCH_TOKENS = 1024
# Few texts have more characters for each token, and a cut there spares tokenising what would be dropped.
_CHARACTERS = 8


class Encoder:
    most_tokens = 320

    def __init__(self, pinned: downloads.Pinned, kind: str, device: str, progress: Progress) -> None:
        import transformers

        folder = downloads.fetch(pinned, progress)
        self.device = choose_device(device)[0]
        progress(f"Loading the {pinned.job}", 0, 1)
        transformers.logging.disable_progress_bar()
        transformers.logging.set_verbosity_error()
        self.model = getattr(transformers, kind).from_pretrained(folder, dtype="auto", use_safetensors=True)
        self.model.eval().requires_grad_(False)
        self._place(downloads.precision(self.device))
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder, split_special_tokens=True)
        self._lock = threading.Lock()

    def encode(self, rows: Sequence[Sequence[str]]) -> Any:
        """Each row is one text or a pair."""
        columns = [[text[: _CHARACTERS * self.most_tokens] for text in column] for column in zip(*rows, strict=True)]
        with self._lock:
            return self._tokenizer(
                *columns, padding=True, truncation=True, max_length=self.most_tokens, return_tensors="pt"
            )

    def batches(self, rows: Sequence[Sequence[str]]) -> Iterator[tuple[list[int], Any]]:
        for batch in by_length([sum(map(len, row)) // 4 + 4 for row in rows], _BATCH_TOKENS):
            yield batch, self.encode([rows[at] for at in batch]).to(self.device)

    def _place(self, dtype: torch.dtype) -> None:
        self.model.to(self.device, dtype)


def pack(layers: torch.nn.Module) -> None:
    """On a CPU that works in fp32, multiply by these layers' matrices in 8 bits. They can no longer be trained."""
    for module in layers.modules():
        if isinstance(module, torch.nn.Linear) and int8.fits(module.weight):
            product = int8.pack(int8.round_mixed(module.weight), _no_gradient)
            module.forward = partial(_affine, product, module.bias)  # type: ignore[method-assign]
            del module.weight


def _no_gradient() -> NoReturn:
    raise RuntimeError("A packed encoder has no gradient.")


def _affine(product: Product, bias: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    return product(x).add_(bias)


def by_length(sizes: Sequence[int], most: int) -> list[list[int]]:
    """Batches of like sizes, so that little is padding."""
    batches = list[list[int]]()
    for at in sorted(range(len(sizes)), key=sizes.__getitem__):
        if not batches or (len(batches[-1]) + 1) * sizes[at] > most or sizes[at] > 1.5 * sizes[batches[-1][0]] + 8:
            batches.append([])
        batches[-1].append(at)
    return batches


class Embedder(Encoder):
    def __init__(self, device: str, progress: Progress) -> None:
        super().__init__(downloads.EMBEDDER, "AutoModel", device, progress)

    @torch.no_grad()
    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, features], each of length 1."""
        vectors = np.zeros((len(texts), self.model.config.hidden_size), np.float32)
        for batch, inputs in self.batches([(text,) for text in texts]):
            hidden = self.model(**inputs).last_hidden_state.float() * inputs["attention_mask"][..., None]
            vectors[batch] = F.normalize(hidden.sum(1)).cpu().numpy()
        return vectors


class Reranker(Encoder):
    def __init__(self, device: str, progress: Progress) -> None:
        super().__init__(downloads.RERANKER, "AutoModelForSequenceClassification", device, progress)
        pack(self.model.base_model.encoder)

    @torch.no_grad()
    def __call__(self, query: str, texts: Sequence[str]) -> list[float]:
        scores = np.zeros(len(texts))
        for batch, inputs in self.batches([(query, text) for text in texts]):
            scores[batch] = self.model(**inputs).logits[:, 0].float().cpu().numpy()
        return scores.tolist()


class Verifier(Encoder):
    """A model of natural language inference. Nothing of ours has trained it, so it favours no kind of text."""

    most_tokens = 512

    def __init__(self, device: str, progress: Progress) -> None:
        super().__init__(downloads.VERIFIER, "AutoModelForSequenceClassification", device, progress)
        self._project_positions()

    @torch.no_grad()
    def __call__(self, premise: str, claim: str) -> float:
        """Give the log-odds that the premise entails the claim."""
        (logits,) = self.model(**self.encode([(premise, claim)]).to(self.device)).logits.float()
        return float(logits[0] - logits[1:].logsumexp(0))

    @torch.no_grad()
    def _project_positions(self) -> None:
        """Project the relative positions once. DeBERTa would in each call, which costs more than a short text does."""
        encoder = self.model.base_model.encoder
        positions = encoder.get_rel_embedding()[None]
        for layer in encoder.layer:
            attention = layer.attention.self
            keys = attention.key_proj(positions)
            queries = attention.query_proj(positions)
            attention.share_att_key = False
            attention.pos_key_proj = lambda _, keys=keys: keys
            attention.pos_query_proj = lambda _, queries=queries: queries

    def _place(self, dtype: torch.dtype) -> None:
        """Widen and pack a layer at a time, and leave the vocabulary in 16 bits. Whole, fp32 would take 1.7 GB."""
        for layer in self.model.base_model.encoder.layer:
            pack(layer.to(self.device, dtype))
        vocabulary = self.model.get_input_embeddings()
        self.model.set_input_embeddings(None)
        super()._place(dtype)
        # A copy, so that the file need not stay mapped.
        vocabulary.weight.data = vocabulary.weight.to(self.device, copy=True)
        vocabulary.register_forward_hook(lambda _, __, vectors: vectors.to(dtype))
        self.model.set_input_embeddings(vocabulary)
