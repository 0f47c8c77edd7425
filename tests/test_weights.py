import hashlib

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hybridmem import weights
from hybridmem.config import FastConfig
from hybridmem.kernels.reference import Ops
from hybridmem.model import deltas, rule, whitening
from hybridmem.weights import Adapter, LowRank
from stand_in import META, StandIn
from support import close, load, tokens, whole

seeds, sizes = st.integers(0, 2**16), st.integers(1, 12)


def random(rows, columns, rank, seed):
    generator = torch.Generator().manual_seed(seed)
    return LowRank(torch.randn(rank, columns, generator=generator), torch.randn(rows, rank, generator=generator))


def test_merging_adds_no_cross_terms_and_truncation_reports_its_error():
    one, other = (LowRank(row[None], row[:, None]) for row in torch.eye(2))
    merged = weights.add([{"m": one}, {"m": other}])["m"]
    assert torch.equal(merged.dense(), torch.eye(2))
    whole, error = weights.truncate(merged, 2)
    close(whole.dense(), torch.eye(2))
    assert error == 0
    assert weights.truncate(merged, 1)[1] == pytest.approx(0.5**0.5)


@given(sizes, sizes, sizes, sizes, seeds)
def test_a_sum_of_factors_is_the_sum_of_the_matrices(rows, columns, rank, other_rank, seed):
    one, other = random(rows, columns, rank, seed), random(rows, columns, other_rank, seed + 1)
    close(weights.add([{"m": one}, weights.scale({"m": other}, -0.5)])["m"].dense(), one.dense() - 0.5 * other.dense())


@given(sizes, sizes, sizes, sizes, seeds, st.booleans())
def test_truncation_is_optimal_in_its_metric_and_its_error_is_true(rows, columns, rank, keep, seed, weighted):
    term = random(rows, columns, rank, seed)
    root = torch.diag(torch.arange(1.0, columns + 1)) if weighted else torch.eye(columns)
    cut, error = weights.truncate(term, keep, term.a @ root if weighted else None)
    singular = torch.linalg.svdvals(term.dense() @ root)
    assert cut.rank <= keep
    assert error == pytest.approx(float(singular[keep:].norm() / singular.norm()), abs=1e-3)
    assert error == pytest.approx(float(((cut.dense() - term.dense()) @ root).norm() / singular.norm()), abs=1e-3)


@given(sizes, sizes, sizes, seeds)
def test_the_norm_is_that_of_the_dense_matrices_also_where_terms_cancel(rows, columns, rank, seed):
    delta = {"x": random(rows, columns, rank, seed), "y": random(columns, rows, 2, seed + 1)}
    wanted = float(torch.cat([term.dense().flatten() for term in delta.values()]).norm())
    assert weights.norm(delta) == pytest.approx(wanted, rel=1e-3, abs=1e-3)
    assert 0 <= weights.norm(weights.add([delta, weights.scale(delta, -1)])) < 0.05


@given(sizes, sizes, sizes, seeds, st.sampled_from([1e-9, 1.0, 1e9]))
def test_halving_keeps_the_matrix_however_unlike_its_factors_are(rows, columns, rank, seed, size):
    term = random(rows, columns, rank, seed)
    unused = random(rows, columns, 1, seed)._replace(b=torch.zeros(rows, 1))
    halved = weights.halve(weights.add([{"m": LowRank(term.a * size, term.b / size)}, {"m": unused}])["m"])
    assert halved.a.dtype == halved.b.dtype == torch.float16
    error = (halved.b.float() @ halved.a.float() - term.dense()).abs()
    assert (error <= 2e-3 * (term.b.abs() @ term.a.abs()) + 1e-6).all()


def test_a_zero_matrix_truncates_to_zero():
    cut, error = weights.truncate(weights.factor(torch.zeros(3, 5)), 2)
    assert error == 0
    assert torch.equal(cut.dense(), torch.zeros(3, 5))


@given(sizes, seeds)
def test_an_adapter_survives_its_tensors_and_its_digest_sees_any_change(rank, seed):
    adapter = Adapter({"x.y": random(3, 4, rank, seed)}, {"x.y": random(3, 4, 2, seed + 1), "z": random(2, 2, 1, seed)})
    tensors = adapter.tensors()
    digest = weights.digest(tensors)
    assert weights.digest(Adapter.from_tensors(dict(reversed(tensors.items()))).tensors()) == digest
    for name in tensors:
        assert weights.digest(tensors | {name: tensors[name] + 1e-3}) != digest


def test_whitening_inverts_the_damped_covariance():
    keys = torch.randn(20_000, 24) + torch.randn(20_000, 2) @ torch.randn(2, 24)
    statistics = whitening.estimate(keys, keys[:9], rank=24, damping=0.1)
    covariance = keys.T @ keys / len(keys)
    covariance += 0.1 * covariance.diag().mean() * torch.eye(24)
    root = statistics.colour(torch.eye(24))
    close(root @ root.T, covariance, 0.05)
    whitened = rule.plain(FastConfig(), statistics).condition(Ops(), 0.1 * root @ root.T, None, None, None)
    close(whitened, 0.1 * torch.eye(24), 1e-3)


def test_a_compressed_delta_is_blind_to_the_first_token_of_a_chat():
    from hybridmem.model.calibration import _forward

    model = load()
    (name,) = model.fast_names
    key = _forward(model, torch.tensor([[256]]))[1][name][0, 0]
    raw = random(32, 64, 30, 0).dense()
    statistics = model.statistics[name]
    a, b = deltas.compress(raw, statistics, 16).term()
    assert (b @ deltas.from_whitened(a, statistics) @ key).norm() < 1e-4 * (raw @ key).norm()


def test_a_digest_is_of_the_values_in_fp32_but_never_holds_them_all():
    content = torch.randint(256, (3, 1 << 20), dtype=torch.uint8)
    wanted = hashlib.sha256(b"x[3, 1048576]" + content.float().numpy().tobytes()).hexdigest()
    assert weights.digest({"x": content}) == wanted
    with StandIn() as device:
        weights.digest({"x": content.to(META)})
    assert (costs := device.costs()).to_host_bytes / costs.syncs <= 1 << 20


def test_fast_weights_are_compressed_as_well_as_by_a_whole_decomposition_with_none_of_that_size(monkeypatch):
    model = load()
    ((name, fast),) = whole(model, tokens(200))[2].fast.items()
    statistics = model.statistics[name]
    left, singular, right = torch.linalg.svd(deltas.to_whitened(fast.delta[0], statistics), full_matrices=False)
    sizes = []
    for function in ("qr", "eigh", "svd"):
        own = getattr(torch.linalg, function)
        monkeypatch.setattr(torch.linalg, function, lambda x, own=own: sizes.append(min(x.shape)) or own(x))
    found = deltas.compress(fast.delta[0], statistics, 3).term()
    assert max(sizes) < min(fast.delta[0].shape) / 2
    close(found.dense(), left[:, :3] * singular[:3] @ right[:3], 0.05)
