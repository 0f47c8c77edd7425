"""The weights of the bases named `random:SHAPE`."""

from typing import Any

import torch
from torch import Tensor

from hybridmem.model.checkpoint import shapes
from hybridmem.model.llama import EMBEDDING, HEAD


def weights(described: dict[str, Any], device: torch.device, dtype: torch.dtype, quantised: bool) -> dict[str, Tensor]:
    """Draw the weights. Matrices that are to be `quantised` are in bf16, as a checkpoint's would be."""
    generator = torch.Generator(device).manual_seed(0)
    made = {}
    for name, shape in sorted(shapes(described).items()):
        if len(shape) == 1:
            made[name] = torch.ones(shape, device=device, dtype=dtype)
        else:
            matrix = torch.empty(shape, device=device, dtype=torch.bfloat16 if quantised else dtype)
            made[name] = matrix.normal_(0, shape[1] ** -0.5, generator=generator)
    return {HEAD: made[EMBEDDING]} | made
