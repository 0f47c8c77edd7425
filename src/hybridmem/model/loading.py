"""Turns a config into a model and its tokenizer."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from hybridmem.config import TINY, Config
from hybridmem.errors import InputError
from hybridmem.host import hub, shapes
from hybridmem.host.files import cache_folder
from hybridmem.host.progress import Progress, silent
from hybridmem.kernels import fp8, ops
from hybridmem.kernels.reference import Ops
from hybridmem.model import checkpoint, footprint, precision, synthetic, tiny
from hybridmem.model.llama import EMBEDDING, HEAD, Architecture, Model

_FAMILIES = ("llama", "mistral", "qwen2", "qwen3", "smollm3")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Base:
    model: Model
    tokenizer: Any
    stops: frozenset[int]
    """The tokens that end a reply."""
    location: str
    """The hub id or folder by which transformers loads it."""
    description: Any
    """Its config, as transformers reads it."""
    revision: str
    """The commit of a hub model."""


def choose_device(name: str, dtype: str = "fp32") -> tuple[torch.device, torch.dtype]:
    """Resolve a device's name, and the type that a model works in there under the `dtype` setting."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (index or "0").isdecimal()):
        raise InputError(f"There is no device {name!r}. Choose auto, cpu, cuda or cuda:N.")
    if kind == "cuda":
        if int(index or 0) >= torch.cuda.device_count():
            raise InputError(f"{name} is not available: PyTorch sees {torch.cuda.device_count()} GPUs. Use cpu.")
        if index:
            # Triton launches on the current device, whichever one its arguments are on.
            torch.cuda.set_device(int(index))
        if dtype == "fp8" and not fp8.supported(torch.device(name)):
            raise InputError(f"fp8 needs a Hopper GPU or later, which {torch.cuda.get_device_name()} is not. Use bf16.")
    return torch.device(name), precision.working_type(dtype, torch.device(name))


def load(
    config: Config,
    device: str = "auto",
    backend: str = "auto",
    dtype: torch.dtype | None = None,
    progress: Progress = silent,
) -> Base:
    """Load the base, without the key statistics that `calibration.calibrate` adds for whatever learns.

    `dtype` overrides the config's, on any device.
    """
    if dtype:
        config = replace(config, dtype="bf16" if dtype == torch.bfloat16 else "fp32")
    where, usual = choose_device(device, config.dtype)
    kernels = ops.select(backend, where, dtype or usual)
    # The description comes first, so that an unsupported model is refused before its weights are downloaded.
    description = describe(config.model, config.revision)
    shape = architecture(description)
    own = shapes.sliding_window(description.to_dict())
    if own and own < config.window:
        raise InputError(f"{config.model} was trained with a window of {own} tokens. Set window to no more than that.")
    if where.type == "cuda":
        ops.verify(kernels, where, dtype or usual, shape.head_dim, fp8=config.dtype == "fp8")
    needed = footprint.to_answer(config, description, where)
    footprint.require(needed, "of memory", config, where)
    stage = f"Loading {config.model} ({needed / 1e9:.1f} GB of memory)"
    progress(stage, 0, 1)
    quantised = precision.arithmetic(config.dtype, where) == "w8a8"
    location = _location(config.model)
    source: Mapping[str, torch.Tensor]
    if config.model.startswith(shapes.RANDOM):
        folder = tiny.folder()
        source = weights = synthetic.weights(description.to_dict(), where, dtype or usual, quantised)
    else:
        folder = hub.find(location, config.revision, True, partial(_announce_download, config, description, where))
        source = checkpoint.Tensors(folder, description.to_dict())
        weights = source.load(where, dtype or usual, quantised)
    fingerprint = checkpoint.fingerprint(source)
    if quantised:
        cache = None if source is weights else cache_folder() / fingerprint[:16] / "w8a8-1"
        kernels = precision.pack(kernels, weights, source, cache, partial(progress, stage))
    else:
        precision.lay_side_by_side(weights)
    tokenizer = _tokenizer(folder, description.vocab_size)
    generation = folder / "generation_config.json"
    ends = [tokenizer.eos_token_id, description.eos_token_id]
    ends.append(hub.read_json(generation).get("eos_token_id") if generation.exists() else None)
    stops = {token for end in ends for token in (end if isinstance(end, list) else [end]) if token is not None}
    model = Model(config, shape, weights, kernels, fingerprint, quantised=quantised)
    if config.dtype == "fp8":
        model = precision.with_fp8(model, precision.frozen_names(model))
    revision = config.revision if source is weights or Path(location).is_dir() else folder.name
    return Base(model, tokenizer, frozenset(stops), location, description, revision)


def _announce_download(config: Config, description: Any, device: torch.device) -> None:
    billions = footprint.parameters(description) / 1e9
    size = billions * (description.dtype or torch.bfloat16).itemsize
    message = f"Downloading {config.model} from the Hugging Face hub, once: {size:.1f} GB."
    if precision.arithmetic(config.dtype, device) == "w8a8":
        message += f" Its 8-bit copy takes {billions:.1f} GB more, in {cache_folder()}."
    answering = footprint.to_answer(config, description, device) / 1e9
    learning = answering + footprint.to_learn(config, description, device) / 1e9
    _log.warning("%s It needs %.1f GB of memory to answer, and %.1f GB to learn.", message, answering, learning)


def load_tokenizer(name: str, revision: str = hub.LATEST) -> Any:
    """Load a model's tokenizer without its weights."""
    folder = tiny.folder() if name.startswith(shapes.RANDOM) else hub.find(_location(name), revision, weights=False)
    return _tokenizer(folder, describe(name, revision).vocab_size)


def without_values(config: Config, kernels: Ops, dtype: torch.dtype) -> Model:
    """Make the model on the meta device, where it has shapes and takes no memory."""
    description = describe(config.model, config.revision)
    sizes = checkpoint.shapes(description.to_dict())
    weights = {name: torch.empty(size, dtype=dtype, device="meta") for name, size in sizes.items()}
    return Model(config, architecture(description), {HEAD: weights[EMBEDDING]} | weights, kernels, "")


def _location(name: str) -> str:
    return str(tiny.folder()) if name == TINY else name


def describe(name: str, revision: str = hub.LATEST) -> Any:
    """Read the model's config, which needs none of its weights."""
    from transformers import CONFIG_MAPPING

    raw = shapes.read(_location(name), revision)
    if raw.get("model_type") not in _FAMILIES:
        kind = raw.get("model_type")
        raise InputError(f"{name} has the unsupported architecture {kind!r}. Use one of {', '.join(_FAMILIES)}.")
    if raw.get("quantization_config"):
        raise InputError(f"{name} is quantised, which is not supported. Use its 16-bit or 32-bit weights.")
    if raw.get("hidden_act", "silu") not in ("silu", "swish"):
        raise InputError(f"{name} uses the unsupported activation {raw['hidden_act']!r}. Llama's is 'silu'.")
    try:
        described = CONFIG_MAPPING[raw["model_type"]].from_dict(raw)
        described.head_dim = _head_dim(described)
        return described
    except Exception as error:  # The validators of transformers share no base class.
        raise InputError(f"The config.json of {name} is not valid: {' '.join(str(error).split())}") from error


def _head_dim(description: Any) -> int:
    return getattr(description, "head_dim", None) or description.hidden_size // description.num_attention_heads


def architecture(description: Any) -> Architecture:
    kind = description.rope_parameters["rope_type"]
    dim = _head_dim(description)
    # Dynamic scaling starts past the trained length, which a window never reaches.
    if kind in ("default", "dynamic"):
        frequencies = 1 / description.rope_parameters["rope_theta"] ** (torch.arange(0, dim, 2) / dim)
        gain = 1.0
    elif kind in ("llama3", "linear", "yarn"):
        from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

        frequencies, gain = ROPE_INIT_FUNCTIONS[kind](description)
    else:
        raise InputError(f"The rotary scaling {kind!r} is not supported. These are: llama3, linear, yarn and dynamic.")
    # Despite its name, this has a 1 for each layer with rotary positions.
    rotated_layers = description.no_rope_layers if description.model_type == "smollm3" else []
    return Architecture(
        layers=description.num_hidden_layers,
        heads=description.num_attention_heads,
        kv_heads=description.num_key_value_heads,
        head_dim=dim,
        norm_eps=description.rms_norm_eps,
        frequencies=tuple(frequencies.tolist()),
        rotary_gain=gain,
        unrotated=frozenset(layer for layer, rotated in enumerate(rotated_layers) if not rotated),
    )


def _tokenizer(folder: Path, vocabulary: int) -> Any:
    from transformers import AutoTokenizer

    if not hub.has_tokenizer(folder):
        raise InputError(f"{folder} has no tokenizer. Save one there with `tokenizer.save_pretrained`.")
    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False, clean_up_tokenization_spaces=False)
    except Exception as error:  # The tokenizers library raises plain Exception.
        raise InputError(f"Cannot load the tokenizer in {folder}: {' '.join(str(error).split())}") from error
    if tokenizer.vocab_size > vocabulary:
        raise InputError(
            f"The tokenizer in {folder} has {tokenizer.vocab_size} tokens, but the model has {vocabulary}."
        )
    return tokenizer
