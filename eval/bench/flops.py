"""Computed costs: matrix FLOPs for each token of a prefill, and the bytes that must fit.

`shape` is always the model's transformers config.
"""

from bisect import bisect_left
from typing import Any

import torch

from hybridmem.config import Config
from hybridmem.model import footprint, llama, precision, sampled_head

# Hopper multiplies in FP8 at this many times its rate in bf16.
_FP8_RATE = 2


def per_token(system: str, length: int, shape: Any, config: Config) -> float:
    """Count a token's FLOPs, with those in FP8 as the bf16 FLOPs that take as long.

    Full attention and the window use the head for one token only, so it is left out for them.
    """
    layers = shape.num_hidden_layers
    width = shape.num_attention_heads * shape.head_dim
    kv_width = shape.num_key_value_heads * shape.head_dim
    mlp_matrix = 2 * shape.hidden_size * shape.intermediate_size
    matrices = 4 * shape.hidden_size * (width + kv_width) + 3 * mlp_matrix
    frozen_rate = _FP8_RATE if config.dtype == "fp8" else 1
    reach = length if system == "full" else min(length, config.window)
    keys = reach - reach * (reach - 1) / (2 * length)
    attention = 4 * width * keys
    frozen_block = matrices / frozen_rate + attention
    if system != "hybrid":
        return layers * frozen_block

    prefix = llama.prefix_layers(layers)
    suffix = layers - prefix
    fast = len(config.fast.modules) * mlp_matrix
    suffix_matrices = (matrices - fast) / frozen_rate + fast
    forward = prefix * frozen_block + suffix * (suffix_matrices + attention)
    head = 2 * shape.hidden_size * sampled_head.rows_multiplied(config, shape.vocab_size)
    # Queries get three products over the window. Only a chunk's own keys get the other two.
    chunk_keys = min(config.chunk, length) / 2
    backward = (suffix - 1) * (suffix_matrices + 2 * width * (3 * keys + 2 * chunk_keys))
    gradients = suffix * fast
    return forward + head + backward + gradients


def break_even(shape: Any, config: Config) -> int:
    """Find the prefill length from which the hybrid needs fewer FLOPs than full attention."""

    def is_ahead(length: int) -> bool:
        return per_token("hybrid", length, shape, config) <= per_token("full", length, shape, config)

    return bisect_left(range(1 << 40), True, lo=1, key=is_ahead)


def least_bytes(system: str, length: int, shape: Any, config: Config, device: torch.device) -> int:
    """Count the weights and the cache, with nothing for activations."""
    cached = length if system == "full" else min(length, config.window)
    cache = 2 * shape.num_hidden_layers * shape.num_key_value_heads * shape.head_dim * cached
    weights = footprint.parameters(shape) * precision.weight_bytes(config.dtype, device)
    return weights + cache * precision.working_type(config.dtype, device).itemsize
