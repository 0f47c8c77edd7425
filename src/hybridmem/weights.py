"""Low-rank algebra on weight deltas."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

_HASHED_AT_ONCE = 1 << 18
_POWER_STEPS = 2
# Digests cover the names of tensors, so this prefix stays as the first format had it.
_PROMOTED = "familiarity/"


class LowRank(NamedTuple):
    """The matrix `b @ a`, in PEFT's layout: `a` is [rank, in] and `b` is [out, rank]."""

    a: Tensor
    b: Tensor

    @property
    def rank(self) -> int:
        return self.a.shape[0]

    def dense(self) -> Tensor:
        return self.b @ self.a


Delta = Mapping[str, LowRank]
"""A change to some matrices, by their Hugging Face module names."""


@dataclass(frozen=True)
class Adapter:
    """A LoRA for whole sessions. A version has only `promoted`, and a merged adapter has `recall` too."""

    promoted: Delta = field(default_factory=dict)
    recall: Delta = field(default_factory=dict)

    def lora(self) -> Delta:
        return add(move(part, "cpu") for part in (self.promoted, self.recall))

    def tensors(self) -> dict[str, Tensor]:
        return flatten(self.promoted, _PROMOTED) | flatten(self.recall, "recall/")

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> "Adapter":
        return cls(unflatten(tensors, _PROMOTED), unflatten(tensors, "recall/"))


def add(deltas: Iterable[Delta]) -> Delta:
    """Add exactly. Factors are concatenated, because adding them would bring in cross terms."""
    parts: dict[str, list[LowRank]] = {}
    for delta in deltas:
        for name, term in delta.items():
            parts.setdefault(name, []).append(term)
    return {
        name: LowRank(torch.cat([term.a for term in terms]), torch.cat([term.b for term in terms], dim=1))
        if len(terms) > 1
        else terms[0]
        for name, terms in parts.items()
    }


def scale(delta: Delta, factor: float) -> Delta:
    return {name: LowRank(term.a, term.b * factor) for name, term in delta.items()} if factor else {}


def norm(delta: Delta) -> float:
    """Frobenius, over all of its matrices."""
    squared = sum(float(((term.b.T @ term.b) * (term.a @ term.a.T)).sum()) for term in delta.values())
    # Terms that cancel may round to less than nothing.
    return max(squared, 0.0) ** 0.5


def halve(term: LowRank) -> LowRank:
    """Round to 16 bits, for storing. Factors of like size lose least."""
    balance = (term.b.norm(dim=0).clamp_min(1e-12) / term.a.norm(dim=1).clamp_min(1e-12)).sqrt()
    return LowRank((term.a * balance[:, None]).half(), (term.b / balance).half())


def truncate(term: LowRank, rank: int, metric: Tensor | None = None) -> tuple[LowRank, float]:
    """Find the best approximation of at most `rank`, and its relative error.

    `metric` is `term.a` times a square root of the inputs' covariance. With it, the error that is minimised
    is that of the layer's outputs and not that of its weights.
    """
    basis, mix = torch.linalg.qr(term.b)
    core = mix @ (term.a if metric is None else metric)
    energy, directions = torch.linalg.eigh(core.double() @ core.double().T)
    energy = energy.flip(0).clamp_min(0)
    directions = directions.flip(1).to(basis.dtype)
    # Directions that hold only rounding noise would make a short session's delta as large as a book's.
    keep = max(1, min(rank, int((energy > energy[0] * 1e-10).sum())))
    error = (energy[keep:].sum() / energy.sum().clamp_min(1e-300)).sqrt()
    kept = directions[:, :keep]
    return LowRank(kept.T @ mix @ term.a, basis @ kept), float(error)


def factor(matrix: Tensor) -> LowRank:
    """Write a dense matrix in factored form, exactly."""
    return LowRank(matrix, torch.eye(matrix.shape[0], dtype=matrix.dtype, device=matrix.device))


def leading_directions(matrix: Tensor, count: int) -> Tensor:
    """Orthonormal columns that nearly span the first `count` left singular vectors, by seeded subspace iteration."""
    probes = torch.randn(matrix.shape[1], min(count, *matrix.shape), generator=torch.Generator().manual_seed(0))
    basis = torch.linalg.qr(matrix @ probes.to(matrix)).Q
    for _ in range(_POWER_STEPS):
        basis = torch.linalg.qr(matrix @ torch.linalg.qr(matrix.T @ basis).Q).Q
    return basis


def move(delta: Delta, device: torch.device | str, dtype: torch.dtype = torch.float32) -> Delta:
    return {name: LowRank(term.a.to(device, dtype), term.b.to(device, dtype)) for name, term in delta.items()}


def flatten(delta: Delta, prefix: str) -> dict[str, Tensor]:
    return {
        f"{prefix}{name}.lora_{letter}.weight": part.detach().cpu().contiguous()
        for name, term in delta.items()
        for letter, part in zip("AB", term, strict=True)
    }


def unflatten(tensors: Mapping[str, Tensor], prefix: str) -> Delta:
    ending = ".lora_A.weight"
    stems = sorted(key.removesuffix(ending) for key in tensors if key.startswith(prefix) and key.endswith(ending))
    return {
        stem.removeprefix(prefix): LowRank(tensors[stem + ending], tensors[f"{stem}.lora_B.weight"]) for stem in stems
    }


def digest(tensors: Mapping[str, Tensor]) -> str:
    """SHA-256 of the names, shapes and values. The values are hashed in fp32, a few at a time."""
    hashed = hashlib.sha256()
    for name in sorted(tensors):
        hashed.update(f"{name}{list(tensors[name].shape)}".encode())
        for part in tensors[name].detach().flatten().split(_HASHED_AT_ONCE):
            hashed.update(part.to("cpu", torch.float32).contiguous().numpy().data)
    return hashed.hexdigest()
