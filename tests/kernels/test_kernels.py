import re
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
import torch

from hybridmem.errors import HybridmemError, InputError
from hybridmem.eval.bench import kernels as bench
from hybridmem.kernels import attention, cases, check, cpu, launching, ops, reference, tiles, tilings
from support import BACKENDS, DEVICE, close, slow

FAST = ["sdpa", "triton"]
DTYPES = [torch.float32, torch.bfloat16 if DEVICE == "cuda" else torch.float16]


def backend(name, dtype=torch.float32):
    return ops.select(name, torch.device(DEVICE), dtype)


def operands(batch, heads, kv_heads, queries, keys, dim, sinks):
    shapes = [
        (heads, queries),
        (kv_heads, keys),
        (kv_heads, keys),
        (heads, queries),
        (kv_heads, sinks),
        (kv_heads, sinks),
    ]
    return [torch.randn(batch, *shape, dim, device=DEVICE, requires_grad=True) for shape in shapes[: 6 if sinks else 3]]


def attend(name, tensors, starts, window, constant=0):
    sinks = reference.Sinks(*tensors[3:]) if tensors[3:] else None
    return backend(name).window_attention(*tensors[:3], torch.tensor(starts, device=DEVICE), window, sinks, constant)


# Heads, key heads, queries, keys, head size, sinks, window and starts.
SHAPES = [
    (2, 2, 1, 1, 16, 0, 16, [0]),
    (3, 1, 33, 33, 24, 4, 16, [0]),
    (2, 1, 5, 20, 40, 4, 16, [2, 14, 2**33]),
    (1, 1, 70, 400, 80, 4, 390, [330]),
]
COSTLY_SHAPES = [
    (4, 2, 5, 20, 64, 4, 16, [2, 14, 2**33]),
    (2, 1, 131, 300, 128, 3, 170, [169, 7]),
    (2, 1, 260, 260, 16, 16, 1, [0]),
    (6, 2, 1, 400, 80, 4, 390, [3, 391, 2**33]),
    (2, 1, 257, 900, 64, 4, 515, [643, 200]),
    (1, 1, 600, 600, 128, 0, 10_000, [0]),
]


@pytest.mark.parametrize(
    ("name", "heads", "kv_heads", "queries", "keys", "dim", "sinks", "window", "starts"),
    [
        *((name, *shape) for name in FAST for shape in SHAPES),
        *(("sdpa", *shape) for shape in COSTLY_SHAPES),
        *(slow("triton", *shape) for shape in COSTLY_SHAPES),
    ],
)
def test_attention_and_each_gradient_match_the_reference(
    name, heads, kv_heads, queries, keys, dim, sinks, window, starts
):
    tensors = operands(len(starts), heads, kv_heads, queries, keys, dim, sinks)
    found, wanted = (attend(using, tensors, starts, window) for using in (name, "reference"))
    close(found.detach(), wanted.detach())
    with torch.no_grad():
        close(attend(name, tensors, starts, window), wanted)
    upstream = torch.randn_like(wanted)
    for ours, theirs in zip(
        *(torch.autograd.grad(output, tensors, upstream) for output in (found, wanted)), strict=True
    ):
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.mark.on_gpu
@pytest.mark.slow
@pytest.mark.parametrize("dim", [64, 128])
@pytest.mark.parametrize("shape", SHAPES + COSTLY_SHAPES)
def test_attention_in_16_bits_matches_the_reference_at_the_head_sizes_of_the_hopper_kernel(shape, dim):
    heads, kv_heads, queries, keys, _, sinks, window, starts = shape
    tensors = [
        tensor.detach().to(DTYPES[1]) for tensor in operands(len(starts), heads, kv_heads, queries, keys, dim, sinks)
    ]
    found = attend("triton", tensors, starts, window)
    close(found.float(), attend("reference", [tensor.float() for tensor in tensors], starts, window), 1e-2)


@pytest.mark.parametrize("name", BACKENDS)
def test_constant_keys_get_no_gradient_and_change_no_other(name):
    tensors, upstream = operands(1, 2, 1, 37, 200, 16, 4), torch.randn(1, 2, 37, 16, device=DEVICE)
    found = torch.autograd.grad(attend(name, tensors, [500], 150, constant=163), tensors, upstream)
    wanted = torch.autograd.grad(attend("reference", tensors, [500], 150), tensors, upstream)
    for cached in wanted[1:3]:
        assert cached[:, :, :163].any()
        cached[:, :, :163] = 0
    for ours, theirs in zip(found, wanted, strict=True):
        close(ours, theirs)


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize(("dim", "slots"), [(24, 140), slow(128, 390), slow(80, 4200)])
@pytest.mark.parametrize("rotated", [True, False])
@torch.no_grad()
def test_each_row_writes_one_slot_of_its_own_ring_and_attends_to_what_is_filled(name, dim, slots, rotated):
    places = [(0, 1), (15, 16), (slots - 1, slots), (7, slots)]
    buffers = [torch.randn(2, 2, 2, filled + 3, dim, device=DEVICE) for _, filled in places]
    # As in the model, the three are slices of one product.
    query, key, value = torch.randn(4, 1, 10, dim, device=DEVICE).transpose(1, 2).split([6, 2, 2], dim=1)
    rotation = tuple(torch.randn(2, 4, 1, 1, dim, device=DEVICE)) if rotated else None
    wanted = [buffer.clone() for buffer in buffers]
    found = backend(name).decode_attention(query, key, value, rings(buffers, places), 1, rotation)
    if rotated:
        query, key = reference.rotate(query, *rotation), reference.rotate(key, *rotation)
    for row, (slot, filled) in enumerate(places):
        wanted[row][1, :, :, slot] = torch.stack([key, value])[:, row, :, 0]
        close(buffers[row], wanted[row])
        seen = wanted[row][1, :, :, :filled].repeat_interleave(3, dim=1)
        close(found[row], torch.nn.functional.scaled_dot_product_attention(query[row], *seen))


def rings(buffers, places):
    entries = [reference.ring_entry(buffer, *place) for buffer, place in zip(buffers, places, strict=True)]
    return reference.Rings(buffers, places, torch.tensor(entries, device=DEVICE))


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize("inputs", [21, 264])
@torch.no_grad()
def test_each_row_is_multiplied_by_its_own_terms_alone(name, inputs):
    def random(*sizes):
        return torch.randn(sizes, device=DEVICE)

    factors = [(random(rank, inputs), random(133, rank)) for rank in (3, 16, 130)]
    dense = random(133, inputs)
    low = [reference.Term.of(a, b) for a, b in factors]
    terms = [[], [low[0]], [low[1], reference.Term(None, dense)], [low[2], low[0]]]
    full = [b @ a for a, b in factors]
    sums = torch.stack([0 * dense, full[0], full[1] + dense, full[2] + full[0]])
    table = torch.tensor([reference.term_entries(own) for own in terms], device=DEVICE)
    x = random(4, 1, inputs)
    close(backend(name).row_terms(x, reference.RowTerms(terms, table, 133)), x @ sums.mT)


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize(("tokens", "vocabulary"), [(1, 2), (7, 258), slow(600, 3001)])
def test_the_head_loss_and_its_gradient_match_autograd(name, tokens, vocabulary):
    if name == "triton" and DEVICE == "cpu":
        tokens = min(tokens, 40)
    hidden, head = 3 * torch.randn(tokens, 24, device=DEVICE), torch.randn(vocabulary, 24, device=DEVICE)
    targets = (hidden @ head.T).argmin(-1)
    targets[1::3] = reference.NO_TARGET
    loss, error = backend(name).head_loss(hidden, head, targets, True)
    close(backend(name).head_loss(hidden, head, targets, False)[0], loss)
    wanted = torch.nn.functional.cross_entropy(hidden.requires_grad_() @ head.T, targets, reduction="none")
    close(loss, wanted.detach())
    close(error, torch.autograd.grad(wanted.sum(), hidden)[0])


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize("length", [slow(15), 16, 17, slow(31), 33])
@pytest.mark.parametrize("decode", [False, True])
def test_a_window_of_16_sees_exactly_16_tokens(name, length, decode):
    """Equal scores over one-hot values make each output a picture of what that position sees."""
    queries = 1 if decode else length
    query, key = torch.zeros(1, 1, queries, 64, device=DEVICE), torch.zeros(1, 1, length, 64, device=DEVICE)
    value = torch.eye(length, 64, device=DEVICE)[None, None]
    tensors = [query, key, value, query, key[:, :, :2], value[:, :, :2]]
    output = attend(name, tensors, [length - queries], 16)[0, 0].cpu()
    for position, row in zip(range(length - queries, length), output, strict=True):
        seen = sorted({*range(max(0, position - 15), position + 1), *range(min(2, position + 1))})
        assert row.nonzero().flatten().tolist() == seen
        close(row[seen], torch.full([len(seen)], 1 / len(seen)))


@pytest.mark.parametrize("shape", [(1, 1, 40), (3, 5, 40), (2, 40), (1, 70, 40)])
@pytest.mark.parametrize("outputs", [3, 129, 256])
def test_the_linear_layer_for_few_rows(shape, outputs):
    x, weight = torch.randn(shape), torch.randn(outputs, 40)
    close(backend("sdpa").linear(x, weight), x @ weight.T)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this build of torch has no oneDNN")
@pytest.mark.parametrize("by_columns", [False, True])
def test_onednn_s_product_has_the_same_gradients_to_the_second_order(monkeypatch, by_columns):
    monkeypatch.setattr(cpu, "_ONEDNN", True)
    x, weight = torch.randn(3, 37, 131, requires_grad=True), torch.randn(259, 131)
    weight = (weight.T.contiguous().T if by_columns else weight).requires_grad_()

    def orders(product):
        first = torch.autograd.grad(product.square().sum(), (x, weight), create_graph=True)
        return product, *first, *torch.autograd.grad(sum(part.square().sum() for part in first), (x, weight))

    assert "Product" in cpu.linear(x, weight).grad_fn.name()
    for found, wanted in zip(orders(cpu.linear(x, weight)), orders(x @ weight.T), strict=True):
        close(found.detach(), wanted.detach())


@pytest.mark.parametrize("name", BACKENDS)
def test_the_update_follows_the_formula_and_leaves_a_skipped_row_alone(name):
    gradient, fast, velocity = torch.randn(3, 2, 300, 257, device=DEVICE)
    base = torch.randn(300, 257, device=DEVICE)
    gradient[1] = torch.inf
    step = torch.tensor([0.3, -1.0], device=DEVICE)
    new_fast, new_velocity, merged = backend(name).fast_update(
        gradient, fast, velocity, base, step, *step.new_tensor([0.9, 0.1])
    )
    close(new_velocity[0], 0.9 * velocity[0] - 0.3 * gradient[0])
    close(new_fast[0], 0.9 * fast[0] + new_velocity[0])
    assert torch.equal(new_fast[1], fast[1])
    assert torch.equal(new_velocity[1], velocity[1])
    close(merged, base + new_fast)


@pytest.mark.on_gpu
@pytest.mark.parametrize("name", ["sdpa", slow("triton")])
@pytest.mark.parametrize(
    ("dtype", "dim"), [slow(DTYPES[0], 16), slow(DTYPES[1], 64), (DTYPES[1], 80), slow(DTYPES[1], 128)]
)
def test_every_kernel_and_gradient_passes_the_self_check(name, dtype, dim):
    errors = check.errors(backend(name, dtype), torch.device(DEVICE), dtype, dim, ("serving", "training"))
    assert {"attention forward", "attention second order", "attention decode", "dithered merge"} < set(errors)
    assert all(error <= check.tolerance(dtype) for error in errors.values()), errors


def test_the_self_check_has_a_case_for_every_kernel():
    shape = cases.Shape(2, 1, 16, 16, 16, 16, window=4, chunk=2, block=2, rank=2)
    groups = cases.attention, cases.decoding, cases.blocks, cases.inner_step
    covered = {case.kernel for group in groups for case in group(shape, lambda *sizes: torch.randn(sizes))}
    assert covered == set(vars(reference.Ops())) - {"name", "linear"}


@pytest.mark.parametrize(
    "tiling", [one if one == (128, 32, 8, 2) else slow(one) for one in sorted(set(tilings.HOPPER.values()))]
)
def test_the_result_does_not_depend_on_the_tiles(tiling, monkeypatch):
    """The interpreter has tiles of its own, which would leave a GPU's edges untested."""
    monkeypatch.setattr(tilings, "choose", lambda *_: tiling)
    shape = cases.Shape(1, 1, 16, 0, 0, 0, window=250, chunk=150, block=150, sinks=2, starts=(240,))
    errors = check.compare(backend("triton"), partial(cases.attention, shape), torch.device(DEVICE), torch.float32)
    assert len(errors) == 4
    assert max(errors.values()) < 1e-4, errors


def wider(query, key, value, start, window, *rest):
    return reference.window_attention(query, key, value, start, window + 1, *rest)


def first_order_only(gate, up):
    """Its gradient is right, and is a constant to autograd, as an opaque backward pass's is."""
    slope = torch.func.grad(lambda x: torch.nn.functional.silu(x).sum())(gate.detach())
    return (torch.nn.functional.silu(gate.detach()) + slope * (gate - gate.detach())) * up


def unrotated(query, key, value, rings, layer, rotation):
    return reference.decode_attention(query, key, value, rings, layer, None)


def without_column_scales(x, weight):
    return reference.fp8_product(x, weight._replace(column_scales=None))


@pytest.mark.parametrize(
    ("broken", "use", "named"),
    [
        ({"window_attention": wider}, {}, "attention forward; attention backward"),
        ({"merge": lambda base, delta: (base + delta).to(base.dtype)}, {}, "dithered merge"),
        ({"decode_attention": unrotated}, {}, "attention decode"),
        ({"swiglu": first_order_only}, {"training": True}, "SwiGLU second order"),
        ({"fp8_product": without_column_scales}, {"fp8": True}, "FP8 product backward"),
    ],
)
def test_a_mismatch_names_the_kernel_and_the_other_back_ends(broken, use, named):
    with pytest.raises(HybridmemError, match=f"reference in {named}. Use --backend sdpa or flash or reference"):
        ops.verify(reference.Ops("triton", **broken), torch.device(DEVICE), torch.float32, 16, **use)


def test_a_kernel_that_crashes_names_the_other_back_ends():
    with pytest.raises(HybridmemError, match=r"fails on .*division by zero. Use --backend sdpa"):
        ops.verify(reference.Ops("triton", swiglu=lambda *_: 1 / 0), torch.device(DEVICE), torch.float32, 16)


def test_each_attention_launch_is_on_the_device_of_its_arguments(monkeypatch):
    current, launches = [], []

    @contextmanager
    def device_of(tensor):
        current.append(tensor.device)
        yield
        current.pop()

    tensors, kernel = operands(1, 1, 1, 1, 4, 16, 0), type(attention.forward_kernel)
    monkeypatch.setattr(torch.cuda, "device_of", device_of)
    monkeypatch.setattr(kernel, "run", lambda *_, **__: launches.append(list(current)))
    attend("triton", tensors, [3], 4).sum().backward()
    with torch.no_grad():
        backend("triton").decode_attention(*[tensors[0]] * 3, rings([tensors[1]], [(0, 1)]), 0, None)
    assert launches == [[tensors[0].device]] * 5


def test_attention_reads_a_run_of_a_longer_buffer_where_it_lies():
    query, key, value = (tensor.detach() for tensor in operands(2, 4, 2, 5, 50, 16, 0))
    tensors = [query, key[:, :, 7:30], value[:, :, 7:30]]
    seen = []
    with launching.intercepted(seen.append):
        attend("triton", tensors, [40, 3], 16)
    assert tensors[1].data_ptr() in [tensor.data_ptr() for tensor in seen[0].tensors()]
    close(attend("triton", tensors, [40, 3], 16), attend("reference", tensors, [40, 3], 16))


@pytest.mark.parametrize(("queries", "keys", "window"), [(5, 20, 16), (9, 9, 4), (3, 7, 100)])
def test_a_launch_counts_the_flops_of_the_scores_that_are_seen(queries, keys, window):
    tensors = operands(1, 4, 2, queries, keys, 16, 0)
    with launching.counted() as costs:
        attend("triton", tensors, [keys], window)
    pairs = reference.window_mask(torch.tensor([keys]), queries, keys, window).sum()
    assert costs.flops == 2 * 2 * 4 * 16 * pairs
    # The output is as large as the queries. Then come the log-sum-exps and the one start.
    assert costs.bytes == sum(tensor.nbytes for tensor in (*tensors, tensors[0])) + 4 * 4 * queries + 8


def test_defaults_and_unknown_names():
    assert backend("auto").name == ("triton" if DEVICE == "cuda" else "sdpa")
    with pytest.raises(InputError, match="no back end 'cudnn'"):
        backend("cudnn")
    with pytest.raises(InputError, match="needs a GPU and 16-bit"):
        backend("flash")


def test_a_head_is_split_where_that_is_narrower_than_padding():
    found = [tiles.split(dim) for dim in (8, 16, 24, 40, 64, 80, 96, 112, 128)]
    assert found == [(16, 0), (16, 0), (32, 0), (32, 16), (64, 0), (64, 16), (64, 32), (128, 0), (128, 0)]


MATRIX = {"forward", "query_gradient", "key_value_gradient"}
MATRIX |= {"tangent", "second_query", "second_key_value", "second_own_key_value"}


def test_heads_of_80_build_for_hopper_as_64_and_16():
    builds = bench.compile_only("ttt-e2e-3b")["kernels"]
    assert {build["name"] for build in builds} == MATRIX
    assert {(build["settings"]["width"], build["settings"]["tail"]) for build in builds} == {(64, 16)}
    check_builds(builds)


@pytest.mark.slow
def test_every_kernel_builds_for_hopper():
    builds = bench.compile_only()["kernels"]
    sources = "".join(path.read_text() for path in Path(ops.__file__).parent.glob("*.py"))
    assert {build["name"] for build in builds} >= set(re.findall(r"def (\w+)_kernel\(", sources))
    assert {build["shape"] for build in builds if build["name"] == "hopper_forward"} == {"smollm2-135m", "llama-3.1-8b"}
    check_builds(builds)


def check_builds(builds):
    for build in builds:
        assert build["spill_bytes"] == 0, build
        assert build["shared_bytes"] <= 232_448, build
        if build["name"] in {*MATRIX, "hopper_forward"}:
            assert (build["wgmma"], build["tma"], build["wgmma_serialised"]) == (True, True, False), build
