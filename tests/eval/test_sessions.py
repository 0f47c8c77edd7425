"""`eval sessions`, on lives that the tiny model can learn something of."""

# ruff: noqa: F401, F811

import json
import random

import pytest
from evaluating import evaluate

pytestmark = pytest.mark.usefixtures("brief")

SMALL = ("split=dev", "tokens=48", "pieces=2", "learning=3")


@pytest.fixture
def data(tmp_path):
    rng = random.Random(0)

    def prose(count):
        return " ".join(rng.choices(["kettle", "otter.", "letter", "little", "teller"], k=count))

    turns = [{"speaker": "Ada", "text": prose(8)} for _ in range(30)]
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "pg15122.txt").write_text(prose(2000))
    (tmp_path / "data" / "passages.json").write_text(json.dumps([{"context": "Quays jut by a wharf. " * 9}] * 2))
    conversations = [{"sample_id": "conv-30", "conversation": {"session_1": turns}}]
    (tmp_path / "data" / "locomo10.json").write_text(json.dumps(conversations))
    return tmp_path / "data"


def test_a_sleep_gains_on_a_life_and_its_export_gains_as_much(evaluate, data):
    found = evaluate("sessions", "sleep,release,peft", f"--data {data}", "sessions=3", *SMALL)
    assert found["sleep", "novel@3"]["value"] > 0
    assert found["sleep", "gain@3"]["n"] == 2
    assert found["release", "novel@3"]["value"] > 0
    assert found["peft", "novel@3"]["value"] > 0


@pytest.mark.slow
def test_the_baselines_gain_too(evaluate, data):
    found = evaluate("sessions", "replay,sequential", f"--data {data}", "sessions=3", *SMALL)
    assert found["sequential", "novel@3"]["value"] > 0
    assert found["replay", "novel@3"]["value"] > 0


@pytest.mark.slow
def test_each_way_to_choose_keeps_a_quarter_of_the_noisy_sessions(evaluate, data):
    evaluate("sessions", "", f"--data {data}", "sessions=12", "variant=noisy", *SMALL)
    chosen = [kinds for name, kinds in evaluate.report["figures"].items() if name.startswith("chosen")]
    assert list(map(len, chosen)) == [3] * 5


def test_missing_data_is_named(evaluate, tmp_path):
    assert "gutenberg.org/cache/epub/14263" in evaluate("sessions", "", f"--data {tmp_path}", status=2)
