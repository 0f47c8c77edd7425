import json
import subprocess
import sys

import pytest

from hybridmem.host.progress import TimeLeft
from hybridmem.kernels import check
from hybridmem.kernels.cases import Shape
from support import DATA, slow

pytestmark = pytest.mark.usefixtures("brief")


def test_a_memory_s_life_in_json(run, tmp_path):
    tiny = ["--preset=tiny", "--set=chunk=16", "--json"]
    learned = run("learn", DATA / "openai/messages.json", DATA / "text/notes.txt", *tiny)
    ids = [episode["id"] for episode in learned["episodes"]]
    assert len(ids) == 2
    slept = run("sleep", "--json")
    assert [decision["episode"] for decision in slept["decisions"]] == ids
    assert {decision["action"] for decision in slept["decisions"]} <= {"promote", "merge"}
    assert run("sleep", "--json") == slept | {"decisions": [], "audit": None}
    log = run("log", "--json")
    assert log["head"] == slept["version"] == 1
    assert all(episode["tokens"] > 50 and episode["surprise"] > 0 for episode in log["episodes"])
    assert (log["versions"][0]["digest"], log["versions"][0]["episodes"]) == (slept["digest"], ids)

    (tmp_path / "q.txt").write_bytes("Zwölf?\r\n\r\nDrévenholt?\r\n".encode("utf-16"))
    answers = run("ask", "--questions", tmp_path / "q.txt", "--max-tokens", 3, "--recall", "weights", "--json")[
        "answers"
    ]
    assert [(a["question"], a["remembered"], len(a["sources"])) for a in answers] == [
        ("Zwölf?", False, 0),
        ("Drévenholt?", True, 1),
    ]
    assert answers[1]["sources"][0] in ids
    run("export", tmp_path / "out", "--json")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "adapter_config.json",
        "adapter_model.safetensors",
    ]

    score = ["score", DATA / "text/notes.txt", *tiny]
    base = run(*score, "--plot", tmp_path / "loss.png")
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")
    assert run(*score, "--memory", tmp_path / "memory")["loss"] < base["loss"]


def test_a_score_s_table_fits_a_screen_and_averages_to_the_whole(run, tmp_path):
    (tmp_path / "text.txt").write_text("My kite is red. " * 20)
    _, _, *lines, whole = run("score", tmp_path / "text.txt", "--preset=tiny", "--mode=window").splitlines()
    rows = [list(map(float, line.split())) for line in lines]
    assert 8 < len(rows) <= 16
    loss, *_, tokens, _ = whole.split()
    total = sum((end - start) * mean for start, end, mean in rows)
    assert total / (int(tokens) - 1) == pytest.approx(float(loss), abs=1e-3)


def test_tables_show_users_text_as_text(run, chat_file):
    run("learn", chat_file("My [bold]kite[/nope] is \x1b[31mred."), "--preset", "tiny")
    shown = run("sleep", "--no-rehearse")
    assert "[bold]kite[/nope]" in shown
    assert "\x1b" not in shown
    assert "1 (head)" in run("log")


def test_chat_stores_its_session(run):
    result = run("chat", "--preset", "tiny", "--max-tokens", 3, "--json", stdin="Hello.\n\nMore.\n/exit\nUnsaid.\n")
    assert [turn["content"] for turn in result["turns"][::2]] == ["Hello.", "More."]
    assert run("log", "--json")["episodes"] == [result["episode"]]


def test_chat_says_when_it_masks_a_key(run, caplog):
    run("chat", "--preset", "tiny", "--max-tokens", 1, "--recall", "none", stdin=f"Hi.\nUse ghp_{'a1B2' * 9}\n")
    assert sum("[masked key]" in notice for notice in caplog.messages) == 1
    assert "Use [masked key]" in run("notes")


def test_history_commands(run, chat_file, tmp_path):
    names = []
    for number, text in enumerate(["My locker code is 7316.", "My locker code is now 2958."]):
        names.append(
            run("learn", chat_file(text, name=f"{number}.json"), "--preset", "tiny", "--json")["episodes"][0]["id"]
        )
        assert f"Notes in the weights: {number + 1}." in run("sleep")
    assert "+ My locker code is now 2958." in run("diff", 1, 2)
    assert "user: My locker code is 7316." in run("show", names[0][:8])
    assert "7316" in run("show", "head")
    assert [hit["episode"] for hit in run("search", "2958", "--json")["results"]] == names[1:]
    assert run("rollback", 1, "--json")["version"] == 1
    assert "rolled back" in run("log")
    assert "Nothing was forgotten" in run("forget", names[1], status=2, stdin="no\n")
    assert run("forget", "--matching", "NOW 2958", "--json", stdin="y\n")["forgotten"] == names[1:]
    assert run("verify", "--json")["ok"]
    next((tmp_path / "memory/adapters").iterdir()).write_bytes(b"")
    assert "adapters" in run("verify", status=1)


def test_a_fact_is_remembered_corrected_shown_and_forgotten(run):
    def texts(*arguments):
        return [note["text"] for note in run("notes", *arguments, "--json")["notes"]]

    (old,) = run("remember", "My locker is 7316.", "--date", "2026-03-09T20:30-07:00", "--preset", "tiny", "--json")[
        "notes"
    ]
    assert (old["date"], old["current"]) == ("2026-03-10T03:30:00+00:00", True)
    (new,) = run("remember", "It is 2958.", "--replaces", old["id"][:6], "--json")["notes"]
    assert "Our heron is grey." in run("remember", "Our heron is grey.")
    assert texts() == ["It is 2958.", "Our heron is grey."]
    assert texts("heron")[0] == "Our heron is grey."
    assert "7316. (replaced)" in run("notes", "--all")
    assert "text: My locker is 7316." in run("show", old["id"])
    assert old["id"] in run("show", old["episode"])
    assert "Our heron is grey." in run("context", "Which heron?")
    assert run("context", "Which heron?", "--max-tokens", 1, "--json")["text"] == ""
    run("forget", new["id"], "--yes", "--no-rebuild")
    assert "It is 2958." not in texts("--all")


def test_train_notes_goes_on_after_the_model_that_it_finished(run, tmp_path, monkeypatch):
    from hybridmem.errors import HybridmemError
    from hybridmem.train.notes import run as training

    calls = []

    def train(job, data, out, epochs, seed, *_):
        calls.append((job, epochs, seed))
        if len(calls) == 2:
            raise HybridmemError("Cut short.")
        (out / f"{job}.safetensors").touch()
        return [2.0, 1.0]

    monkeypatch.setattr(training, "_train_one", train)
    command = ["train-notes", "--out", tmp_path / "out"]
    assert "holds no chats" in run(*command, "--data", tmp_path, status=2)
    run(*command, status=1)
    assert run(*command, "--json")["judge"]["losses"] == [2.0, 1.0]
    assert "judge" in run(*command, "--only", "judge", "--epochs", 3)
    assert calls == [("judge", 1.5, 0), ("kinds", 1.5, 0), ("kinds", 1.5, 0), ("judge", 3, 0)]
    assert (tmp_path / "out/losses.png").read_bytes().startswith(b"\x89PNG")


def test_the_time_left_is_the_outer_stage_s_and_a_resumed_one_counts_from_where_it_began():
    left = TimeLeft()
    assert left.after("Episodes", 10, 20, now=0) == ""
    assert left.after("Episodes", 11, 20, now=20) == "about 3 min left"
    assert left.after("Adapters", 0, 4, now=150) == "about 50 s left"
    assert left.after("Auditing", 0, 1, now=201) == ""


def test_chat_saves_resumes_and_forks(run):
    chat = ["chat", "--preset", "tiny", "--max-tokens", 2, "--json"]
    name = run(*chat, stdin="One.\n/save\n")["saved"]
    forked = run(*chat, "--resume", name, "--fork", stdin="Two.\n")["episode"]["id"]
    resumed = run(*chat, "--resume", name, stdin="Three.\n")["episode"]["id"]
    said = [
        [t["content"] for t in run("show", one, "--json")["turns"] if t["role"] == "user"] for one in (forked, resumed)
    ]
    assert said == [["One.", "Two."], ["Three."]]


def test_a_dry_run_writes_nothing(run, tmp_path):
    (episode,) = run("learn", "--dry-run", DATA / "text/notes_utf16.txt", "--json")["episodes"]
    assert [turn["role"] for turn in episode["turns"]] == ["document"]
    assert "Drévenholt" in episode["turns"][0]["content"]
    assert not (tmp_path / "memory").exists()


@pytest.mark.parametrize("small", [True, slow(False)])
def test_doctor_checks_every_kernel(run, monkeypatch, small):
    if small:
        monkeypatch.setattr(check, "_SHAPE", Shape(2, 1, 16, 32, 48, 300, window=24, chunk=19, block=19, rank=4))
    report = run("doctor", "--json")
    assert report["ok"]
    checked = {backend["name"]: {kernel["name"] for kernel in backend["kernels"]} for backend in report["backends"]}
    assert checked["triton"] == checked["sdpa"] > {"attention forward", "attention second order", "FP8 product forward"}
    assert not checked["flash"]


@pytest.mark.slow
def test_the_demo_asks_a_new_process_and_leaves_the_user_s_memory_alone(run, tmp_path):
    result = run("demo", "--preset", "tiny", "--json", "--plot", tmp_path / "demo.png")
    before, slept, forgot = result["sequel"].values()
    assert slept < before == forgot
    assert result["digests"][0] == result["digests"][2] != result["digests"][1]
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")
    assert not (tmp_path / "memory").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ask", "Hi", "--set", "windw=3"], "Unknown config key 'windw'"),
        (["log", "--set", "window"], "KEY=VALUE"),
        (["show", "beef"], "no episode"),
        (["show", "nbeef"], "no note"),
        (["notes", " "], "some text"),
        (["remember", "Hi.", "--date", "soon"], "not a date"),
        (["remember", "Hi.", "--replaces", "nbeef"], "no note"),
        (["remember", "Hi.", "--reader", "http://me:secret@localhost/v1"], "HYBRIDMEM_READER_KEY"),
        (["context", " "], "some text"),
        (["train-notes", "--out", "unused", "--epochs", "nan"], "above 0"),
        (["rollback", "7"], "no version 7"),
        (["diff", "x"], "not a version"),
        (["forget", "--matching", " ", "--yes"], "blank"),
        (["verify"], "no memory"),
        (["ask"], "either a question or"),
        (["ask", "Hi", "--recall", "tea"], "Choose both, weights, archive or none"),
        (["ask", "Hi", "--device", "tpu"], "no device 'tpu'"),
        (["ask", "Hi", "--device", "cuda:99"], "not available"),
        (["ask", "Hi", "--backend", "magic"], "no back end"),
        (["sleep", "--gate", "whim"], "no gate 'whim'"),
        (["score", DATA / "edge/empty.txt"], "at least 2 tokens"),
        (["score", DATA / "text/notes.txt", "--mode", "half"], "no mode"),
        (["learn", DATA / "edge/truncated.jsonl"], "line 2"),
        (["log", "--memory", DATA / "text/notes.txt"], "is a file"),
    ],
)
def test_bad_input_exits_with_2_and_one_line(run, arguments, message, tmp_path):
    last = run(*arguments, "--preset", "tiny", status=2).splitlines()[-1]
    assert last.startswith("Error: ")
    assert message in last
    assert not (tmp_path / "memory").exists()


@pytest.mark.parametrize(
    "arguments", [["--help"], ["log"], ["notes"], ["search", "kite"], ["learn", "--dry-run", DATA / "text/notes.txt"]]
)
def test_light_commands_do_not_import_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "hybridmem", *arguments]
    imported = {
        line.split("|")[-1].strip()
        for line in subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    }
    assert "hybridmem.cli" in imported
    assert "torch" not in imported


def test_a_command_with_nothing_to_do_loads_no_model(run, chat_file, monkeypatch):
    chat = chat_file("My kite is red.")
    run("learn", chat, "--preset=tiny")
    run("sleep", "--no-rehearse")
    monkeypatch.setattr("hybridmem.model.loading.load", None)
    idle = [["learn", chat], ["sleep"], ["forget", "--matching=zebra", "--yes"]]
    for arguments in [*idle, ["show", 1], ["diff", 0, 1], ["verify"], ["rollback", 0]]:
        run(*arguments)
    log = run("log", "--json")
    assert (log["head"], len(log["versions"]), len(log["episodes"])) == (None, 1, 1)


@pytest.mark.slow
def test_bench_latency_measures_each_system_and_draws_it(run, tmp_path):
    report = run("bench", "latency", "--preset", "tiny", "--lengths", "40", "--out", tmp_path / "out", "--json")
    assert [(row["system"], row["length"]) for row in report["rows"]] == [("hybrid", 40), ("window", 40), ("full", 40)]
    for row in report["rows"]:
        assert row["measured"]
        assert min(row["prefill_tokens_per_s"], row["decode_ms_per_token"], row["peak_memory_bytes"]) > 0
    assert json.loads((tmp_path / "out/latency.json").read_text()) == report
    assert (tmp_path / "out/latency.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("lengths", ["", "0", "-4", "4k,x", "1e9", "999M"])
def test_bench_latency_refuses_a_bad_length(run, lengths):
    assert "is not a length" in run("bench", "latency", f"--lengths={lengths}", status=2)


@pytest.mark.slow
def test_bench_server_finds_every_exchange_in_its_own_memory(run):
    report = run("bench", "server", "--clients", 3, "--abandoning", 1, "--rounds", 2, "--json")
    assert (report["alone"]["requests"], report["lost"], report["mixed"]) == (4, 0, 0)
    assert report["large_stored"] == report["large_sent"] > 0


def test_bench_kernels_times_each_against_a_peer(run):
    rows = run("bench", "kernels", "--preset", "tiny", "--json")["kernels"]
    assert all(row["rate"] > 0 for row in rows)
    assert {row["implementation"] for row in rows if row["name"] == "attention forward"} == {"sdpa", "reference"}
