"""The meta-gradient, on the tiny model: window 16, chunk 4."""

from dataclasses import replace

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hybridmem.config import override
from hybridmem.kernels import reference
from hybridmem.model import initialisation
from hybridmem.model.calibration import with_statistics
from hybridmem.model.read import read
from hybridmem.model.state import start
from hybridmem.model.whitening import KeyStatistics
from hybridmem.sleep import promotion
from hybridmem.train.meta import backends, objective, parameters
from support import close, load, slow, tokens


def using(model, **settings):
    return replace(model, config=override(model.config, {f"train.{key}": value for key, value in settings.items()}))


@pytest.fixture(scope="module")
def model():
    """In fp64, and with a step that is clipped on some chunks and not on others."""
    narrow = load(fast__clip=9.0, train__rank=2)
    wide = replace(narrow, weights={name: weight.double() for name, weight in narrow.weights.items()})
    statistics = {name: KeyStatistics(*(part.double() for part in found)) for name, found in narrow.statistics.items()}
    return with_statistics(wide, statistics)


def somewhere(model):
    """Parameters away from their start, where several gradients are 0."""
    torch.manual_seed(1)
    found = {name: tensor.to(model.dtype) for name, tensor in parameters.untrained(model).items()}
    return {
        name: (tensor + 0.02 * torch.randn_like(tensor)).requires_grad_(name != "rarity")
        for name, tensor in found.items()
    }


def sessions(model, *lengths):
    return [objective.open_session(model, tokens(length + 1, seed)[0].tolist()) for seed, length in enumerate(lengths)]


def gradients(model, tensors, episode):
    trained = {name: tensor for name, tensor in tensors.items() if tensor.requires_grad}
    found = torch.autograd.grad(objective.losses(model, tensors, [episode]).sum(), list(trained.values()))
    return dict(zip(trained, found, strict=True))


def test_the_objective_is_the_loss_that_serving_gives(model):
    tensors, (session,) = somewhere(model), sessions(model, 28)
    served = initialisation.apply(model, {name: tensor.detach() for name, tensor in tensors.items()})
    wanted = read(served, start(served), session.ids[:, :-1], want="loss")[0].loss[0].view(-1, 4).sum(1)
    close(objective.losses(model, tensors, [[session]])[0].detach(), wanted, 1e-9)


def test_an_untrained_initialisation_changes_nothing():
    model, ids = load(), tokens(30)
    found, wanted = (
        read(one, start(one), ids, want="logits")[0].logits[0]
        for one in (initialisation.apply(model, parameters.untrained(model)), model)
    )
    close(found, wanted)


@pytest.mark.parametrize("rank", [2, slow(0)])
def test_the_meta_gradient_matches_finite_differences_and_first_order_does_not(model, rank, monkeypatch):
    # The real promotion holds a delta's keys constant, which finite differences cannot.
    monkeypatch.setattr(promotion, "promote_session", lambda model, name, delta: 0.75 * delta)
    model = using(model, rank=rank)
    tensors, episode = somewhere(model), sessions(model, 28, 12)
    exact, rough = (gradients(using(model, order=order), tensors, episode) for order in (2, 1))
    for name, gradient in exact.items():
        direction = torch.randn_like(gradient)
        with torch.no_grad():
            above, below = (
                objective.losses(model, tensors | {name: tensors[name] + sign * 1e-6 * direction}, [episode]).sum()
                for sign in (1, -1)
            )
        slope = float(above - below) / 2e-6
        assert float((gradient * direction).sum()) == pytest.approx(slope, rel=1e-5, abs=1e-6), name
        assert (rough[name] - gradient).norm() > 1e-3 * gradient.norm(), name


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("level", [1, 2])
def test_rematerialisation_leaves_the_gradient_as_it_is(model, order, level):
    tensors, episode = somewhere(model), sessions(model, 28, 12)
    wanted = gradients(using(model, order=order, rematerialise=0), tensors, episode)
    for name, found in gradients(using(model, order=order, rematerialise=level), tensors, episode).items():
        close(found, wanted[name], 1e-9)


def test_first_order_is_exact_where_the_weights_do_not_move(model):
    still = replace(model, config=override(model.config, {"fast.rate": 0}))
    tensors, episode = somewhere(still), sessions(still, 24)
    exact, rough = (gradients(using(still, order=order), tensors, episode) for order in (2, 1))
    for name in (name for name in exact if "lora" in name):
        close(rough[name], exact[name], 1e-9)


def test_truncation_keeps_the_loss_and_cuts_the_gradient_at_every_third_chunk(model):
    tensors, episode = somewhere(model), sessions(model, 28)
    rate = tensors[f"{model.fast_names[0]}.rate"]

    def losses_and_slopes(truncation):
        (losses,) = objective.losses(using(model, truncation=truncation, rematerialise=0), tensors, [episode])
        slopes = [torch.autograd.grad(loss, rate, retain_graph=True, materialize_grads=True)[0] for loss in losses]
        return losses.tolist(), torch.stack(slopes)

    exact_losses, exact = losses_and_slopes(0)
    cut_losses, cut = losses_and_slopes(3)
    assert cut_losses == exact_losses
    close(cut[:3], exact[:3], 1e-9)
    # The rate reaches a chunk only through the steps before it.
    assert (exact == 0).nonzero().flatten().tolist() == [0]
    assert (cut == 0).nonzero().flatten().tolist() == [0, 3, 6]


def test_a_second_session_gains_from_the_first_only_through_promotion(model):
    tensors, (first,) = somewhere(model), sessions(model, 24)
    alone = objective.losses(model, tensors, [[first]])[0]
    assert objective.losses(model, tensors, [[first, first]])[0, 6:].sum() < alone.sum()
    unpromoted = replace(model, config=override(model.config, {"sleep.promote": 0}))
    close(objective.losses(unpromoted, tensors, [[first, first]])[0, 6:].detach(), alone.detach(), 1e-9)


def test_a_session_boundary_goes_through_sleep_s_own_promotion_and_so_does_the_gradient(model, monkeypatch):
    tensors, (first,) = somewhere(model), sessions(model, 24)
    rate = tensors[f"{model.fast_names[0]}.rate"]

    def next_chunk():
        loss = objective.losses(model, tensors, [[first, first]])[0, 6]
        return float(loss.detach()), float(torch.autograd.grad(loss, rate)[0])

    unpromoted = float(objective.losses(model, tensors, [[first]])[0, 0].detach())
    loss, slope = next_chunk()
    assert slope < 0
    promote = promotion.promote
    monkeypatch.setattr(promotion, "promote", lambda *arguments: -promote(*arguments))
    assert loss < unpromoted < next_chunk()[0]


def test_a_delta_that_overflows_at_a_boundary_gives_a_loss_that_is_not_finite(model):
    tensors = somewhere(model) | {f"{model.fast_names[0]}.rate": torch.tensor(700.0, dtype=model.dtype)}
    with torch.no_grad():
        assert objective.losses(model, tensors, [sessions(model, 4, 4)]).sum().isnan()


def mean_gradient(model, tensors, rows):
    """The mean loss of rows of sessions of token ids, and its whole gradient."""
    leaves = [tensor for tensor in tensors.values() if tensor.requires_grad]
    loss = objective.mean_loss(model, tensors, objective.open_batch(model, rows))
    parts = torch.autograd.grad(loss, leaves, materialize_grads=True)
    return loss.detach(), torch.cat([part.flatten() for part in parts])


@settings(max_examples=3)
@given(st.lists(st.lists(st.integers(1, 6), min_size=1, max_size=2), min_size=2, max_size=3), st.booleans())
@example([[2], [5, 2], [3, 5]], True)
@example([[6], [5, 1]], False)
def test_a_batch_gives_the_gradient_of_its_rows_one_by_one(model, chunks, inner):
    """Rows end and sleep at different chunks."""
    model = using(model, rematerialise=2, inner=inner)
    tensors = somewhere(model)
    seeds = iter(range(9))
    rows = [[tokens(4 * count + 1, next(seeds))[0].tolist() for count in row] for row in chunks]
    alone = [mean_gradient(using(model, rematerialise=0), tensors, [row]) for row in rows]
    for together, parts in zip(mean_gradient(model, tensors, rows), zip(*alone, strict=True), strict=True):
        close(together, torch.stack(parts).mean(0), 1e-9)


def test_training_keeps_the_triton_kernels_and_their_gradient_is_that_of_sdpa():
    rows = [[tokens(25, 0)[0].tolist()], [tokens(9, 1)[0].tolist(), tokens(9, 2)[0].tolist()]]
    fused = load(backend="triton", chunk=8, train__rank=2)
    assert backends.for_training(fused).ops == fused.ops
    plain = backends.for_training(load(chunk=8, train__rank=2))
    tensors = somewhere(plain)
    close(mean_gradient(fused, tensors, rows)[1], mean_gradient(plain, tensors, rows)[1], 1e-4)


def test_the_head_s_error_keeps_the_long_tail_of_a_real_vocabulary():
    """Each unlikely token is too small to change a running sum that holds the likely one."""
    head = torch.full((49_152, 1), -17.0)
    head[0] = 0.0
    operands = torch.ones(1, 1), head
    narrow, _ = reference.head_loss(*operands, torch.tensor([0]), True)
    wide, _ = reference.head_loss(*(part.double() for part in operands), torch.tensor([0]), True)
    assert float(narrow) == pytest.approx(float(wide), abs=5e-6)
