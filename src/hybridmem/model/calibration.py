"""What is measured once for each base, on seeded samples of its own text, and then cached."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib import resources
from pathlib import Path

import torch
from torch import Tensor

from hybridmem import texts
from hybridmem.host.files import cache_folder
from hybridmem.host.progress import Progress, silent
from hybridmem.kernels import ops
from hybridmem.model import footprint, llama, precision, rule, stored, whitening
from hybridmem.model.llama import Model
from hybridmem.model.loading import Base
from hybridmem.model.read import finish, read
from hybridmem.model.sampling import Sampling, complete
from hybridmem.model.state import start
from hybridmem.model.whitening import KeyStatistics

_SAMPLE_TOKENS = 128
_BATCH = 40
_MEASURED_AT_ONCE = 4


def cached(model: Model, name: str, recipe: object, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
    """Compute these tensors once for each base. `recipe` is everything besides the base that they depend on."""
    # The last digits of a power differ from one processor to another.
    frequencies = [f"{frequency:.3g}" for frequency in model.architecture.frequencies]
    key = json.dumps([recipe, model.config.window, model.config.sinks, frequencies])
    file = f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    folder = model.fingerprint[:16]
    arithmetic = f"{precision.arithmetic(model.config.dtype, model.device)}-{model.dtype.itemsize}"
    computed = cache_folder() / folder / f"{file}-{arithmetic}.safetensors"
    # The presets' are shipped, which spares a first run minutes. They serve every dtype.
    shipped = Path(str(resources.files("hybridmem.configs")), "calibration", folder, f"{file}.safetensors")
    return stored.load_or_compute([computed, shipped], compute)


def _for_samples(model: Model) -> Model:
    """Shorten the window to a sample's length, so that all longer windows share one calibration."""
    if model.ops.name == "triton" and model.device.type == "cpu" and not model.quantised:
        # Triton's interpreter would take hours over the samples.
        model = replace(model, ops=ops.select("sdpa", model.device, model.dtype))
    window = min(model.config.window, _SAMPLE_TOKENS)
    return replace(model, config=replace(model.config, window=window, chunk=min(model.config.chunk, window)))


def generic_samples(base: Base, progress: Progress = silent) -> Tensor:
    """Return [samples, tokens] of text that the base writes from varied openings."""
    model = _for_samples(base.model)
    openings = [base.tokenizer(text)["input_ids"] for text in texts.load("generic")["openings"]]

    def sample() -> dict[str, Tensor]:
        generator = torch.Generator().manual_seed(0)
        rows = []
        for first in range(0, len(openings), _BATCH):
            progress("Sampling generic text (once for each model)", first, len(openings))
            batch = openings[first : first + _BATCH]
            state = start(model, len(batch), learning=False)
            endings = complete(model, state, batch, Sampling(1.0, 1.0, _SAMPLE_TOKENS), (), generator)
            rows += [(opening + ending)[:_SAMPLE_TOKENS] for opening, ending in zip(batch, endings, strict=True)]
        return {"ids": torch.tensor(rows)}

    return cached(model, "samples", [openings, _SAMPLE_TOKENS], sample)["ids"]


def calibrate(base: Base, chat_start: int, progress: Progress = silent) -> Model:
    """Give the base's model the statistics that learning and sleep need. Chats begin with `chat_start`."""
    needed = footprint.to_learn(base.model.config, base.description, base.model.device)
    footprint.require(needed, "more memory to learn", base.model.config, base.model.device)
    config = base.model.config.fast
    samples = generic_samples(base, progress)
    recipe = [samples.tolist(), chat_start, config.modules, config.whiten_rank, config.damping]
    model = _for_samples(base.model)
    tensors = cached(model, "statistics", recipe, lambda: _measure(model, samples, chat_start, progress))
    statistics = {}
    for name in model.fast_names:
        parts = [tensors[f"{name}.{part}"].to(model.device, torch.float32) for part in KeyStatistics._fields]
        statistics[name] = KeyStatistics(*parts)
    return replace(with_statistics(base.model, statistics), rarity=tensors["rarity"].float())


def with_statistics(model: Model, statistics: Mapping[str, KeyStatistics]) -> Model:
    rules = {name: rule.plain(model.config.fast, found) for name, found in statistics.items()}
    return replace(model, statistics=statistics, rules=rules)


def with_stand_in_statistics(model: Model) -> Model:
    """Add statistics of the real size and cost, for timing and sizing, without the minutes of measuring them."""
    statistics = {}
    for name in model.fast_names:
        features = model.weights[f"{name}.weight"].shape[1]
        rank = min(model.config.fast.whiten_rank, features)
        parts = torch.ones(features), torch.eye(features, rank), torch.full([rank], 2.0), torch.eye(features, 1)
        statistics[name] = KeyStatistics(*(part.to(model.device) for part in parts))
    return replace(with_statistics(model, statistics), rarity=torch.ones(len(model.weights[llama.HEAD])))


@torch.no_grad()
def _measure(model: Model, samples: Tensor, chat_start: int, progress: Progress) -> dict[str, Tensor]:
    keys = []
    predictions = []
    for first in range(0, len(samples), _MEASURED_AT_ONCE):
        progress("Measuring statistics (once for each model)", first, len(samples))
        hidden, batch = _forward(model, samples[first : first + _MEASURED_AT_ONCE])
        keys.append(batch)
        predictions.append(llama.head(model, hidden[:, 1::3]).softmax(-1).mean((0, 1)).cpu())
    # A document without a BOS token may begin with any token at all.
    firsts = torch.cat([torch.tensor([chat_start]), samples[:, 0], samples[:, 1::32].flatten()])
    _, first_keys = _forward(model, firsts[:, None])
    tensors = {"rarity": _rarity(model, torch.stack(predictions).mean(0), samples[:8])}
    config = model.config.fast
    for name in model.fast_names:
        ordinary = torch.cat([batch[name][:, 1:] for batch in keys]).flatten(0, 1)
        statistics = whitening.estimate(ordinary, first_keys[name][:, 0], config.whiten_rank, config.damping)
        tensors |= {f"{name}.{part}": tensor for part, tensor in statistics._asdict().items()}
    return tensors


def _forward(model: Model, ids: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
    """Compute the last block's output, and the keys of the fast matrices."""
    taps: llama.Taps = {}
    layers = range(model.architecture.layers)
    span = llama.locate(model, [0] * len(ids), [ids.shape[1]] * len(ids))
    x, _ = llama.blocks(model, layers, llama.embed(model, ids.to(model.device)), span, [None] * len(layers), taps=taps)
    return x, {name: key.float().cpu() for name, (key, _) in taps.items()}


def _rarity(model: Model, frequency: Tensor, samples: Tensor) -> Tensor:
    """Compute each token's information above the mean, scaled so that `Trace.surprise` averages 1 on `samples`.

    The scale lets one floor in the gate serve every base.
    """
    information = -frequency.clamp_min(1e-9).log()
    rarity = (information - frequency @ information).relu()
    weighted = []
    zero = torch.zeros((), device=model.device)
    config = replace(model.config, inner_vocabulary=0)
    still = replace(model, config=config, rules=dict.fromkeys(model.fast_names, rule.Rule(zero, zero, zero, None)))
    for ids in samples:
        output, state = read(still, start(still), ids[None], want="loss")
        surprise = torch.cat([output.gradient_norm[0], finish(still, state)[0].gradient_norm[0]])
        weighted.append((surprise * output.loss[0][1:]).cpu() * rarity[ids[1:]])
    return rarity / torch.cat(weighted).mean().clamp_min(1e-30)
