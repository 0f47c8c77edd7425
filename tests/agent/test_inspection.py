"""Snapshots, patching, lenses and the page."""

import re

import pytest
import torch
from safetensors.torch import save_file

from hybridmem import InputError
from hybridmem.agent import merging
from hybridmem.interp import features, lenses, patching, runs, snapshot
from hybridmem.records import CUE
from hybridmem.weights import LowRank
from support import close, load, tokens

pytestmark = pytest.mark.usefixtures("brief")


def test_a_snapshot_names_the_matrix_and_the_neuron_that_changed():
    model, name = load(), "model.layers.3.mlp.down_proj"
    term = LowRank(torch.eye(64)[7:8], torch.ones(32, 1))
    found = snapshot.take(model, {}, {name: term})
    assert found.matrices == {name: pytest.approx(32**0.5 / model.weights[f"{name}.weight"].norm().item(), abs=1e-5)}
    assert found.neurons[0][:2] == (3, 7)
    assert found.neurons[1][2] == 0


def test_patching_every_site_gives_the_old_version(agent):
    old = agent.runtime.reader
    new = old.with_lora({"model.layers.3.mlp.up_proj": LowRank(torch.randn(2, 32), torch.randn(64, 2))})
    exchange = runs.Exchange(old, agent.runtime.template, "Who?", "It is ", "Dot.")
    assert agent.runtime.template.decode(exchange.targets.tolist()) == "Dot."
    before, after = exchange.run(old), exchange.run(new)
    ranked = patching.affected(exchange, new, before)
    assert {cell[:2] for cell, effect in ranked if effect} == {(3, "mlp")}
    assert patching.patch(exchange, new, before, [cell for cell, _ in ranked]).score == pytest.approx(before.score)
    assert patching.patch(exchange, new, before, []).score == after.score != before.score


def test_at_the_last_layer_the_jacobian_lens_is_the_logit_lens():
    model = load()
    residual = torch.randn(32, device=model.device)
    close(lenses.Jacobian(model, tokens(9)[0].tolist())(model, 3, residual), lenses.logit(model, residual), 1e-3)


def test_the_features_shown_are_those_that_changed_most():
    sae = features.Autoencoder(3, torch.eye(3), torch.zeros(3), torch.zeros(3), torch.zeros(3), k=2)
    rows = sae.most_changed({"old": torch.tensor([5.0, 1.0, 0.5]), "new": torch.tensor([5.0, 2.0, 3.0])})
    assert [(row["feature"], row["old"], row["new"]) for row in rows] == [(2, 0, 3), (1, 1, 0), (0, 5, 5)]


def train_autoencoder(model, path):
    """A top-k autoencoder on the last block's output. Gives the share of the variance that it leaves."""
    x = runs.suffix(model, runs.prefix(model, tokens(400)[0].tolist()))[0].cpu()
    decoder = 0.1 * torch.randn(64, 32)
    held = {"W_enc": decoder.T.clone().contiguous(), "b_enc": torch.zeros(64), "W_dec": decoder, "b_dec": x.mean(0)}
    optimiser = torch.optim.Adam([part.requires_grad_() for part in held.values()], 0.02)
    for _ in range(100):
        sae = features.Autoencoder(3, held["W_enc"], held["b_enc"], held["b_dec"], torch.zeros(()), 8)
        optimiser.zero_grad()
        (error := (sae.encode(x) @ held["W_dec"] + held["b_dec"] - x).square().mean()).backward()
        optimiser.step()
    save_file(held, path / "sae_weights.safetensors")
    (path / "cfg.json").write_text('{"k": 8, "hook_name": "blocks.3.hook_resid_post"}')
    return float(error.detach() / x.var(0).mean())


def test_the_page_stands_alone_and_shows_html_as_text(run, agent, chat_file, tmp_path):
    assert "no version" in run("inspect", "--out", tmp_path / "page", "--preset", "tiny", status=2)
    agent.learn(chat_file("My tag is <script>alert(1)</script>.", name="<b>.json"))
    agent.sleep()
    assert train_autoencoder(load(), tmp_path) < 0.5
    (trace,) = run("inspect", "--out", tmp_path / "page", "--sae", tmp_path, "--json")["traces"]
    assert trace["nights"][0]["gain"] == pytest.approx(trace["scores"]["new"] - trace["scores"]["old"])
    assert trace["reply"] == CUE + agent.notes().notes[0].text
    assert trace["sources"] == [agent.log().episodes[0].id]
    changes = [abs(feature["new"] - feature["old"]) for feature in trace["features"]]
    assert changes == sorted(changes, reverse=True)
    assert changes[0] > 0.1
    page = (tmp_path / "page/index.html").read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert not re.search(r"<script|<b>|\b(?:src|href)=", page)
    with pytest.raises(InputError, match="layer, from 3 to 3"):
        agent.inspect(tmp_path / "page", sae=tmp_path, sae_layer=0)


def test_only_the_inspected_version_is_merged(agent, chat_file, tmp_path):
    for said in ("My kite is red.", "Our goat likes figs."):
        agent.learn(chat_file(said))
        agent.sleep()
    found = agent.inspect(tmp_path / "page")
    assert [bool(agent.memory.versions.record(number).merged) for number in (1, 2)] == [False, True]
    assert (found["parent"], found["parent_merged"]) == (1, False)
    (trace,) = found["traces"]
    assert trace["reply"].endswith("figs.")
    assert [night["version"] for night in trace["nights"]] == [1, 2]
    model = agent.runtime.reader.with_lora(merging.merged(agent.runtime, 2).lora())
    exchange = runs.Exchange(model, agent.runtime.template, trace["question"], CUE, "Our goat likes figs.")
    assert trace["scores"]["new"] == pytest.approx(exchange.run(model).score)
