"""The tasks that have their own systems."""

# ruff: noqa: F401, F811

import pytest
import torch
from evaluating import book, evaluate

from hybridmem import Agent
from hybridmem.eval import report
from hybridmem.eval.tasks import _tuning, salience
from hybridmem.sleep import gates
from hybridmem.sleep.gates import signals
from hybridmem.train import hindsight

pytestmark = pytest.mark.usefixtures("brief")

FACTS = [
    {"statement": "My tortoise is Brigadier.", "answer": "Brigadier", "questions": ["Who is my tortoise?"]},
    {"statement": "My locker is 47.", "answer": "47", "questions": ["What is my locker?"]},
]


def values(found, system):
    return {metric: row["value"] for (name, metric), row in found.items() if name == system}


def test_a_gate_that_knows_the_facts_keeps_them_all_and_its_opposite_none(evaluate, monkeypatch):
    facts = salience.Stream(None, "dev", 0, 2).facts
    for name, sign in (("recency", 1), ("reservoir", -1)):
        gate = gates.Gate(lambda statements, _, sign=sign: [sign * (each.text in facts) for each in statements])
        monkeypatch.setitem(gates.GATES, name, gate)
    found = evaluate("salience", "recency,reservoir", "--limit 1", "split=dev", "size=2")
    names = ["facts_kept", "ranked_above_noise", "ranked_above_small_talk"]
    assert values(found, "recency") == dict.fromkeys(names, 1)
    assert values(found, "reservoir") == dict.fromkeys(names, 0)


def test_each_wording_of_self_report_is_compared_with_surprise_and_with_what_a_sleep_changed(evaluate, monkeypatch):
    def opposite(statements, context, wording):
        return [-score for score in signals.peak_surprise(statements, context)]

    monkeypatch.setitem(gates.GATES, "self-report", gates.GATES["surprise"])
    monkeypatch.setattr(signals, "self_report", opposite)
    found = evaluate("salience", "self-report", "--limit 1", "split=dev", "size=2", "wordings=2", "sleep=1")
    first = values(found, "self-report")
    second = values(found, "self-report 2")
    assert [first["spearman_with_surprise"], second["spearman_with_surprise"]] == pytest.approx([1, -1])
    assert first["spearman_with_change"] == pytest.approx(-second["spearman_with_change"])


def test_hindsight_needs_only_one_of_equally_good_statements():
    features = torch.tensor([[1.0, 1, 0], [1, 0, 1], [1, 1, 0], [1, 0, 1], [1, 0, 0]])
    kept = (features @ hindsight.fit(features, [{0, 1}, {2}])).sigmoid()
    assert kept[0] > 0.9 > 0.1 > kept[1]


def test_the_hindsight_gate_is_fitted_to_the_signal_that_marks_the_facts(monkeypatch):
    runtime = Agent(None, preset="tiny", settings={"window": 256, "chunk": 64}).runtime
    facts = salience.Stream(runtime, "dev", 0, 2).facts
    monkeypatch.setattr(signals, "features", lambda rows, _: torch.tensor([[1.0, row.text in facts] for row in rows]))
    bias, weight = salience.fit_hindsight(runtime, streams=1, size=2)["weights"]
    assert bias < -2 < 2 < bias + weight


def test_unlearning_finds_a_fact_in_the_adapters_and_files_unless_it_was_forgotten(evaluate):
    found = evaluate("unlearning", "", "--limit 1", "forms=adapters", data=FACTS)
    names = ["adapters/forgotten_recall", "adapters/forgotten_in_a_file", "adapters/survivor_recall"]
    assert values(found, "known") == dict(zip(names, [1, 1, 1], strict=True))
    assert values(found, "exact") == values(found, "never") == dict(zip(names, [0, 0, 1], strict=True))
    digests = evaluate.report["figures"]
    assert digests["exact_digest"] == digests["never_digest"] != digests["known_digest"]


@pytest.mark.slow
def test_each_way_to_forget_makes_the_fact_less_likely_and_ours_is_as_if_never_learned(evaluate, tmp_path, monkeypatch):
    # The tiny model's losses are all past the point at which ascent stops.
    monkeypatch.setattr(_tuning, "_ENOUGH", 99)
    # The preset's rehearsal is too brief for the tiny model to learn a fact that could then be forgotten.
    (tmp_path / "settings.yaml").write_text("sleep: {epochs: 6, learning_rate: 0.02, max_harm: 99}")
    options = [f"--config {tmp_path / 'settings.yaml'}", "forms=merged", "steps=3", "max_tokens=4"]
    found = evaluate("unlearning", "", "--limit 1", *options, data=FACTS)
    assert values(found, "exact") == values(found, "never")
    for system in ("exact", "subtract", "ascent"):
        assert found[system, "log_likelihood"]["value"] < found["known", "log_likelihood"]["value"], system


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["salience", "", "wordings=6"], "from 1 to 5"),
        (["salience", "", "size=999"], "at most 100"),
        (["unlearning", "", "--limit 11"], "need 22 facts"),
        (["unlearning", "bm25"], "no system 'bm25'"),
        (["initialisation", ""], "--data"),
    ],
)
def test_a_bad_study_is_refused(evaluate, arguments, message):
    assert message in evaluate(*arguments, status=2)


@pytest.mark.slow
def test_learning_lowers_the_loss_along_a_book_and_the_control_gets_its_best_rate(evaluate, run, book, tmp_path):
    init = tmp_path / "init"
    run("train", "--data", book, "--preset", "tiny", "--out", init, "--steps", 1)
    found = evaluate("initialisation", "", f"--data {book}", f"init={init}", f"control={init}", "tokens=1024")
    loss = {system: row["value"] for (system, metric), row in found.items() if metric == "loss"}
    assert loss["ttt"] < loss["window"] == pytest.approx(loss["full"], rel=0.05)
    assert loss["control_ttt"] <= loss["meta_ttt"] < loss["meta"] == loss["control"]
    assert loss["control_ttt"] == min(evaluate.report["figures"]["control_rates"].values())
    assert report.plot(evaluate.report).startswith(b"\x89PNG")
    assert "--option init=" in evaluate("initialisation", "meta", f"--data {book}", "tokens=1024", status=2)
