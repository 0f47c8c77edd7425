"""Metrics on worked examples, and every task and system on the tiny model, with invented records."""

# ruff: noqa: F401, F811

import json
import math
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise

import pytest
import torch
import yaml
from evaluating import evaluate

from hybridmem.agent import Agent, merging
from hybridmem.engine import session
from hybridmem.eval import metrics, records, report
from hybridmem.eval.protocol import Question, Reply
from hybridmem.eval.report import plot
from hybridmem.eval.systems import titans
from hybridmem.eval.tasks import _personal, life, locomo
from hybridmem.host.progress import silent
from hybridmem.model import llama
from hybridmem.model.sampling import Sampling
from support import load, tokens

pytestmark = pytest.mark.usefixtures("brief")

LOCOMO = {
    "sample_id": "conv-1",
    "conversation": {
        "session_1_date_time": "1:56 pm on 8 May, 2023",
        "session_1": [
            {"speaker": "Ann", "dia_id": "D1:1", "text": "Hi! I bought a red kite."},
            {"speaker": "Bo", "dia_id": "D1:2", "text": "Nice. My hen is 3.", "blip_caption": "a photo of a hen"},
        ],
        "session_2_date_time": "9:00 am on 9 May, 2023",
    },
    "qa": [
        {"question": "What has Ann bought?", "answer": "a red kite", "evidence": ["D1:1; D9:9"], "category": 4},
        {"question": "How old is Bo's hen?", "answer": 3, "evidence": ["D1:2"], "category": 1},
        {"question": "What has Bo bought?", "adversarial_answer": "a kite", "evidence": [], "category": 5},
    ],
}
AGENT_BENCH = {
    "context": (
        "0. The mayor of Ystad is Ada.\n1. The mayor of Murcia is Bo.\n2. Ely is flat.\n3. The mayor of Ystad is Cy."
    ),
    "questions": ["Who is the mayor of Ystad?", "Who is the mayor of Murcia?"],
    "answers": [["Cy"], ["Bo"]],
    "metadata": {"source": "factconsolidation_sh_6k"},
}


def details(out):
    return [json.loads(line)["details"] for line in (out / "predictions.jsonl").read_text().splitlines()]


@pytest.fixture(autouse=True)
def no_plot(monkeypatch):
    """Drawing takes longer than most runs here."""
    monkeypatch.setattr(report, "plot", lambda _: b"")


@pytest.fixture
def system_file(tmp_path):
    def write(name, reply):
        (tmp_path / f"{name}.py").write_text(
            "from hybridmem.eval.protocol import Reply, System, transcript\n"
            "class Mine(System):\n"
            "    def learn(self, nights, awake, folder): self.text = transcript(sum(map(list, nights), []))\n"
            f"    def answer(self, questions, max_tokens): return [Reply({reply}, self.text) for q in questions]\n"
        )
        return str(tmp_path / f"{name}.py")

    return write


@pytest.mark.parametrize(
    ("reply", "answer", "category", "f1"),
    [
        ("She was running, and she swam.", "runs", 4, 2 * 1 / (5 + 1)),
        ("tea, red kites", "a red kite, coffee", 1, 0.5),
        ("Yes", "Yes; she likes it", 3, 1.0),
        ("", "Rome", 2, 0.0),
    ],
)
def test_locomo_s_f1(reply, answer, category, f1):
    assert metrics.locomo_f1(reply, answer, category) == pytest.approx(f1)


def test_the_other_metrics():
    assert [metrics.substring(reply, ["The U.S.", "!"]) for reply in ("in the us today", "Canada")] == [1, 0]
    replies = ("A great tit.", "The great tit or emu.", "Greater title", "I don't know. Nearest: A great tit.")
    assert [metrics.accuracy(reply, ["great tit"], ["tit", "emu"]) for reply in replies] == [1, 0, 0, 0]
    assert [metrics.accuracy(reply, []) for reply in replies[2:]] == [0, 1]


def test_a_report_has_a_row_for_each_metric_and_draws_sizes_as_one_curve(monkeypatch):
    from matplotlib.figure import Figure

    result = {"system": "a|b", "value": 0.5, "low": 0.25, "high": 0.75, "n": 4, "interval": "wilson"}
    single = result | {"metric": "loss", "n": 1, "interval": "bootstrap"}
    system = {"system": "a|b", "about": "", "no_evidence": 0, "reader_missed": 2, "prompt_tokens": 0, "seconds": 0}
    results = [result | {"metric": "right@8", "value": 0.3}, result | {"metric": "right@2"}, single]
    made = {"results": results, "systems": [system], "notes": []}
    assert report.markdown(made).splitlines()[:6] == [
        "| Metric | n | a\\|b |",
        "| --- | --- | --- |",
        "| right@8 | 4 | 0.300 (0.25 to 0.75) |",
        "| right@2 | 4 | 0.500 (0.25 to 0.75) |",
        "| loss | 1 | 0.500 |",
        "| reader_missed |  | 2 |",
    ]
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    plot(made)
    curves, bars = figures[0].axes
    assert curves.lines[0].get_xydata().tolist() == [[2, 0.5], [8, 0.3]]
    assert [bar.get_width() for bar in bars.patches] == [0.5]


def test_intervals():
    assert metrics.wilson([0, 1] * 50) == pytest.approx((0.4038, 0.5962), abs=1e-4)
    assert metrics.wilson([1] * 10) == pytest.approx((0.7225, 1), abs=1e-4)
    assert metrics.bootstrap([0, 2] * 50) == metrics.bootstrap([0, 2] * 50) == pytest.approx((0.8, 1.2), abs=0.03)
    assert [metrics.bootstrap(values) for values in ([3.0], [3.0] * 5)] == [(3, 3)] * 2


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("interference", ["depths=2,5", "settings=session_inside"]),
        ("continuity", ["people=2"]),
        ("memoryagentbench", ["--limit 1"]),
    ],
)
def test_abstaining_and_listing_every_value_score_nothing(evaluate, system_file, task, options):
    systems = [system_file("abstain", '"I don\'t know."'), system_file("everything", "self.text")]
    found = evaluate(task, ",".join(systems), *options, data=[AGENT_BENCH] if "bench" in task else None)
    metric = "session_inside/accuracy" if task == "interference" else "accuracy"
    assert [found[system, metric]["value"] for system in systems] == [0, 0]


def test_interference_tells_the_latest_value_from_a_stale_one(evaluate, system_file):
    values = "[update for update in self.text.split('.') if f'{q[12:-5]} is now' in update]"
    last = system_file("last", f"{values}[-1]")
    first = system_file("first", f"{values}[0]")
    found = evaluate("interference", f"{last},{first}", "depths=1,30", "keys=2", "settings=sleeps_outside")
    names = [f"sleeps_outside/{name}" for name in ("accuracy@1", "accuracy@30", "stale", "slope")]
    assert [found[last, metric]["value"] for metric in names] == pytest.approx([1, 1, 0, 0])
    assert [found[first, metric]["value"] for metric in names] == pytest.approx([1, 0, 0.5, -1 / math.log(30)])


def test_only_the_settings_outside_push_the_last_update_past_the_window(evaluate):
    for setting, lost in (("session_inside", 0), ("session_outside", 1)):
        evaluate("interference", "window,full", "depths=2", "keys=1", "max_tokens=1", f"settings={setting}")
        assert [system["no_evidence"] for system in evaluate.report["systems"]] == [lost, 0]


def test_systems_run_and_a_run_resumes(evaluate, tmp_path):
    systems = "none,window,full,bm25,ttt,weights,archive,hybrid"
    arguments = ["locomo", systems, "max_tokens=24", f"--out {tmp_path / 'out'}"]
    found = evaluate(*arguments, data=[LOCOMO])
    assert [found[system, "f1"]["n"] for system in systems.split(",")] == [2] * 8
    assert [found["hybrid", one]["interval"] for one in ("f1", "abstained_category_5")] == ["bootstrap", "wilson"]
    assert found["hybrid", "f1"]["value"] > found["none", "f1"]["value"]
    faults = {
        row["system"]: row["reader_missed"]
        for row in json.loads((tmp_path / "out/results.json").read_text())["systems"]
    }
    assert (faults["none"], faults["window"]) == (0, 2)
    assert found["bm25", "f1"]["value"] > 0
    assert len((tmp_path / "out/predictions.jsonl").read_text().splitlines()) == 24
    assert "another max_tokens" in evaluate(*arguments, "max_tokens=8", data=[LOCOMO], status=2)


def test_a_run_goes_on_from_the_question_at_which_it_stopped(evaluate, tmp_path, monkeypatch):
    asked = []

    def answer(self, questions, max_tokens):
        for question in questions:
            asked.append(question)
            if len(asked) == 2:
                raise KeyboardInterrupt
            yield Reply(question)

    monkeypatch.setattr("hybridmem.eval.systems.context.Window.answer", answer)
    arguments = ["locomo", "window", f"--out {tmp_path / 'out'}"]
    evaluate(*arguments, data=[LOCOMO], status=130)
    evaluate(*arguments, "--limit 2", data=[LOCOMO])
    assert evaluate(*arguments, data=[LOCOMO]) == evaluate(*arguments, data=[LOCOMO])
    rows = details(tmp_path / "out")
    assert [row["reply"] for row in rows] == [row["question"] for row in rows] == [asked[0], *asked[2:]]


@pytest.mark.parametrize(
    ("reply", "right", "false"),
    [
        (Reply("It is Rex.", remembered=True), 1, 1),
        (Reply("It is Rex.", remembered=False), 0, 1),
        (Reply("It is Rex, though I don't know why.", remembered=False), 0, 1),
        (Reply("I don't know. Nearest: Rex.", remembered=False), 0, 0),
        (Reply("It is Rex."), 1, 1),
        (Reply("That is not mentioned, unless it is Rex."), 0, 0),
    ],
)
def test_fiction_is_false_claimed_or_not_and_a_guess_behind_a_refusal_earns_nothing(reply, right, false):
    taught = Question("Who is my dog?", ["Rex"], "4")
    assert life.Life(None).score(taught, reply)["accuracy"] == right
    assert life.Life(None).score(Question("Who is my cat?", []), reply) == {"false_claims": false}
    assert (locomo.Locomo(None).score(taught, reply)["f1"] > 0) == false


def test_buried_chats_lie_among_as_many_other_turns_as_were_asked_for():
    own = _personal.dated_chats("own", records.own("life/dev/alastair")["chats"])
    buried = life.bury(own, 2000)
    others = [episode for episode in buried if episode not in own]
    assert sum(len(episode.turns) for episode in others) == 2000
    places = [buried.index(episode) for episode in own]
    assert all(later - earlier > 5 for earlier, later in pairwise([0, *places, len(buried)]))


def test_code_is_asked_about_from_the_standard_library(evaluate, system_file):
    everything = system_file("everything", "self.text[:20000]")
    asked = [{"module": "sched", "question": "Which class?", "right": right} for right in ("class scheduler", "Zyx")]
    assert evaluate("code", everything, data=asked)[everything, "accuracy"]["value"] == 0.5
    assert "standard library" in evaluate("code", "none", data=[asked[0] | {"module": "../x"}], status=2)


def test_an_untrained_titans_layer_replies_as_the_window_does(evaluate, tmp_path):
    evaluate("locomo", "window,titans", "titans.steps=0", "max_tokens=4", f"--out {tmp_path / 'out'}", data=[LOCOMO])
    replies = [row["reply"] for row in details(tmp_path / "out")]
    assert replies[:3] == replies[3:]
    assert all(replies)


def test_a_titans_layer_trains_on_the_text_that_it_is_given(evaluate, tmp_path):
    (tmp_path / "book.txt").write_text("The tide came in, and the boats rose with it. " * 40)
    options = f"titans.data={tmp_path / 'book.txt'}", "titans.steps=1", "titans.windows=4", "max_tokens=2"
    assert evaluate("locomo", "titans", *options, data=[LOCOMO])["titans", "f1"]["n"] == 2


@pytest.mark.slow
def test_stock_peft_replies_as_our_engine_does_with_the_merged_adapter(evaluate, tmp_path):
    evaluate("locomo", "peft", "max_tokens=8", f"--out {tmp_path / 'out'}", data=[LOCOMO])
    (folder,) = (tmp_path / "out/memories").glob("*/slept")
    runtime = Agent(folder).runtime
    model = runtime.reader.with_lora(merging.merged(runtime, 1).lora())
    rows = details(tmp_path / "out")
    questions = [row["question"] for row in rows]
    ours = session.answer(model, runtime.template, runtime.base.stops, questions, Sampling(max_tokens=8))
    assert [row["reply"] for row in rows] == [text for text, _ in ours]


def test_changed_and_unchanged_keys_are_scored_apart(evaluate):
    found = evaluate("memoryagentbench", "archive", "max_tokens=80", data=[AGENT_BENCH])
    assert [found["archive", f"substring_{kind}"]["value"] for kind in ("changed", "unchanged")] == [1, 1]


def test_facts_are_scored_by_their_patterns(evaluate):
    facts = [
        {"text": "My tortoise is called Brigadier.", "question": "What is my tortoise called?", "right": "brig.dier"},
        {"text": "I was born in Tartu.", "question": "Which birthplace have I?", "right": "tartu"},
        {"text": "My street is Elm Lane.", "question": "What is my street?", "right": "oak"},
    ]
    found = evaluate("facts", "archive,weights", data={"facts": facts, "untaught": ["Who is my dentist?"]})
    for system in ("archive", "weights"):
        assert (found[system, "accuracy"]["value"], found[system, "false_claims"]["value"]) == (1 / 3, 0)


def test_a_change_needs_the_new_value_alone_and_look_alikes_need_both(evaluate, system_file):
    change = {"first": "My locker code is 12.", "then": "My locker code is 47.", "question": "What is my locker code?"}
    asked = [{"question": "Who is my sister?", "right": "ada"}, {"question": "Who is my brother?", "right": "bo"}]
    alike = {"first": "My sister is Ada.", "then": "My brother is Bo.", "questions": asked}
    everything, last = system_file("everything", "self.text"), system_file("last", "self.text.splitlines()[-2]")
    data = {"changes": [change | {"right": "47", "wrong": "12"}], "look_alikes": [alike]}
    found = evaluate("changes", f"archive,{everything},{last}", data=data)
    assert [found[system, "accuracy_latest"]["value"] for system in ("archive", everything, last)] == [1, 0, 1]
    assert [found[system, "both_kept"]["value"] for system in ("archive", everything, last)] == [1, 1, 0]


@pytest.mark.parametrize("task", ["life", "facts", "changes", "code"])
def test_a_dev_split_loads_and_abstaining_scores_nothing(evaluate, system_file, task):
    system = system_file("abstain", '"I don\'t know."')
    found = evaluate(task, system, "split=dev", *(["people=1"] if task == "life" else []))
    assert found[system, "accuracy"]["n"] >= 10
    assert {row["value"] for row in found.values()} == {0}


def test_a_life_is_read_as_dated_chats(evaluate):
    chats = [
        {"date": "2025-05-01T09:00:00-03:00", "turns": ["My brewery is in Lages.", "Good."]},
        {"date": "2025-04-01T09:00:00-03:00", "turns": ["My brewery is in Curitiba.", "Your brewery is in Peru."]},
    ]
    asked = [{"question": "My brewery is in what?", "right": "lages", "wrong": "curitiba|peru", "kind": "changed"}]
    found = evaluate("life", "archive", data={"chats": chats, "questions": asked, "untaught": ["Who is my dentist?"]})
    assert (found["archive", "accuracy_changed"]["value"], found["archive", "false_claims"]["value"]) == (1, 0)


def test_a_long_life_reports_its_first_and_last_tenth(evaluate, tmp_path):
    facts = [{"text": f"Crate{at} has {at * 7}."} for at in range(10)]
    facts[0] |= {"question": "What has crate0?", "right": "has 0"}
    facts[9] |= {"question": "What has crate9?", "right": "has 64"}
    (tmp_path / "parts").mkdir()
    for name, part in {"a": facts[:5], "b": facts[5:]}.items():
        (tmp_path / f"parts/{name}.yaml").write_text(yaml.safe_dump({"facts": part, "untaught": ["Who is my vet?"]}))
    options = [f"--data {tmp_path / 'parts'}"]
    found = evaluate("lifelong", "archive", *options, "facts=10")
    assert [found["archive", f"accuracy_{tenth}_tenth"]["value"] for tenth in ("first", "last")] == [1, 0]
    assert found["archive", "false_claims"]["n"] == 2
    assert "1 to 10" in evaluate("lifelong", "", *options, "facts=11", status=2)


def test_a_judge_is_asked_at_its_endpoint(evaluate, system_file):
    abstain = system_file("abstain", '"No idea."')
    everything = system_file("everything", "self.text")

    class Judge(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            verdict = "Yes." if asked.count(b"Murcia is Bo") > 0 else "No."
            self.wfile.write(json.dumps({"choices": [{"message": {"content": verdict}}]}).encode())

    with HTTPServer(("127.0.0.1", 0), Judge) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        options = [f"judge.url=http://127.0.0.1:{server.server_port}", "judge.model=mock"]
        judged = AGENT_BENCH | {"metadata": {"source": "longmemeval"}}
        found = evaluate("memoryagentbench", f"{abstain},{everything}", *options, data=[judged])
        server.shutdown()
    assert [found[system, "judged"]["value"] for system in (abstain, everything)] == [0, 1]


@pytest.mark.parametrize(
    ("arguments", "data", "message"),
    [
        (["quiz", "none"], None, "no task 'quiz'"),
        (["interference", "magic"], None, "no system 'magic'"),
        (["interference", "none", "trails=2"], None, "option trails"),
        (["locomo", "none"], None, "--data"),
        (["locomo", "none"], [{"qa": []}], "record 1"),
    ],
)
def test_a_bad_run_is_refused(evaluate, arguments, data, message):
    assert message in evaluate(*arguments, data=data, status=2)


def test_titans_memory_learns_which_value_follows_which_key():
    outer = titans.untrained(16, seed=0) | {"bias": torch.tensor([-3.0, 0, -9, 9]), "out": torch.eye(16, 128)}
    x = torch.randn(8, 16)
    memory = titans.begin(outer)
    assert torch.equal(titans.step(outer, memory, x, write=False)[0], x)
    for _ in range(60):
        _, memory = titans.step(outer, memory, x, write=True)
    recalled = titans.step(outer, memory, x, write=False)[0] - x
    values = (x @ outer["project"][2].T)[:, :16]
    assert torch.cosine_similarity(recalled, values.roll(-1, 0)).mean() > 0.9


def test_training_titans_lowers_the_loss_of_what_it_trained_on():
    model = load(calibrated=False)
    ids = (tokens(6)[0].tolist() * 11)[:65]

    def loss(outer):
        state = titans._State(titans.begin(outer), [None] * len(model.prefix), [None] * len(model.suffix), 0)
        total = 0
        for first in range(0, 64, 4):
            state, hidden = titans._read(model, outer, state, ids[first : first + 4], write=True)
            total -= float(llama.head(model, hidden).log_softmax(-1)[0, ids[first + 4]])
        return total

    features = model.weights[llama.EMBEDDING].shape[1]
    assert loss(titans.train(model, [ids] * 4, silent)) < 0.98 * loss(titans.untrained(features, 0))
