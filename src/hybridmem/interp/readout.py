"""Every method on one question, each beside its controls: the old version, and a question about something else."""

from dataclasses import asdict
from importlib import resources
from typing import Any

import torch
from jinja2 import Environment, StrictUndefined
from torch import Tensor

from hybridmem.interp import lenses, patching
from hybridmem.interp.features import Autoencoder
from hybridmem.interp.runs import Exchange
from hybridmem.model.llama import Model

CONTROL = "What did I say about the weather on Neptune?"
_SITES = 8


@torch.no_grad()
def explain(
    old: Model, new: Model, asked: Exchange, control: Exchange, jacobian: lenses.Jacobian, sae: Autoencoder | None
) -> dict[str, Any]:
    """Find where `new` holds an answer that `old` lacks. `control` forces the same reply after another question."""
    runs = {"new": asked.run(new), "old": asked.run(old), "control": control.run(new)}
    # The token that gained most is the one that the fact is about.
    key = int((runs["new"].log_probs - runs["old"].log_probs).argmax())
    token = int(asked.targets[key])

    def residuals(layer: int) -> dict[str, Tensor]:
        firsts = {"new": asked.first, "old": asked.first, "control": control.first}
        return {name: run.activations[layer, "residual"][firsts[name] + key] for name, run in runs.items()}

    losses = patching.by_layer(asked, new, runs["new"], runs["old"])
    control_losses = patching.by_layer(control, new, runs["control"], control.run(old))
    layers = []
    for layer in new.suffix:
        by_logit = {}
        by_jacobian = {}
        for name, residual in residuals(layer).items():
            by_logit[name] = lenses.rank(lenses.logit(new, residual), token)
            by_jacobian[name] = lenses.rank(jacobian(old if name == "old" else new, layer, residual), token)
        patched = {"layer": layer, "loss": losses[layer], "control_loss": control_losses[layer]}
        layers.append(patched | {"logit": by_logit, "jacobian": by_jacobian})

    ranked = patching.affected(asked, new, runs["old"])
    sites = []
    for (layer, module, position), effect in ranked[:_SITES]:
        sites.append({"layer": layer, "module": module, "at": asked.pieces[position], "effect": effect})
    steps = patching.remove(asked, new, runs["new"], runs["old"], [cell for cell, _ in ranked])
    findings = {
        "given": runs["new"].given,
        "key_token": asked.pieces[asked.first + 1 + key],
        "scores": {name: run.score for name, run in runs.items()},
        "sites": sites,
        "patching": list(map(asdict, steps)),
        "layers": layers,
    }
    if sae:
        findings["features"] = sae.most_changed(residuals(sae.layer))
    return findings


def page(findings: dict[str, Any]) -> str:
    """Render one HTML page that loads nothing else."""
    source = (resources.files("hybridmem.interp") / "page.html").read_text("utf-8")
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return environment.from_string(source).render(findings)
