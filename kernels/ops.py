"""Chooses a back end. The model calls every kernel through the `Ops` that `select` gives.

`reference` defines each kernel, and is the place to start. `sdpa` and `cpu` are faster plain PyTorch, `flash` uses
flash-attn, and `rounded`, `int8` and `fp8` multiply by 8-bit weights. `cases` has a call of each kernel, which `check`
compares with the reference and `build` compiles for Hopper. The rest is Triton.
"""

import importlib.util
import os
import sys
from dataclasses import replace
from functools import cache, partial

import torch

from hybridmem.errors import HybridmemError, InputError
from hybridmem.kernels import check, cpu, flash, fp8, reference, sdpa
from hybridmem.kernels.reference import Ops

BACKENDS = ("triton", "sdpa", "flash", "reference")
SECOND_ORDER = ("triton", "sdpa", "reference")
"""The back ends whose backward passes can be differentiated, as meta-training needs."""
# Made once, so that two selections of a back end are equal.
_decode_attention = partial(reference.decode_attention, rotate=cpu.rotate)


def _prefer_interpreter() -> None:
    if "triton" not in sys.modules:
        os.environ.setdefault("TRITON_INTERPRET", "1")


# Triton fixes its mode when it is first imported, which transformers and torch's optimisers do on their own.
if not torch.cuda.is_available():
    _prefer_interpreter()


def select(backend: str, device: torch.device, dtype: torch.dtype) -> Ops:
    if backend == "auto":
        backend = "triton" if device.type == "cuda" else "sdpa"
    if backend == "reference":
        return Ops()
    if backend == "sdpa":
        return Ops(
            backend,
            window_attention=sdpa.window_attention,
            decode_attention=_decode_attention,
            head_loss=sdpa.head_loss,
            fast_update=sdpa.fast_update,
            linear=cpu.linear,
            rotate=cpu.rotate,
            add_norm=cpu.add_norm,
            fp8_product=fp8.multiply,
        )
    if backend == "triton":
        return _triton(device, dtype)
    if backend == "flash":
        library = flash.Library.find(device, dtype)
        # No Triton here, so that this is a way out where Triton fails.
        plain = select("sdpa", device, dtype)
        return replace(plain, name=backend, window_attention=library.window_attention)
    raise InputError(f"There is no back end {backend!r}. Choose one of auto, {', '.join(BACKENDS)}.")


@cache
def verify(
    ops: Ops, device: torch.device, dtype: torch.dtype, head_dim: int, *, training: bool = False, fp8: bool = False
) -> None:
    """Raise unless the back end matches the reference here. Compilers and drivers differ from GPU to GPU.

    It checks what serving runs, or else what `training` adds to that. With `fp8`, it checks those products too.
    """
    uses = ["training" if training else "serving", *(["fp8"] if fp8 else [])]
    others = " or ".join(name for name in BACKENDS if name != ops.name)
    try:
        errors = check.errors(ops, device, dtype, head_dim, uses)
    except HybridmemError:
        raise
    except Exception as error:  # Compilers and drivers raise many kinds.
        cause = str(error).strip().rpartition("\n")[2]
        raise HybridmemError(f"The {ops.name} back end fails on {device}: {cause}. Use --backend {others}.") from error
    wrong = [name for name, error in errors.items() if not error <= check.tolerance(dtype)]
    if wrong:
        raise HybridmemError(
            f"On {device}, the {ops.name} back end does not match the reference in {'; '.join(wrong)}. "
            f"Use --backend {others}."
        )


def _triton(device: torch.device, dtype: torch.dtype) -> Ops:
    if importlib.util.find_spec("triton") is None:
        raise InputError("Triton is not installed (it is published for Linux only). Use the sdpa back end.")
    if device.type == "cpu":
        _prefer_interpreter()
    from hybridmem.kernels import (
        attention,
        attention_decode,
        cross_entropy,
        fast_update,
        norm,
        quantise,
        rotary,
        row_terms,
        surprise,
        swiglu,
        tiles,
        whitening,
    )

    if device.type == "cpu" and not tiles.INTERPRETED:
        raise InputError(
            "On a CPU, the triton back end needs Triton's interpreter, but Triton was imported without it. "
            "Start Python with TRITON_INTERPRET=1."
        )
    if tiles.INTERPRETED and dtype == torch.bfloat16 and device.type != "meta":
        raise InputError(
            "Triton's interpreter multiplies bf16 wrongly. Unset TRITON_INTERPRET or use the sdpa back end."
        )
    return Ops(
        "triton",
        window_attention=attention.window_attention,
        decode_attention=attention_decode.decode_attention,
        rotate=rotary.rotate,
        swiglu=swiglu.swiglu,
        head_loss=cross_entropy.head_loss,
        fast_update=fast_update.fast_update,
        add_norm=norm.add_norm,
        surprise=surprise.surprise,
        project_keys=whitening.project_keys,
        whiten=whitening.whiten,
        norm=norm.norm,
        merge=fast_update.merge,
        row_terms=row_terms.row_terms,
        fp8_product=quantise.fp8_product,
    )
