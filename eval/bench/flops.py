"""Computed costs: matrix FLOPs for each token of a prefill, and the bytes that must fit."""

import math
from typing import Any

from hybridmem.config import Config
from hybridmem.model.checkpoint import shapes


def per_token(system: str, length: int, shape: Any, config: Config) -> float:
    """`shape` is the model's transformers config. Full attention and the window use the head for one token only."""
    layers, hidden = shape.num_hidden_layers, shape.hidden_size
    width, mlp = shape.num_attention_heads * shape.head_dim, hidden * shape.intermediate_size
    block = 2 * (2 * hidden * (width + shape.num_key_value_heads * shape.head_dim) + 3 * mlp)
    reach = length if system == "full" else min(length, config.window)
    keys = reach - reach * (reach - 1) / (2 * length)
    forward = layers * (block + 4 * width * keys)
    if system != "hybrid":
        return forward
    suffix, own = layers - layers * 3 // 4, min(config.chunk, length) / 2
    # Queries get three products over the window. Only a chunk's own keys get the other two.
    backward = (suffix - 1) * (block + 2 * width * (3 * keys + 2 * own))
    return forward + 4 * hidden * shape.vocab_size + backward + suffix * len(config.fast.modules) * 2 * mlp


def break_even(shape: Any, config: Config) -> int:
    """The prefill length from which the hybrid needs fewer FLOPs than full attention."""
    low, high = 1, 1 << 40
    while low < high:
        middle = (low + high) // 2
        cheaper = per_token("hybrid", middle, shape, config) <= per_token("full", middle, shape, config)
        low, high = (low, middle) if cheaper else (middle + 1, high)
    return low


def least_bytes(system: str, length: int, shape: Any, config: Config, itemsize: int) -> int:
    """The weights and the cache, with nothing for activations."""
    cached = length if system == "full" else min(length, config.window)
    cache = 2 * shape.num_hidden_layers * shape.num_key_value_heads * shape.head_dim * cached
    return itemsize * (cache + sum(math.prod(size) for size in shapes(shape.to_dict()).values()))
