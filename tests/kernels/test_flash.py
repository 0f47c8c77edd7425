"""The flash back end, against stand-ins that have each release's parameters and return what it returns."""

import inspect
import sys
from dataclasses import replace
from types import ModuleType

import pytest
import torch

from hybridmem.errors import InputError
from hybridmem.kernels import check, flash, reference

# The parameters after q, k and v, from the source of flash-attn 2.8.3 (with its `hopper` and `cute` folders),
# of `hopper` at commit 01afd16, and of flash-attn-4 4.0.0b43.
OLD_HOPPER = (
    "softmax_scale causal qv q_descale k_descale v_descale window_size attention_chunk softcap num_splits pack_gqa "
    "deterministic sm_margin"
)
BLOCK = {
    "2": "dropout_p softmax_scale causal window_size softcap alibi_slopes deterministic return_attn_probs",
    "old 3": OLD_HOPPER,
    "3": f"{OLD_HOPPER} return_attn_probs",
    "cute in 2": "softmax_scale causal window_size learnable_sink softcap pack_gqa",
    "4": "qv gather_kv_indices softmax_scale causal window_size learnable_sink softcap num_splits pack_gqa "
    "deterministic score_mod score_mod_bwd mask_mod aux_tensors aux_scalars block_sparse_tensors "
    "block_sparse_tensors_bwd return_lse gather_bwd_recompute_p gather_bwd_token_chunk config scales",
}
HOMES = {"2": "flash_attn", "old 3": "flash_attn_interface", "3": "flash_attn_interface"}
HOMES |= {"cute in 2": "flash_attn.cute", "4": "flash_attn.cute"}


def stand_in(release):
    module = ModuleType(HOMES[release])
    module.calls = []

    def declared(names, body):
        def function(q, k, v, **options):
            signature.bind(**options)
            module.calls.append(options | {"rows": len(q)})
            found = attend(q, k, v, body(q, k, options))
            return found if release == "4" or any(options.get(flag) for flag in flags) else found[0]

        flags = [name for name in names.split() if name.startswith("return_")]
        parameters = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in names.split()]
        function.__signature__ = signature = inspect.Signature(parameters)
        return function

    def attend(q, k, v, visible):
        k, v = (part.repeat_interleave(q.shape[2] // k.shape[2], dim=2) for part in (k, v))
        scores = (torch.einsum("bihd,bjhd->bhij", q, k) * q.shape[-1] ** -0.5).masked_fill(~visible, -torch.inf)
        output, total = torch.einsum("bhij,bjhd->bihd", scores.softmax(-1), v), scores.logsumexp(-1)
        # Only version 4 passes a gradient through the log totals.
        return (output, total) if release == "4" else (output, total.detach(), None)

    def window(q, k, options):
        ahead = torch.arange(k.shape[1]) - (torch.arange(q.shape[1])[:, None] + k.shape[1] - q.shape[1])
        before, after = options["window_size"]
        return (ahead >= -before) & (ahead <= (0 if options["causal"] else after))

    module.flash_attn_func = declared(BLOCK[release], window)
    return module


@pytest.fixture
def find(monkeypatch):
    def with_installed(*releases, capability=9):
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (capability, 0))
        for name in (*HOMES.values(), "flash_attn_3.flash_attn_interface"):
            monkeypatch.setitem(sys.modules, name, None)
        for release in releases:
            monkeypatch.setitem(sys.modules, HOMES[release], stand_in(release))
        return flash.Library.find(torch.device("cuda"), torch.bfloat16)

    return with_installed


@pytest.mark.parametrize(
    ("installed", "capability", "version"),
    [
        (["2", "cute in 2"], 9, 2),
        (["2", "old 3"], 9, 2),
        (["2", "3", "4"], 9, 3),
        (["2", "4"], 9, 4),
        (["2", "3", "4"], 10, 4),
        (["2", "3", "4"], 12, 2),
    ],
)
def test_the_best_version_that_suits_the_gpu_is_chosen(find, installed, capability, version):
    assert find(*installed, capability=capability).version == version


def test_a_release_that_cannot_be_used_is_named(find):
    with pytest.raises(InputError, match=r"is installed\. flash_attn_interface is too old\. Install"):
        find("old 3")


@pytest.mark.parametrize("release", ["2", "3", "4"])
def test_each_version_matches_the_reference_and_is_asked_to_be_deterministic(find, release):
    library = find(release)
    using = replace(reference.Ops(), window_attention=library.window_attention)
    assert max(check.errors(using, torch.device("cpu"), torch.float32, 16).values()) < 1e-5
    assert {call.get("deterministic") for call in library.module.calls if "window_size" in call} == {True}
