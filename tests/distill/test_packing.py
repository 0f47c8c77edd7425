import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hybridmem.config import from_preset
from hybridmem.distill import rehearsal
from hybridmem.distill.examples import Example, Examples
from hybridmem.host.progress import silent
from hybridmem.kernels import cpu
from hybridmem.model import llama, loading, packing
from hybridmem.model.calibration import calibrate
from hybridmem.sleep import audit
from hybridmem.weights import Adapter, digest
from support import close, load, whole


@pytest.fixture(scope="module")
def model():
    return load()


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=24), min_size=1, max_size=5))
def test_packed_sequences_equal_their_solo_runs_also_past_the_window(model, sequences):
    packed = packing.pack(sequences, model.device)
    assert packed.ids.shape[1] == len({tuple(row[:end]) for row in sequences for end in range(1, len(row) + 1)})
    logits = llama.head(model, packing.run(model, model.suffix, packing.run_prefix(model, packed), packed))
    for sequence, row in zip(sequences, packed.rows, strict=True):
        close(logits[0, row[: len(sequence)]], whole(model, torch.tensor([sequence]), learning=False)[0])


def test_rehearsal_teaches_as_much_in_mixed_precision(monkeypatch):
    model = calibrate(loading.load(from_preset("tiny"), "cpu"), 0)
    lesson = Example((), (1, 7, 8), (7, 8, 9))
    probe, steps, found = audit.Probe(model, [[1, 7, 8, 9]]), [[lesson, Examples.passage([4, 5], 0.01)]] * 24, []
    for bf16 in (False, True):
        monkeypatch.setattr(cpu, "HAS_BF16", bf16)
        found.append(Adapter(recall=rehearsal.rehearse(model, steps, 4, 0, silent)))
    wide, mixed = (probe.loss({}) - probe.loss(adapter.lora()) for adapter in found)
    assert digest(found[0].tensors()) != digest(found[1].tensors())
    assert wide > 0.01
    assert mixed == pytest.approx(wide, rel=0.1)
