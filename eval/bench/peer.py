"""llama.cpp as a peer, through llama-cpp-python. It runs our own tensors, written as a GGUF file."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hybridmem.errors import InputError
from hybridmem.model.llama import EMBEDDING, HEAD
from hybridmem.model.loading import Base

# Whether each uses llama.cpp's flash attention, which is its default.
SYSTEMS = {"llama.cpp": True, "llama.cpp-no-flash": False}
_BATCH_TOKENS = 512
TYPES = {"fp32": "F32", "bf16": "BF16", "int8": "Q8_0", "w8a8": "Q8_0", "fp8": "Q8_0"}


def require(device: torch.device) -> str:
    """Check that llama.cpp can run on this device, and give its version."""
    missing = [name for name in ("llama_cpp", "gguf") if find_spec(name) is None]
    if missing:
        raise InputError(
            f"Timing llama.cpp needs llama-cpp-python and gguf, and {missing[0]} is not installed. "
            "Install hybridmem's `llama` extra, which compiles it for this machine."
        )
    import llama_cpp

    if device.type == "cuda" and not llama_cpp.llama_supports_gpu_offload():
        raise InputError("This llama-cpp-python was built without CUDA. Use --device cpu, or build it with GGML_CUDA.")
    return llama_cpp.__version__


def write(base: Base, precision: str, path: Path) -> None:
    """Write a base as a GGUF file. It has no tokenizer, since it is given ids."""
    import gguf

    shape = base.model.architecture
    described = base.description
    weights = dict(base.model.weights)
    theta = float(described.rope_parameters["rope_theta"])
    # It leaves every fourth layer of a SmolLM3 unrotated, as the published one has it.
    writer = gguf.GGUFWriter(path, "smollm3" if shape.unrotated else "llama")
    writer.add_tokenizer_model("no_vocab")
    writer.add_vocab_size(described.vocab_size)
    writer.add_context_length(1 << 30)
    writer.add_block_count(shape.layers)
    writer.add_embedding_length(described.hidden_size)
    writer.add_feed_forward_length(described.intermediate_size)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_key_length(shape.head_dim)
    writer.add_value_length(shape.head_dim)
    writer.add_layer_norm_rms_eps(shape.norm_eps)
    writer.add_rope_dimension_count(shape.head_dim)
    writer.add_rope_freq_base(theta)
    # It takes any scaling as a divisor of each frequency.
    plain = theta ** -(np.arange(0, shape.head_dim, 2) / shape.head_dim)
    # Its SmolLM3 has no scaling, and refuses a file with a tensor that it does not use.
    if not shape.unrotated:
        writer.add_tensor("rope_freqs.weight", (plain / np.array(shape.frequencies)).astype(np.float32))
    if weights[HEAD] is weights[EMBEDDING]:
        del weights[HEAD]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, shape.layers)
    for key, tensor in weights.items():
        name = names.get_name(key, try_suffixes=(".weight", ".bias"))
        if name is None:
            raise InputError(f"llama.cpp is timed on Llama's architecture only, which has no {key}.")
        if ".q_proj." in key or ".k_proj." in key:
            # It rotates neighbouring features, where transformers pairs a head's two halves.
            tensor = tensor.unflatten(0, (-1, 2, shape.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        kind = gguf.GGMLQuantizationType[TYPES[precision] if tensor.dim() == 2 else "F32"]
        try:
            writer.add_tensor(name, gguf.quantize(tensor.float().numpy(), kind), raw_dtype=kind)
        except gguf.QuantError as error:
            raise InputError(f"llama.cpp cannot hold {key} in {precision}: {error}. Use --dtype fp32.") from error
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class Peer:
    """A batch of sequences, as its parallel server decodes them. It has PyTorch's threads, and its own defaults."""

    def __init__(self, system: str, path: str, device: torch.device, longest: int, sequences: int = 1) -> None:
        import llama_cpp
        from llama_cpp import _internals, _logger

        _logger.set_verbose(False)
        llama_cpp.llama_backend_init()
        placement = llama_cpp.llama_model_default_params()
        placement.n_gpu_layers = 999 if device.type == "cuda" else 0
        if device.type == "cuda":
            placement.split_mode = llama_cpp.LLAMA_SPLIT_MODE_NONE
            placement.main_gpu = device.index or 0
        settings = llama_cpp.llama_context_default_params()
        settings.n_seq_max = sequences
        settings.n_ctx = sequences * longest
        settings.n_threads = settings.n_threads_batch = torch.get_num_threads()
        settings.flash_attn_type = int(SYSTEMS[system])
        self._model = _internals.LlamaModel(path_model=path, params=placement, verbose=False)
        self._context = _internals.LlamaContext(model=self._model, params=settings, verbose=False)
        self._batch = _internals.LlamaBatch(n_tokens=_BATCH_TOKENS, embd=0, n_seq_max=1, verbose=False)
        self._sequences = sequences
        self._position = 0

    def prefill(self, ids: Tensor) -> Tensor:
        self._context.kv_cache_clear()
        self._position = ids.shape[1]
        for sequence, row in enumerate(ids.tolist()):
            entries = [(token, position, sequence) for position, token in enumerate(row)]
            for first in range(0, len(row), _BATCH_TOKENS):
                logits = self._forward(entries[first : first + _BATCH_TOKENS], outputs=1)
        # Sequences that were given no prompt get a copy of the first one's keys and values.
        for sequence in range(len(ids), self._sequences):
            self._context.kv_cache_seq_cp(0, sequence, -1, -1)
        return logits

    def step(self, token: int) -> Tensor:
        entries = [(token, self._position, sequence) for sequence in range(self._sequences)]
        self._position += 1
        return self._forward(entries, outputs=len(entries))

    def _forward(self, entries: list[tuple[int, int, int]], outputs: int) -> Tensor:
        """Read each token at its position of its sequence. Compute the last few's logits, and return the very last."""
        batch = self._batch.batch
        batch.n_tokens = len(entries)
        for at, (token, position, sequence) in enumerate(entries):
            batch.token[at] = token
            batch.pos[at] = position
            batch.seq_id[at][0] = sequence
            batch.n_seq_id[at] = 1
            batch.logits[at] = at >= len(entries) - outputs
        self._context.decode(self._batch)
        return torch.tensor(np.ctypeslib.as_array(self._context.get_logits_ith(-1), (1, self._model.n_vocab())))
