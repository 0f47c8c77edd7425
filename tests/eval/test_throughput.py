import pytest

from hybridmem.eval.bench import throughput
from hybridmem.eval.bench.throughput import Session
from support import slow


def test_figures_follow_from_when_the_tokens_came():
    figures = throughput._figures([Session(1.0, 10, [11, 12, 14], 3, 64), Session(3.0, 11, [12, 13, 15], 7, 64)])
    assert (figures["tokens"], figures["tokens_per_s"], figures["longest_pause_s"]) == (10, 2, 2)
    assert figures["first_token_p95_s"] == pytest.approx(2.9)


@pytest.mark.parametrize(
    ("systems", "reading"),
    [("engine,transformers", "--no-read-once"), ("engine", "--read-once"), slow("server", "--no-read-once")],
)
def test_each_system_writes_every_token_of_every_session(run, tmp_path, systems, reading):
    flags = "--preset=tiny", "--sessions=1,3", "--lengths=20", "--decode-tokens=5", f"--systems={systems}"
    rows = run("bench", "throughput", *flags, reading, "--out", tmp_path, "--json")["rows"]
    wanted = [(name, count, 5 * count) for name in systems.split(",") for count in (1, 3)]
    assert [(row["system"], row["sessions"], row["tokens"]) for row in rows] == wanted
    assert (tmp_path / "throughput.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("flag", "cause"),
    [("--systems=vllm", "no system 'vllm'"), ("--sessions=65", "at most 64"), ("--url=a", "as in --url")],
)
def test_what_cannot_be_timed_is_refused(run, flag, cause):
    assert cause in run("bench", "throughput", "--preset=tiny", flag, status=2)
