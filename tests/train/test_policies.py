"""The policies' engine, their environments and their trainer, on the tiny model."""

import json
import math
from functools import partial
from statistics import fmean

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hybridmem.config import from_preset
from hybridmem.errors import InputError
from hybridmem.host.progress import silent
from hybridmem.model.read import read
from hybridmem.model.state import start
from hybridmem.recall import downloads
from hybridmem.recall.models import NoteModels
from hybridmem.train import fitting
from hybridmem.train.experiments.policies import anchors, context, games, grpo, statements, stepped, writer
from hybridmem.train.experiments.policies import run as training
from hybridmem.train.experiments.policies.policy import Choice, Policy, line, load_base
from hybridmem.train.experiments.policies.search import Search

POOL = statements.load(statements.DATA / "dev")
SEARCH = Search(NoteModels(from_preset("tiny").notes, "cpu", silent))


def taught(steps):
    return [step.taught for step in steps]


@pytest.fixture(scope="module")
def base():
    return load_base("tiny", "cpu")


def test_packed_logprobs_are_those_of_reading_each_answer_alone(base):
    policy, choice, free = (
        Policy(base, {}),
        Choice("Said: hen\nKeep:", ("no", "not now", "yes")),
        Choice("Said: hen\nKey:"),
    )

    def alone(choice, answer):
        prompt, ids = policy.prompt_ids(choice), policy.answer_ids(choice, answer)
        output, _ = read(base.model, start(base.model, learning=False), torch.tensor([prompt + ids]), want="loss")
        return -output.loss[0][len(prompt) :].sum()

    closed, written = policy.logprobs([(choice, ["yes", "no"]), (free, ["a bird"])])
    expected = torch.stack([alone(choice, option) for option in choice.options]).log_softmax(0)[[2, 0]]
    torch.testing.assert_close((closed, written[0]), (expected, alone(free, "a bird")), rtol=0.02, atol=0.2)
    assert line("Said", "hen\nHeld: fox") == "Said: hen Held: fox\n"


@pytest.mark.parametrize("name", training.GAMES)
def test_an_answer_with_a_higher_reward_becomes_likelier(base, name, tmp_path, monkeypatch):
    # A token is a byte here, so the shortest option would have all the chance.
    whole = Policy.answer_ids
    monkeypatch.setattr(Policy, "answer_ids", lambda *row: whole(*row)[: 3 if row[1].options else None])
    policy = Policy(base, training.fresh_lora(base.model, training.read_recipe("tiny", name, {}), 0))
    rollouts = grpo.Rollouts(policy, training.GAMES[name](POOL, SEARCH), orders=1, seed="0")
    groups = rollouts.groups(count=8, size=8, reward="reward")

    def advantage_of_the_likely():
        logprobs = policy.logprobs([(group.choice, group.answers) for group in groups])
        advantages = [torch.tensor(group.rewards) - fmean(group.rewards) for group in groups]
        return sum(float(row.detach() @ advantage) for row, advantage in zip(logprobs, advantages, strict=True))

    before = advantage_of_the_likely()
    fitting.fit(training._factors(policy), [groups] * 2, partial(grpo.loss, policy), 1e-3, tmp_path / "grpo", silent)
    assert advantage_of_the_likely() > before + 1e-4


def test_a_run_goes_on_after_a_kill_and_its_policy_is_used(run, tmp_path, monkeypatch):
    out = tmp_path / "policies"
    command = ["train-policy", "anchors", "--preset=tiny", "--out", out, "--supervised-steps=1", "--json"]
    groups = grpo.Rollouts.groups
    rewards = []

    def killed_once(rollouts, count, size, reward):
        rewards.append(reward)
        if len(rewards) == 4:
            raise KeyboardInterrupt
        return groups(rollouts, count, size, reward)

    monkeypatch.setattr(fitting, "_CHECKPOINT_EVERY", 2)
    monkeypatch.setattr(fitting, "plot", lambda curves: b"")
    monkeypatch.setattr(anchors, "_TRAINING_LEVELS", (1,))
    monkeypatch.setattr(grpo.Rollouts, "groups", killed_once)
    run(*command, status=130)
    monkeypatch.setattr(training, "_demonstrations", None)
    report = run(*command)
    assert rewards == ["reward", "reward", "reward", "binary", "reward", "binary"]
    assert (len(report["losses"]), len(report["log"]["reward"])) == (1, 4)
    assert run(*command) == report == json.loads((out / "anchors.json").read_text()) | {"path": str(out)}
    assert {path.suffix for path in out.iterdir()} == {".json", ".png", ".safetensors"}
    assert "another steps" in run(*command, "--steps=9", status=2)

    flags = ["--preset=tiny", f"--option=weights={out}", "--option=level=1", "--option=split=dev", "--limit=2"]
    accuracy = {row["system"]: row["value"] for row in run("eval", "recall", *flags, "--json")["results"]}
    assert len(accuracy) == 5
    assert accuracy["oracle"] == max(accuracy.values()) > accuracy["fifo"]


@pytest.mark.parametrize(("task", "metric"), [("writer", "accuracy"), ("context", "success")])
def test_the_same_weights_score_the_same_and_missing_ones_are_named(run, task, metric, tmp_path):
    command = ["eval", task, "--preset=tiny", "--option=split=dev", f"--option=weights={tmp_path}", "--limit=1"]
    command += ["--option=statements=10"] if task == "writer" else []
    assert "train-policy" in run(*command, status=2)
    for name in (task, f"{task}-supervised"):
        downloads.write_lora(tmp_path, downloads.Pinned(name, "tiny", ""), {})
    scores = {row["system"]: row["value"] for row in run(*command, "--json")["results"] if row["metric"] == metric}
    assert scores["supervised"] == scores["policy"]


@given(st.sampled_from(list(anchors.LEVELS)), st.integers(0, 2**32))
def test_an_episode_follows_from_its_seed_and_has_its_level_s_sizes(number, seed):
    episode = anchors.Episode(POOL, number, seed)
    level = anchors.LEVELS[number]
    assert vars(episode) == vars(anchors.Episode(POOL, number, seed)) != vars(anchors.Episode(POOL, number, seed + 1))
    assert (len(episode.told), len(set(episode.queries))) == (level.facts, level.queries)
    held = {}
    for told in episode.told:
        anchors.store(held, told, 0, level.slots)
    assert list(anchors.fifo(episode)) == list(held) == episode.told[-level.slots :]
    texts = [told.text for told in episode.told]
    assert all(texts.index(told.about.text) <= place for place, told in enumerate(episode.told))


def test_the_splits_share_no_statement():
    train, dev, test = (
        {one.text for one in statements.load(statements.DATA / own)} for own in ("train", "dev", "test")
    )
    assert not train & dev and not (train | dev) & test


def test_a_replay_changes_one_decision_and_shows_its_credit():
    game = anchors.Anchors(POOL, SEARCH)
    (record,) = games.run([game.play(0)], taught)
    name, (step, answer) = list(record.answered.items())[9]
    scripts = [games.otherwise(record, name, one, True) for one in (answer, "skip")]
    same, skipped = games.run([game.play(0), game.play(0)], None, scripts)
    assert same == record
    assert ("anchor", name[1]) in record.answered and ("anchor", name[1]) not in skipped.answered
    assert skipped.answered[name] == (step, "skip")


@given(
    st.lists(st.tuples(st.sampled_from([*writer.CALLS, "drop"]), st.integers(1, 30), st.booleans())), st.integers(1, 90)
)
def test_no_calls_take_the_stores_over_their_budget(calls, budget):
    written = writer.Stores(budget)
    for number, (call, words, aimed) in enumerate(calls):
        target = written.entries[-1] if aimed and written.entries else None
        valid = written.call(call, statements.Told(f"word{number} " * words, None), target)
        assert valid == (call in ("skip", *writer.STORES) or (call != "drop" and target is not None))
        assert written.words(*writer.STORES) <= budget
        assert call not in ("update", "delete") or target not in written.entries


def test_the_writer_pays_for_invalid_calls_and_is_paid_for_what_it_keeps():
    game = writer.Writer(POOL, SEARCH, 40)
    good, skipping, invalid = (
        games.run([game.play(0)], player)[0].scores for player in (taught, lambda _: ["skip"], lambda _: ["delete"])
    )
    assert (good["valid_calls"], skipping["compression"], invalid["valid_calls"]) == (1, 1, 0)
    assert good["reward"] > skipping["reward"] == pytest.approx(invalid["reward"] + 1)


def test_folding_keeps_the_evidence_and_each_fault_has_its_penalty():
    game = context.Context(POOL, SEARCH)

    def scores(**options):
        return [record.scores for record in games.run([game.play(seed, **options) for seed in range(20)], taught)]

    assert all(score["reward"] == 1 and score["peak_context"] < 0.6 for score in scores())
    assert fmean(score["success"] for score in scores(tools=False)) < 0.5
    assert all(score["success"] == 1 for score in scores(tools=False, limit=math.inf))

    window = context.Window()
    block = context.Block("gate", "the gate code")
    window.add(block)
    window.fold()
    window.read_block("gate")
    assert (window.blocks, window.penalty()) == ([block], 0)
    window.read_block("gate")
    assert window.penalty() == 0.05
    window.read_block("hen")
    assert window.penalty() == 1.05
    window.add(*[block] * 20)
    assert window.penalty() == 2.05 and window.words <= context.LIMIT


ANY = st.none() | st.integers(-1, 9) | st.text(max_size=3) | st.lists(st.integers(), max_size=1)
KINDS = st.sampled_from(["store", "overwrite", "skip", "answer", "unknown"]) | ANY


@given(
    st.lists(
        st.fixed_dictionaries({"kind": KINDS}, optional=dict.fromkeys(["anchor", "priority", "slot", "result"], ANY)),
        min_size=15,
        max_size=15,
    )
)
def test_a_malformed_action_is_penalised_and_never_raises(actions):
    game = stepped.play(anchors.Episode(POOL, 1, 0), SEARCH, binary=False)
    next(game)
    seen = list(map(game.send, actions))
    assert all((one["reward"] == -1) == bool(one["error"]) for one in seen)
    assert [one["phase"] for one in seen] == ["store"] * 9 + ["answer"] * 5 + ["done"]
    assert "over" in game.send({})["error"]


@pytest.mark.parametrize("binary", [False, True])
def test_a_player_who_knows_the_queries_gets_the_whole_reward(binary):
    episode = anchors.Episode(POOL, 3, 0)
    game = stepped.play(episode, SEARCH, binary)
    wanted, rewards, seen = {one.question: episode.latest[one] for one in episode.queries}, [], next(game)
    while seen["phase"] != "done":
        if seen["phase"] == "answer":
            seen = game.send({"kind": "answer", "result": seen["results"].index(wanted[seen["query"]])})
        else:
            asked = [question for question, text in wanted.items() if text == seen["fact"]]
            seen = game.send({"kind": "store", "anchor": asked[0]} if asked else {"kind": "skip"})
        rewards.append(seen["reward"])
    assert (sum(rewards), seen["accuracy"]) == (1 if binary else 18, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "no statements"), ("rumour\tx\n", "Line 1"), ("chatter\tx\n\nevent\tI moved.\n", "Line 3")],
)
def test_bad_statements_are_named(tmp_path, content, message):
    (tmp_path / "own.tsv").write_text(content)
    with pytest.raises(InputError, match=message):
        statements.load(tmp_path)


def test_statements_as_a_spreadsheet_saves_them_read_the_same(tmp_path):
    text = (statements.DATA / "dev" / "part1.tsv").read_text()
    (tmp_path / "own.tsv").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    assert statements.load(tmp_path) == POOL


@pytest.mark.parametrize(
    ("change", "message"),
    [({"rat": 1}, "'rat'"), ({"rank": "x"}, "'x'"), ({"group": 1}, "at least 2"), ({"binary": 0.1}, "under anchors")],
)
def test_a_bad_recipe_is_named(tmp_path, change, message):
    (tmp_path / "own.json").write_text(json.dumps(vars(training.read_recipe("h100", "writer", {})) | change))
    with pytest.raises(InputError, match=message):
        training.read_recipe(str(tmp_path / "own.json"), "writer", {})


@pytest.mark.parametrize("order", [1, 2, 3])
def test_another_order_tells_the_same_things_and_no_change_before_its_fact(order):
    told = writer.Episode(statements.load(statements.DATA / "dev"), 40, 0).told
    other = statements.reordered(told, order)
    assert other != told and sorted(other) == sorted(told) and statements.reordered(told, 0) == told
    assert all(other.index(statements.Told(one.about.text, one.about)) <= at for at, one in enumerate(other))


def test_a_priority_is_graded_by_the_policy_s_doubt():
    sure, torn = ({"skip": 0.0, "low": low, "mid": 0.0, "high": 1 - low} for low in (0.1, 0.4))
    assert [float(anchors.graded(one)) for one in (sure, torn)] == pytest.approx([1.8, 1.2])
    assert anchors.graded(torn | {"replace": 0.7}) == "replace"
