"""The types that a model runs in, and the variant of it that decodes. See `docs/hardware.md`."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from hybridmem.kernels import fp8, int8, rounded
from hybridmem.kernels.reference import Ops, Term
from hybridmem.model import stored
from hybridmem.model.llama import GATE_UP, HEAD, QKV, Model

Rounding = Callable[[Tensor], rounded.Product]


@dataclass
class _Copies:
    """A tree of rounded copies, by the tensors that each was made from. A copy lasts as long as all of those do."""

    products: dict[Rounding, rounded.Product] = field(default_factory=dict)
    further: WeakIdKeyDictionary = field(default_factory=WeakIdKeyDictionary)


_COPIES = _Copies()


def arithmetic(setting: str, device: torch.device) -> str:
    """Name what a model reads in on this device. `int8` is fp32 until it decodes."""
    if device.type != "cpu":
        return "fp8" if setting == "fp8" else "bf16"
    return "fp32" if setting == "int8" else setting


def working_type(setting: str, device: torch.device) -> torch.dtype:
    """Return the type of the activations."""
    return torch.float32 if arithmetic(setting, device) in ("fp32", "w8a8") else torch.bfloat16


def weight_bytes(setting: str, device: torch.device) -> int:
    """Return the memory that one weight takes. `int8` and `fp8` hold an 8-bit copy beside the original."""
    if arithmetic(setting, device) == "w8a8":
        return 1
    copied = setting == "fp8" or (setting == "int8" and device.type == "cpu")
    return working_type(setting, device).itemsize + copied


def pack(
    ops: Ops,
    weights: Mapping[str, Tensor],
    source: Mapping[str, Tensor],
    folder: Path | None,
    progress: Callable[[int, int], None],
) -> Ops:
    """Return kernels that multiply by 8-bit copies of the matrices in `weights`, which are cached in `folder`.

    The copies are made from `source`, so that the pages of the files that `weights` maps are never read in.
    """
    names = _matrix_names(weights)
    copies: list[tuple[Tensor, rounded.Product]] = []

    def read(name: str, transposed: bool) -> int8.Rounded:
        def compute() -> dict[str, Tensor]:
            return int8.round_mixed(source[name].T if transposed else source[name])._asdict()

        file = f"{name}{'.transposed' * transposed}.safetensors"
        return int8.Rounded(**(compute() if folder is None else stored.load_or_compute([folder / file], compute)))

    def copy(name: str) -> rounded.Product:
        return int8.pack(read(name, False), partial(read, name, True))

    # FBGEMM packs a matrix on one thread, so the threads take a matrix each.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(threads) as pool:
            for name, product in zip(names, pool.map(copy, names), strict=True):
                progress(len(copies), len(names))
                copies.append((weights[name], product))
    finally:
        torch.set_num_threads(threads)
    return rounded.substitute(ops, copies)


def with_fp8(model: Model, names: Collection[str]) -> Model:
    """Return the model with FP8 products for these matrices, both apart and as decoding joins them."""
    matrices = [model.weights[f"{name}.weight"] for name in names]
    for group in _groups(model.weights):
        whole = model.weights[f"{group[0]}.weight"]._base
        if whole is not None and set(group) <= set(names):
            matrices.append(whole)
    copies = [(matrix, fp8.product(matrix, model.ops)) for matrix in matrices if fp8.fits(matrix)]
    return replace(model, ops=rounded.substitute(model.ops, copies))


def frozen_names(model: Model) -> list[str]:
    """List the blocks' matrices that have no fast weights."""
    names = [name.removesuffix(".weight") for name in _matrix_names(model.weights) if name != HEAD]
    return [name for name in names if name not in model.fast_names]


def _matrix_names(weights: Mapping[str, Tensor]) -> list[str]:
    return [name for name in weights if name.endswith("_proj.weight") or name == HEAD]


def lay_side_by_side(weights: dict[str, Tensor]) -> None:
    """Matrices that share an input become views of one, so that joining them takes no memory."""
    for group in list(_groups(weights)):
        parts = [weights[f"{name}.weight"] for name in group]
        views = torch.cat(parts).split([len(part) for part in parts])
        weights.update({f"{name}.weight": view for name, view in zip(group, views, strict=True)})


def rounds(model: Model) -> bool:
    """Say whether decoding may multiply by rounded copies of the weights."""
    return model.config.dtype == "int8" and not model.quantised


def for_decoding(model: Model, rounding: Rounding | None) -> Model:
    """Return the model with one product for the matrices that share an input, and with copies from `rounding`."""
    if model.quantised:
        return model
    names = [name.removesuffix(".weight") for name in _matrix_names(model.weights)]
    matrices: dict[tuple[str, ...], Tensor] = {(name,): model.weights[f"{name}.weight"] for name in names}
    for group in _groups(model.weights):
        whole = matrices[group[:1]]._base
        # A variant may have replaced some of them.
        if whole is not None and all(matrices[name,]._base is whole for name in group):
            matrices[group] = whole
            for name in group:
                del matrices[name,]
    model = replace(model, joined={group[0]: whole for group, whole in matrices.items() if len(group) > 1})
    if rounding is None:
        return model
    matrices = {group: matrix for group, matrix in matrices.items() if int8.fits(matrix)}
    copies = [(matrix, _copy(model, group, matrix, rounding)) for group, matrix in matrices.items()]
    folded = {name for group in matrices for name in group}
    lora = {name: term for name, term in model.lora.items() if name not in folded}
    return replace(model, lora=lora, ops=rounded.substitute(model.ops, copies))


def rounded_term(term: Term, sources: Sequence[Tensor]) -> rounded.Product:
    """Return the product with a row's own term in 8 bits. It is kept for as long as the term's `sources` are."""
    if not all(map(int8.fits, term.parts)):
        return term

    def make() -> rounded.Product:
        expand = int8.quantise(term.b)
        if term.a is None:
            return expand
        shrink = int8.quantise(term.a)
        return lambda x: expand(shrink(x))

    return _kept(sources, int8.quantise, make)


def _copy(model: Model, group: Sequence[str], matrix: Tensor, rounding: Rounding) -> rounded.Product:
    """Round a matrix with its LoRA added in. The base is not on the 8-bit grid, so small changes survive."""
    terms = [model.lora.get(name) for name in group]

    def make() -> rounded.Product:
        parts = matrix.split([len(model.weights[f"{name}.weight"]) for name in group])
        summed = [part.addmm(term.b, term.a) if term else part for part, term in zip(parts, terms, strict=True)]
        return rounding(torch.cat(summed) if any(terms) else matrix)

    return _kept([matrix, *(part for term in terms for part in term or ())], rounding, make)


def _kept(sources: Sequence[Tensor], rounding: Rounding, make: Callable[[], rounded.Product]) -> rounded.Product:
    copies = _COPIES
    for source in sources:
        copies = copies.further.setdefault(source, _Copies())
    if rounding not in copies.products:
        copies.products[rounding] = make()
    return copies.products[rounding]


def _groups(weights: Mapping[str, Tensor]) -> Iterator[tuple[str, ...]]:
    for key in weights:
        for parts in (QKV, GATE_UP):
            first = f"{parts[0]}.weight"
            if key.endswith(first):
                yield tuple(key.removesuffix(first) + part for part in parts)
