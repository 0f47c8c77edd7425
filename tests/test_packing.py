import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hybridmem.model import llama
from hybridmem.sleep import packing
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
