"""The `bench` commands that measure a memory, on the tiny model. Nothing here asserts a speed."""

# ruff: noqa: F401, F811

import sys
from types import SimpleNamespace

import pytest
from evaluating import ROOMY, book

from hybridmem.store import erasure
from hybridmem.store.memory import Memory
from support import snapshot


@pytest.fixture
def bench(run, monkeypatch):
    """Without the `eval` extra."""
    for name in ("scipy.stats", "scipy.optimize", "nltk", "bm25s"):
        monkeypatch.setitem(sys.modules, name, None)
    return lambda *arguments, **expected: run("bench", *arguments, *ROOMY, "--json", **expected)


@pytest.mark.parametrize("other", ["int8", pytest.param("bf16", marks=pytest.mark.slow)])
def test_precision_compares_dtypes_and_heads(run, bench, book, other):
    sizes = [
        "--tokens",
        12,
        "--prompt-tokens",
        9,
        "--decode-tokens",
        6,
        "--heads",
        "64,9999",
        "--dtypes",
        f"fp32,{other}",
    ]
    found = run("bench", "precision", book, *sizes, "--preset", "tiny", "--device", "cpu", "--json")
    fp32, rounded = found["dtypes"]
    assert (fp32["loss_learning_off"] == rounded["loss_learning_off"]) == (other == "int8")
    assert fp32["decode_loss"] == pytest.approx(rounded["decode_loss"], rel=0.05)
    whole, sampled, too_large = (row for row in found["heads"] if row["dtype"] == "fp32")
    assert whole["loss"] == too_large["loss"] != sampled["loss"]
    assert (sampled["sampled"], too_large["sampled"]) == (True, False)
    assert "this needs 4,096" in bench("precision", book, "--device", "cpu", status=2)
    assert "--heads takes" in bench("precision", book, "--heads", "many", status=2)


@pytest.mark.slow
def test_forgetting_is_exact_in_a_new_memory_and_in_a_copy_of_a_kept_one(bench, tmp_path, monkeypatch):
    found = bench("forgetting", "--episodes", 2, "--keep", tmp_path)
    copy = found["memories"]["memory"]
    assert (copy["same_digest"], copy["files_with_the_word"], copy["other_adapters_kept"]) == (True, 0, True)
    assert copy["neighbours"]["share_after"] == copy["neighbours"]["share_before"] == 1

    before = snapshot(tmp_path)
    monkeypatch.setattr(erasure, "erase", lambda *_: SimpleNamespace(named=[], versions=[], shortened={}))
    (copy,) = bench("forgetting", "--keep", tmp_path / "memory")["memories"].values()
    assert (copy["same_digest"], copy["files_with_the_word"]) == (False, 1)
    assert snapshot(tmp_path) == before


@pytest.mark.slow
def test_a_memory_of_many_notes_is_filled_once_and_then_timed(bench, tmp_path):
    command = ["notes", "--notes", 25, "--questions", 2, "--keep", tmp_path]
    found = bench(*command)
    assert (found["notes"], found["questions"]) == (25, 2)
    assert 0 < found["context"]["peak_memory_bytes"] <= found["answer"]["peak_memory_bytes"]
    ids = [note.id for note in Memory(tmp_path / "25-notes").notebook.listed()]
    bench(*command)
    assert [note.id for note in Memory(tmp_path / "25-notes").notebook.listed()] == ids


def test_growth_times_each_step_at_both_sizes(bench):
    found = bench("growth", "--sentences", 20, "--slept", 0)
    steps = ("note a document", "store an exchange", "forget a note", "forget a document", "erase a line")
    assert all(step["ratio"] == pytest.approx(step["large"] / step["small"], rel=0.1) for step in map(found.get, steps))
