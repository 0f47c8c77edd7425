"""`dtype` on a CPU, joined projections, the sampled head, and graphs that outlive a reply."""

import gc
import shutil
import weakref
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from hybridmem import Agent, InputError
from hybridmem.config import from_preset, override
from hybridmem.kernels import int8
from hybridmem.model import decode, initialisation, llama, loading, sampled_head
from hybridmem.model.calibration import with_stand_in_statistics
from hybridmem.model.read import finish, pad, read
from hybridmem.model.state import start
from hybridmem.weights import LowRank
from support import DATA, DEVICE, calibrate_briefly, close, delta, load, save_random_llama, tokens, whole

pytestmark = [pytest.mark.skipif(DEVICE != "cpu", reason="is about the CPU"), pytest.mark.usefixtures("brief")]


@pytest.fixture(scope="module")
def model():
    return load()


def using(model, **settings):
    return replace(model, config=override(model.config, settings))


def adapted(model):
    shapes = {name: model.weights[f"{name}.weight"].shape for name in model.suffix_matrices()}
    return model.with_lora(
        {name: LowRank(torch.randn(2, i) / 8, torch.randn(o, 2) / 2) for name, (o, i) in shapes.items()}
    )


def decoded(model, ids, first, **options):
    """The logits after each of the tokens from `first` on."""
    rows = decode.split(model, read(model, start(model, len(ids)), ids[:, :first])[1], 100, **options)
    logits = []
    for column in ids[:, first:].T.tolist():
        decode.step(rows, column)
        logits.append(torch.stack([row.logits for row in rows]))
    return torch.stack(logits, dim=1)


@pytest.mark.parametrize("fbgemm", [True, False])
@pytest.mark.parametrize(("rows", "modules"), [(1, "down_proj"), (2, "down_proj"), (3, "down_proj"), (1, "up_proj")])
def test_int8_decodes_close_to_fp32_with_a_lora_and_fast_weights(monkeypatch, fbgemm, rows, modules):
    monkeypatch.setattr(int8, "_FBGEMM", fbgemm)
    config = override(from_preset("tiny"), {"dtype": "int8", "chunk": 8, "fast.modules": modules})
    model = adapted(with_stand_in_statistics(loading.load(config).model))
    ids = torch.cat([tokens(24, row) for row in range(rows)])
    wanted = read(model, start(model, rows), ids, want="logits")[0].logits[-1][17:]
    assert 1e-4 < (decoded(model, ids, 17)[-1] - wanted).norm() / wanted.norm() < 0.04
    close(decoded(model, ids, 17, exact=True)[-1], wanted)


def test_an_8_bit_copy_is_made_once_and_goes_with_its_weights(monkeypatch):
    made, quantise = [], int8.quantise
    monkeypatch.setattr(int8, "quantise", lambda weight: made.append(weakref.ref(own := quantise(weight))) or own)
    model = adapted(loading.load(override(from_preset("tiny"), {"dtype": "int8"})).model)
    state = read(model, start(model, learning=False), tokens(9))[1]
    assert not made
    for session in (model, model.with_lora({})):
        decode.Row(session, state, 9).step(1)
    # Four products in each block. The tiny head has a size that the kernels do not take.
    assert len(made) == 4 * 4
    del model, session
    gc.collect()
    assert not any(copy() for copy in made)


def quantised(**settings):
    config = override(from_preset("tiny"), {"dtype": "w8a8"} | settings)
    return with_stand_in_statistics(loading.load(config).model)


def relative_error(found, wanted):
    return float((found - wanted).norm() / wanted.norm())


@pytest.mark.parametrize("fbgemm", [True, False])
def test_w8a8_reads_learns_and_decodes_close_to_fp32(monkeypatch, fbgemm):
    monkeypatch.setattr(int8, "_FBGEMM", fbgemm)
    model = quantised(chunk=8)
    exact = load(calibrated=False, chunk=8)
    ids = tokens(30)
    wanted, _, wanted_state = whole(exact, ids)
    # No product may read the checkpoint's own matrices.
    for name, weight in model.weights.items():
        if name.endswith("_proj.weight") or name == llama.HEAD:
            weight.fill_(torch.nan)
    logits, _, state = whole(model, ids)
    assert 1e-3 < relative_error(logits, wanted) < 0.08
    assert relative_error(delta(state), delta(wanted_state)) < 0.15
    assert relative_error(decoded(model, ids, 17)[0], wanted[17:]) < 0.08
    assert model.fingerprint == exact.fingerprint


@pytest.mark.slow
def test_a_bf16_checkpoint_lives_a_whole_life_in_w8a8(tmp_path, monkeypatch):
    calibrate_briefly(monkeypatch)
    save_random_llama(tmp_path / "base", tie_word_embeddings=True).bfloat16().save_pretrained(tmp_path / "base")
    agent = Agent(tmp_path / "memory", preset="tiny", model=tmp_path / "base", dtype="w8a8")
    agent.remember("The gate code is 4410.")
    assert agent.sleep().version
    assert agent.verify(rebuild=True).ok
    assert (agent.export(tmp_path / "adapter") / "adapter_model.safetensors").exists()
    converted, _ = agent.to_transformers()
    assert converted.generate(tokens(9), max_new_tokens=3, min_new_tokens=3).shape == (1, 12)


def test_an_outlier_does_not_round_other_features_or_other_tokens_away():
    weight = torch.randn(3000, 128)
    weight[:, 0] = 0
    x = torch.randn(3, 128)
    x[1, 0] = 100
    product = int8.pack(int8.round_mixed(weight), lambda: int8.round_mixed(weight.T))
    assert relative_error(product(x)[1], weight @ x[1]) < 0.1
    assert relative_error(product(x)[0], weight @ x[0]) < 0.03


def test_rounded_weights_are_cached_and_a_damaged_file_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("HYBRIDMEM_CACHE", str(tmp_path))
    ids = tokens(9)
    wanted = whole(quantised(), ids, learning=False)[0]
    (path,) = tmp_path.glob("*/w8a8-*/lm_head.weight.safetensors")
    path.write_bytes(path.read_bytes()[:-1])
    shapes = []
    round_mixed = int8.round_mixed
    monkeypatch.setattr(int8, "round_mixed", lambda weight: shapes.append(weight.shape) or round_mixed(weight))
    assert torch.equal(whole(quantised(), ids, learning=False)[0], wanted)
    assert shapes == [(258, 32)]


def test_fp8_rounds_the_frozen_matrices_alone_in_reading_learning_and_decoding(monkeypatch):
    model = with_stand_in_statistics(loading.load(override(from_preset("tiny"), {"dtype": "fp8", "chunk": 8})).model)
    ids = tokens(30)
    wanted, _, wanted_state = whole(load(calibrated=False, chunk=8), ids)
    for name, weight in model.weights.items():
        if name.endswith("_proj.weight") and name.removesuffix(".weight") not in model.fast_names:
            weight.fill_(torch.nan)
    logits, _, state = whole(model, ids)
    assert 0.02 < relative_error(logits, wanted) < 0.25
    assert relative_error(delta(state), delta(wanted_state)) < 0.4
    assert relative_error(decoded(model, ids, 17)[0], wanted[17:]) < 0.25
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (8, 0))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "A100")
    with pytest.raises(InputError, match="needs a Hopper GPU or later, which A100 is not"):
        loading.choose_device("cuda", "fp8")


def test_joined_projections_keep_their_biases_and_take_no_memory(tmp_path):
    stock, ids = save_random_llama(tmp_path, attention_bias=True, mlp_bias=True), tokens(9)
    model, products = loading.load(override(from_preset("tiny"), {"model": str(tmp_path)})).model, []
    stores = {
        weight.untyped_storage().data_ptr(): weight.untyped_storage().nbytes() for weight in model.weights.values()
    }
    assert sum(stores.values()) == sum(parameter.nbytes for parameter in stock.parameters())
    state = read(model, start(model, learning=False), ids[:, :8])[1]
    counting = replace(model.ops, linear=lambda *operands: products.append(1) or F.linear(*operands))
    row = decode.Row(replace(model, ops=counting), state, 1)
    close(row.step(int(ids[0, 8])), stock(ids).logits[0, -1].detach())
    assert len(products) == 4 * 4 + 1


def test_a_memory_keeps_its_dtype_and_recites_under_any(tmp_path, chat_file):
    said, digests = "The gate code is 4410.", set()
    for dtype in ("fp32", "int8"):
        agent = Agent(tmp_path / dtype, preset="tiny", dtype=dtype)
        agent.learn(chat_file(said))
        digests.add(agent.sleep().digest)
    assert len(digests) == 1
    assert Agent(tmp_path / "int8").show("head")["config"]["dtype"] == "int8"
    narrow = Agent(tmp_path / "int8", dtype="bf16")
    assert narrow.runtime.reader.dtype == torch.bfloat16
    assert narrow.ask("What is the gate code?", recall="weights").span == "4410."
    assert narrow.verify(rebuild=True).ok


def test_new_memories_hold_the_3b_in_8_bits_and_old_ones_stay_in_fp32(tmp_path):
    new = Agent(tmp_path / "new").runtime.config
    assert (new.model, new.dtype) == ("HuggingFaceTB/SmolLM3-3B", "w8a8")
    old = Agent(shutil.copytree(DATA / "format1/memory", tmp_path / "old")).runtime.config
    assert (old.dtype, old.inner_vocabulary) == ("fp32", 0)


def test_a_dtype_that_cannot_be_had_is_refused(run, monkeypatch):
    assert "Choose one of fp32, bf16, int8" in run("log", "--dtype", "int4", status=2)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(InputError, match="A GPU runs in bf16"):
        Agent(None, preset="tiny", device="cuda", dtype="int8")


def test_a_sampled_head_estimates_the_loss_and_its_gradient(model):
    model, normed, targets = using(model, chunk=16, inner_vocabulary=128), torch.randn(1, 16, 32), tokens(16)
    loss, error = sampled_head.loss_and_error(model, normed, targets, [16])
    wanted_loss, wanted = llama.head_loss(model, normed, targets, gradient=True)
    assert abs((loss - wanted_loss).mean()) < 0.1
    assert 1e-3 < (error - wanted).norm() / wanted.norm() < 0.3


def test_with_a_sampled_head_the_reported_loss_is_exact_and_rows_and_pieces_do_not_matter(model):
    sampled, ids = using(model, inner_vocabulary=64), tokens(23)
    logits, _, state = whole(sampled, ids)
    assert not torch.allclose(delta(state), delta(whole(model, ids)[2]), atol=1e-4)
    loss = read(sampled, start(sampled), ids, want="loss")[0].loss[0]
    close(loss[1:], F.cross_entropy(logits[:-1], ids[0, 1:], reduction="none"))
    _, pieces = read(sampled, start(sampled, 2), *pad([ids[0, :6].tolist(), [1, 2, 3]]))
    _, pieces = read(sampled, pieces, *pad([ids[0, 6:].tolist(), [4] * 8]))
    close(delta(finish(sampled, pieces)[1]), delta(state))


def test_a_dense_initialisation_keeps_a_change_far_under_the_spacing_of_bf16():
    model = load(dtype=torch.bfloat16, calibrated=False)
    name = model.fast_names[0]
    base = model.weights[f"{name}.weight"]
    change = torch.full_like(base, float(base.abs().mean()) / 2000, dtype=torch.float32)
    changed = initialisation.apply(model, {name + initialisation.DENSE: change}).weights[f"{name}.weight"]
    assert float((changed.float() - base).mean() / change.mean()) == pytest.approx(1, abs=0.25)
