"""Builds the models that tests read with."""

import re
import shutil
import struct
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from hybridmem import weights
from hybridmem.config import from_preset, override
from hybridmem.model import calibration, loading, tiny
from hybridmem.model.read import finish, read
from hybridmem.model.state import start
from hybridmem.sleep import promotion
from hybridmem.weights import LowRank

DATA = Path(__file__).parent / "data"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BACKENDS = ["reference", "sdpa", "triton"]


def load(preset="tiny", backend="sdpa", dtype=torch.float32, calibrated=True, **settings):
    """A model, on the GPU if there is one. Write `fast.rate` as `fast__rate`.

    Calibrating takes seconds for each new base, window and dtype, and only what learns with whitening needs it.
    """
    config = override(from_preset(preset), {key.replace("__", "."): value for key, value in settings.items()})
    base = loading.load(config, DEVICE, "sdpa", dtype)
    if calibrated:
        model = calibration.calibrate(base, base.tokenizer.bos_token_id)
    else:
        model = calibration.with_stand_in_statistics(base.model)
    return replace(model, ops=loading.ops.select(backend, model.device, dtype))


def calibrate_briefly(monkeypatch):
    """For a test with a base or a cache of its own, which no other test's calibration serves."""
    monkeypatch.setattr(calibration, "_SAMPLE_TOKENS", 44)


def slow(*values):
    """A case that only `make test-all` runs."""
    return pytest.param(*values, marks=pytest.mark.slow)


def tokens(count, seed=0):
    return torch.randint(256, (1, count), generator=torch.Generator().manual_seed(seed))


def adapted(model, seed):
    """The model with a random LoRA of rank `seed + 1`, as if its memory had slept."""
    generator = torch.Generator().manual_seed(seed)
    lora = {}
    for name in model.suffix_names(["up_proj", "down_proj"]):
        outputs, inputs = model.weights[f"{name}.weight"].shape
        a = torch.randn(seed + 1, inputs, generator=generator) / 8
        lora[name] = LowRank(a, torch.randn(outputs, seed + 1, generator=generator) / 4)
    return model.with_lora(lora)


def whole(model, ids, learning=True):
    """The logits, surprise and final state of one closed session."""
    output, state = read(model, start(model, learning=learning), ids, want="logits")
    rest, state = finish(model, state)
    return output.logits[0], torch.cat([output.gradient_norm[0], rest.gradient_norm[0]]), state


def delta(state, row=0):
    return torch.cat([fast.delta[row].flatten() for fast in state.fast.values()])


def close(found, wanted, tolerance=1e-4):
    """Relative to the largest value wanted, so that a small delta cannot pass by being small."""
    torch.testing.assert_close(found.cpu(), wanted.cpu(), rtol=0, atol=tolerance * float(wanted.abs().max()))


def save_random_llama(folder, shard="1GB", **changes):
    """A stock transformers model of `tiny`'s size, saved with `tiny`'s tokenizer."""
    from transformers import AutoConfig, AutoModelForCausalLM

    described = AutoConfig.from_pretrained(tiny.folder()).to_dict() | {"initializer_range": 0.15} | changes
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**described)).eval()
    for name, parameter in model.named_parameters():
        if "norm" in name or "bias" in name:
            parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder, max_shard_size=shard)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(tiny.folder() / name, folder)
    return model


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def files_with(folder, word):
    """The files that hold the word in any case. A few digits also turn up by chance in ids and hashes."""
    hashes = re.compile(rb"[0-9a-f]{11,}" if word.isdigit() else rb"(?!)")
    return [path for path, held in snapshot(folder).items() if word.lower().encode() in hashes.sub(b" ", held).lower()]


def holders(agent, word):
    """The memory's files that hold the word as text in any case, or as token ids."""
    ids = agent.runtime.template.fragment(word)
    forms = [word.lower().encode(), word.encode("utf-16-le"), *(struct.pack(f"<{len(ids)}{k}", *ids) for k in "hiq")]
    files = snapshot(agent.memory.folder)
    return [path for path, held in files.items() if any(form in held or form in held.lower() for form in forms)]


def sql(agent, statement, *values):
    with agent.memory.database.write() as db:
        return db.execute(statement, values).fetchall()


def adapters(agent):
    """The file of the adapter that recites each of the head's notes, by the note's text."""
    memory = agent.memory
    slots = memory.studies.held(memory.moment().version).values()
    return {memory.notebook.resolve(slot.note).text: memory.adapter_file(slot.adapter) for slot in slots}


def harm_general_text(monkeypatch):
    """Makes every sleep one that its audit must refuse."""

    def harmful(search, settled, lora, guess, room):
        return weights.scale(lora, torch.nan), guess

    monkeypatch.setattr(promotion.ScaleSearch, "add", harmful)
