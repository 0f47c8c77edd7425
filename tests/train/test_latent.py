"""The latent tokens, on the tiny model."""

import json
import shutil

import pytest
import torch

from hybridmem import Agent
from hybridmem.errors import InputError
from hybridmem.records import Episode, Turn
from hybridmem.train import fitting
from hybridmem.train.experiments.latent import run as training
from hybridmem.train.experiments.latent.memory import LatentMemory
from hybridmem.train.notes import jobs

JOBS = """#
U: I must [G clean the carpet stain]. [D Vinegar failed].
A: Then [S1 try peroxide].
U: Will do.
##
U: On the carpet stain: [D1 peroxide failed]. I will [S2 rent a steamer].
R: [R Where were we] with [T the carpet stain]?
#
U: I want to [G speed up nightly import]. I will [S1 use batching].
R: [R Where were we] with [T the nightly import]?
"""
CHATS = [
    Episode("chat", (Turn("user", "The carpet stain stays. I will try peroxide."),), "2026-03-01T10:00:00"),
    Episode("chat", (Turn("user", "The carpet stain stays. I will try steam."),), "2026-03-02T10:00:00"),
    Episode("chat", (Turn("user", "Nightly import crawls, so use batching."),), "2026-03-03T10:00:00"),
]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    (folder / "jobs.txt").write_text(JOBS)
    return folder


@pytest.fixture(scope="module")
def runtime():
    return Agent(None, preset="tiny", backend="sdpa").runtime


@pytest.fixture(scope="module")
def weights(runtime, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("weaver")
    training.train(runtime, data, folder, 1)
    return folder


def test_a_job_is_resumed_from_the_saved_tokens_of_its_latest_chat(runtime, weights, tmp_path):
    for chat in CHATS:
        LatentMemory(runtime, tmp_path, weights).save(chat)
    memory = LatentMemory(runtime, tmp_path, weights)
    assert memory.find("the carpet stain, and peroxide?").episode == CHATS[1].id
    assert memory.find("the nightly import?").episode == CHATS[2].id
    (tmp_path / f"{CHATS[1].id}.safetensors").unlink()
    assert memory.find("the carpet stain?").episode == CHATS[0].id


def test_the_embeddings_are_read_as_the_tokens_that_they_stand_for(runtime, weights, tmp_path):
    memory = LatentMemory(runtime, tmp_path, weights)
    table = runtime.reader.weights["model.embed_tokens.weight"]
    hint, space = (table[torch.tensor(runtime.template.fragment(text))] for text in ("Rug. ", " "))
    assert memory.reply("Go on", hint, 12) == memory.reply("ug. Go on", hint[:1], 12)
    assert memory.reply("Go on", hint, 12) != memory.reply("Go on", space, 12)


def test_training_the_weaver_lowers_both_losses_and_is_not_done_twice(run, data, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "plot", lambda curves: b"")
    command = ["train-latent", "--preset", "tiny", "--data", data, "--out", tmp_path / "out", "--epochs", 11, "--json"]
    report = run(*command)
    assert all(sum(report[stage][-2:]) < sum(report[stage][:2]) for stage in ("matching", "reward"))
    written = (tmp_path / "out/weaver.safetensors").stat().st_mtime_ns
    assert run(*command) == report
    assert (tmp_path / "out/weaver.safetensors").stat().st_mtime_ns == written
    assert "another epochs" in run(*command, "--epochs", 2, status=2)


def test_a_weaver_of_another_base_is_refused(runtime, tmp_path, weights):
    copied = shutil.copytree(weights, tmp_path / "other") / "weaver.safetensors"
    base = runtime.base.model.fingerprint
    copied.write_bytes(copied.read_bytes().replace(base.encode(), b"0" * len(base)))
    with pytest.raises(InputError, match="another base"):
        LatentMemory(runtime, tmp_path, copied.parent)


@pytest.mark.parametrize("line", ["U: [G unclosed", "X: what is this", "U: [Q no such span]"])
def test_a_bad_line_of_training_data_is_named(tmp_path, line):
    (tmp_path / "jobs.txt").write_text(f"#\n{line}\n")
    with pytest.raises(InputError, match="line 2"):
        jobs.load(tmp_path)


def test_the_control_reads_as_many_tokens_as_the_latent_system(run, weights, tmp_path):
    jobs = []
    for chat in CHATS[1:]:
        text = chat.turns[0].content
        chats = [{"date": chat.date, "turns": [text]}]
        jobs.append({"resume": text, "next": ["steam"], "dead_ends": [], "stale": [], "chats": chats})
    (tmp_path / "person.yaml").write_text(json.dumps({"jobs": jobs}))
    flags = ["--preset=tiny", f"--option=weights={weights}", "--option=max_tokens=4", "--json"]
    report = run(
        "eval", "continuity", "--data", tmp_path / "person.yaml", "--system=latent,latent_control,summary", *flags
    )
    sizes = {row["system"]: row["prompt_tokens"] for row in report["systems"]}
    assert sizes["latent"] == sizes["latent_control"] == 2 * 20 + sum(len(job["resume"]) for job in jobs)
