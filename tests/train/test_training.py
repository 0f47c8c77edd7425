"""Whole runs on the tiny model, in this process and under real launchers on loopback."""

import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
from importlib import resources
from pathlib import Path

import pytest
import safetensors.torch
import torch

from hybridmem import Agent, HybridmemError, InputError, texts
from hybridmem.config import from_preset, override, resolve
from hybridmem.host.progress import silent
from hybridmem.train.meta import loop, objective
from support import close, save_random_llama

pytestmark = pytest.mark.usefixtures("brief")

# Four chunks in a sequence, since the time goes by chunks.
SETTINGS = {"chunk": 16, "train.windows": 4, "train.validation": 1}
SETTINGS |= {"train.rank": 2, "train.checkpoint_every": 1, "train.learning_rate": 0.01}
PROSE = "\n\n".join(texts.load("generic")["audit"])


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "book.txt"
    path.write_text(PROSE)
    return path


def train(book, out, steps=6, settings=None, progress=silent, **options):
    config = override(from_preset("tiny"), SETTINGS | (settings or {}))
    return loop.train(loop.Job(config, [str(book)], out, steps, device="cpu", **options), progress)


def log(out):
    return [json.loads(line) for line in (out / "log.jsonl").read_text().splitlines()]


def offsets(out):
    """Of the last checkpoint, in full precision."""
    return safetensors.torch.load_file(max((out / "checkpoints").iterdir()) / "offsets.safetensors")


def same(one, other):
    return all(torch.equal(tensor, offsets(other)[name]) for name, tensor in offsets(one).items())


@pytest.fixture(scope="module")
def whole(book, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    return out, train(book, out)


@pytest.fixture(scope="module")
def half(book, tmp_path_factory):
    out = tmp_path_factory.mktemp("half")
    train(book, out, stop_at=3)
    return out


@pytest.fixture
def paused(half, tmp_path):
    """`tmp_path` holds a run that has taken three steps of six."""
    shutil.copytree(half, tmp_path, dirs_exist_ok=True)


def test_tuning_raises_the_rates_together_while_validation_improves(book, tmp_path):
    run = train(book, tmp_path, 1, {"train.tune_rate": True, "fast.rate": 0.005})
    rate = safetensors.torch.load_file(tmp_path / "init.safetensors")["model.layers.3.mlp.down_proj.rate"]
    assert float(rate.exp()) == pytest.approx(run["rate_factor"], rel=0.05)
    assert run["rate_factor"] > 1


def test_training_lowers_the_validation_loss_and_logs_it_by_position(whole):
    out, run = whole
    before, after = (entry for entry in log(out) if "validation_loss" in entry)
    assert after["validation_loss"] < before["validation_loss"]
    assert [part["start"] for part in after["validation_by_position"]] == list(range(0, 64, 16))
    assert (run["first_step"], run["last_step"], run["skipped"]) == (1, 6, 0)
    assert json.loads((out / "run.json").read_text())["digest"] == run["digest"]
    assert any((out / "tensorboard").iterdir())
    assert len(list((out / "checkpoints").iterdir())) == 2


def test_the_log_has_the_gradient_s_norm_the_peak_memory_and_the_loss_with_learning_off(book, whole, tmp_path):
    first, step = log(whole[0])[:2]
    assert step["peak_memory_bytes"] > 1e6
    train(book, tmp_path / "control", steps=1, settings={"train.inner": False})
    control = log(tmp_path / "control")[0]
    assert first["validation_loss_learning_off"] == pytest.approx(control["validation_loss"])
    assert first["validation_loss"] < first["validation_loss_learning_off"]

    # With no clipping, Adam's first moment after one step is a tenth of the gradient.
    (tmp_path / "unclipped.json").write_text('{"gradient_clipping": 0}')
    train(book, tmp_path / "run", stop_at=1, deepspeed=tmp_path / "unclipped.json")
    state = safetensors.torch.load_file(tmp_path / "run/checkpoints/step-00000001/rank-0.safetensors")
    moments = torch.cat([tensor for name, tensor in state.items() if name.endswith(".exp_avg")])
    assert step["gradient_norm"] == pytest.approx(10 * float(moments.norm()), rel=1e-4)


def test_a_batch_of_unequal_documents_trains_like_accumulation_and_resumes_exactly(tmp_path):
    data = tmp_path / "documents.json"
    data.write_text(json.dumps([{"text": PROSE[100 * n : 100 * n + 50 + 16 * (n % 2)]} for n in range(10)]))
    shared = {"train.boundaries": 0.5, "train.validation": 0}
    batched = shared | {"train.batch": 3}
    one_by_one = train(data, tmp_path / "rows", 2, shared | {"train.accumulation": 3})
    together = train(data, tmp_path / "batch", 2, batched)
    assert together["sequences"] == 10
    assert together["tokens"] == one_by_one["tokens"] < 6 * 64
    close(moved(tmp_path / "batch"), moved(tmp_path / "rows"), 5e-3)

    train(data, tmp_path / "paused", 2, batched, stop_at=1)
    with pytest.raises(InputError, match=r"made with train\.batch = 3"):
        train(data, tmp_path / "paused", 2, shared, resume=True)
    train(data, tmp_path / "paused", 2, batched, resume=True)
    assert same(tmp_path / "paused", tmp_path / "batch")


def test_a_team_can_read_shards_and_runs_but_not_a_memory_made_from_them(book, run, tmp_path, chat_file):
    def modes(folder):
        return {stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.rglob("*")]}

    umask = os.umask(0o027)
    try:
        run("prepare", book, "--out", tmp_path / "shards", "--preset=tiny")
        train(tmp_path / "shards", tmp_path / "run", steps=1)
        Agent(tmp_path / "memory", preset="tiny", init=tmp_path / "run").learn(chat_file("My kite is red."))
    finally:
        os.umask(umask)
    assert modes(tmp_path / "shards") == modes(tmp_path / "run") == {0o640, 0o750}
    assert modes(tmp_path / "memory" / "init.safetensors") == {0o600}
    assert stat.S_IMODE((tmp_path / "memory").stat().st_mode) == 0o700


@pytest.mark.parametrize("damage", [pytest.param("none", marks=pytest.mark.slow), "no manifest", "flipped bit"])
def test_three_steps_and_three_more_equal_six(book, whole, paused, tmp_path, damage):
    last = tmp_path / "checkpoints" / "step-00000003"
    if damage == "no manifest":
        (last / "manifest.json").unlink()
    elif damage == "flipped bit":
        content = bytearray((last / "rank-0.safetensors").read_bytes())
        content[-1] ^= 1
        (last / "rank-0.safetensors").write_bytes(content)
    assert train(book, tmp_path, resume=True)["first_step"] == (4 if damage == "none" else 3)
    assert same(tmp_path, whole[0])
    assert [entry.get("loss") for entry in log(tmp_path)] == [entry.get("loss") for entry in log(whole[0])]


@pytest.mark.parametrize(
    ("chunks", "last_step"),
    [
        pytest.param(2, 0, id="validating", marks=pytest.mark.slow),
        pytest.param(8 + 8 + 2, 1, id="forward"),
        pytest.param(8 + 8 + 6, 1, id="backward"),
    ],
)
def test_sigterm_in_mid_step_leaves_a_checkpoint_of_the_step_before(
    book, half, tmp_path, monkeypatch, chunks, last_step
):
    """A launcher kills its ranks soon after, so no further chunk may be started."""
    calls, read = [], objective.read_chunk

    def reading(*arguments):
        calls.append(1)
        if len(calls) == chunks:
            os.kill(os.getpid(), signal.SIGTERM)
        return read(*arguments)

    monkeypatch.setattr(objective, "read_chunk", reading)
    settings = {"train.checkpoint_every": 100}
    run = train(book, tmp_path, settings=settings)
    assert (run["last_step"], run["interrupted"], run["skipped"], len(calls)) == (last_step, True, 0, chunks)
    assert train(book, tmp_path, settings=settings, stop_at=3, resume=True)["first_step"] == last_step + 1
    assert same(tmp_path, half)
    assert [entry.get("loss") for entry in log(tmp_path)] == [entry.get("loss") for entry in log(half)]


def test_a_step_that_is_not_finite_is_skipped_and_counted(book, paused, tmp_path, monkeypatch):
    before, losses = offsets(tmp_path), objective.losses
    with monkeypatch.context() as patch:
        patch.setattr(objective, "losses", lambda *given: losses(*given) * torch.inf)
        assert train(book, tmp_path, stop_at=4, resume=True)["skipped"] == 1
    assert all(torch.equal(tensor, before[name]) for name, tensor in offsets(tmp_path).items())
    assert train(book, tmp_path, stop_at=5, resume=True)["skipped"] == 1
    assert all(tensor.isfinite().all() for tensor in offsets(tmp_path).values())


def test_what_would_lose_or_spoil_a_run_is_refused(book, whole, tmp_path):
    with pytest.raises(InputError, match="already holds a run"):
        train(book, whole[0])
    with pytest.raises(InputError, match=r"made with train\.order = 2"):
        train(book, whole[0], settings={"train.order": 1}, resume=True)
    with pytest.raises(InputError, match="w8a8 is for inference"):
        train(book, tmp_path, settings={"dtype": "w8a8"})


@pytest.mark.parametrize(
    ("settings", "file", "message"),
    [
        ({"train.zero": 3}, {}, "ZeRO stage 3"),
        ({}, {"zero_optimization": {"stage": 3}}, "ZeRO stage 3"),
        ({"train.zero": 0, "train.bf16": True}, {}, "no fp32 master weights"),
        ({"train.zero": 0}, {"bf16": {"enabled": True}}, "no fp32 master weights"),
        ({}, {"fp16": {"enabled": True}}, "loss scaling"),
        ({}, {"zero_optimization": {"offload_optimizer": {"device": "cpu"}}}, "offload_optimizer is not supported"),
        ({}, {"zero_optimization": {"cpu_offload": True}}, "cpu_offload is not supported"),
    ],
)
def test_deepspeed_settings_that_cannot_work_are_refused(book, tmp_path, settings, file, message):
    (tmp_path / "own.json").write_text(json.dumps(file))
    with pytest.raises(InputError, match=message):
        train(book, tmp_path, settings=settings, deepspeed=tmp_path / "own.json")


@pytest.mark.parametrize("setting", ["learning_rate=1e30", pytest.param("learning_rate=1e6", marks=pytest.mark.slow)])
def test_a_run_that_diverges_fails_and_writes_no_result(book, tmp_path, run, setting):
    flags = [f"--set={key}={value}" for key, value in SETTINGS.items()] + [f"--set=train.{setting}"]
    said = run("train", "--preset=tiny", "--data", book, "--out", tmp_path, "--steps=2", "--resume", *flags, status=1)
    assert "starts afresh" in said
    assert "diverged" in said
    assert not (tmp_path / "init.safetensors").exists()


def test_a_run_that_ends_far_worse_than_it_began_fails(book, paused, tmp_path, monkeypatch):
    losses = objective.losses
    monkeypatch.setattr(objective, "losses", lambda *given: losses(*given) * 2)
    with pytest.raises(HybridmemError, match="validation loss rose"):
        train(book, tmp_path, steps=4, resume=True)


def test_a_run_in_which_no_step_was_finite_fails(book, tmp_path, monkeypatch):
    losses = objective.losses
    monkeypatch.setattr(objective, "losses", lambda *given: losses(*given) * torch.inf)
    with pytest.raises(HybridmemError, match="no step was finite"):
        train(book, tmp_path, steps=1)


def test_a_run_can_start_from_another_s_result(book, whole, tmp_path):
    train(book, tmp_path, steps=1, settings={"init": str(whole[0])})
    assert log(tmp_path)[0]["validation_loss"] == pytest.approx(whole[1]["validation_loss"], abs=2e-3)


def test_an_initialisation_brings_its_own_preset_where_no_model_is_named(whole):
    assert resolve(None, None, None, {"init": str(whole[0])}, None).model == "tiny"


def test_an_initialisation_is_tied_to_its_base_and_a_memory_to_its_initialisation(whole, tmp_path, chat_file):
    save_random_llama(tmp_path / "other")
    with pytest.raises(InputError, match="made for another base"):
        Agent(None, preset="tiny", model=tmp_path / "other", init=whole[0]).ask("Hi")
    (tmp_path / "init.safetensors").write_bytes((whole[0] / "init.safetensors").read_bytes())
    agent = Agent(tmp_path / "memory", preset="tiny", init=tmp_path)
    agent.learn(chat_file("My kite is red."))
    wanted = agent.score(PROSE[:99]).loss
    (tmp_path / "init.safetensors").unlink()
    assert (
        Agent(tmp_path / "memory").score(PROSE[:99]).loss == wanted != Agent(None, preset="tiny").score(PROSE[:99]).loss
    )
    with pytest.raises(InputError, match="another initialisation"):
        Agent(tmp_path / "memory", init="none").ask("Hi")


@pytest.mark.parametrize("content", [b"", b"not a file of tensors", safetensors.torch.save({"a": torch.ones(1)})])
def test_a_file_that_is_no_initialisation_is_named(tmp_path, content):
    (tmp_path / "init.safetensors").write_bytes(content)
    with pytest.raises(InputError, match=r"init\.safetensors is damaged, or is not an initialisation"):
        Agent(None, preset="tiny", init=tmp_path)


@pytest.mark.parametrize("rank", [pytest.param(2, marks=pytest.mark.slow), 0])
def test_an_export_carries_the_initialisation_into_stock_peft(book, tmp_path, chat_file, rank):
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    train(book, tmp_path / "run", steps=1, settings={"train.rank": rank})
    agent = Agent(tmp_path / "memory", preset="tiny", init=tmp_path / "run", device="cpu")
    agent.learn(chat_file("My kite is red."))
    agent.sleep()
    stock = PeftModel.from_pretrained(
        AutoModelForCausalLM.from_pretrained(agent.runtime.base.location), agent.export(tmp_path / "peft")
    )
    ids = torch.tensor([agent.runtime.template.document(PROSE[:16]).ids])
    # One chunk, in which nothing is learned yet.
    close(stock(ids).logits.detach(), agent.to_transformers()[0](ids).logits.detach())


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_one_rank_under_deepspeed_matches_plain_pytorch(book, half, tmp_path, monkeypatch):
    group = {"RANK": 0, "LOCAL_RANK": 0, "WORLD_SIZE": 1, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    for name, value in (group | {"GLOO_SOCKET_IFNAME": "lo", "DS_ACCELERATOR": "cpu"}).items():
        monkeypatch.setenv(name, str(value))
    assert train(book, tmp_path, stop_at=3)["identity"]["layout"] == "1 ranks, ZeRO 2, fp32"
    close(moved(tmp_path), moved(half), 5e-3)
    assert gradient_norms(tmp_path) == pytest.approx(gradient_norms(half), rel=1e-2)


def gradient_norms(out):
    return [entry["gradient_norm"] for entry in log(out) if "loss" in entry]


def test_the_slurm_script_gives_each_rank_its_place_and_its_cores(tmp_path):
    stand_ins = {
        "scontrol": "echo node1; echo node2",
        "srun": 'while [[ $1 == --* ]]; do echo "$1"; shift; done; SLURM_PROCID=9 SLURM_LOCALID=1 "$@"',
        "hybridmem": 'echo "$MASTER_ADDR $WORLD_SIZE $RANK $LOCAL_RANK"; printf "%s|" "$@"',
    }
    for name, body in stand_ins.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (tmp_path / name).chmod(0o700)
    slurm = {"SLURM_JOB_NODELIST": "node[1-2]", "SLURM_NTASKS": "16", "SLURM_CPUS_PER_TASK": "8"}
    script = resources.files("hybridmem.configs") / "recipes" / "train.slurm"
    environment = slurm | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    lines = subprocess.check_output(["bash", script, "r.yaml", "my shards", "run", "7"], env=environment, text=True)
    *flags, place, arguments = lines.splitlines()
    assert "--cpus-per-task=8" in flags
    assert place == "node1 16 9 1"
    assert arguments == "train|--config|r.yaml|--data|my shards|--out|run|--steps|7|--resume|"


def launch(launcher, book, out, *arguments, module="hybridmem", **settings):
    port = free_port()
    start = {
        "torchrun": [
            "torch.distributed.run",
            "--nproc-per-node=2",
            "--master-addr=127.0.0.1",
            f"--master-port={port}",
            "-m",
        ],
        "deepspeed": [
            "deepspeed.launcher.runner",
            "--num_accelerators=2",
            "--master_addr=127.0.0.1",
            f"--master_port={port}",
            "--module",
        ],
    }[launcher]
    chosen = SETTINGS | {"train.accumulation": 2, "train.batch": 2}
    chosen |= {f"train.{key}": value for key, value in settings.items()}
    command = [sys.executable, "-m", *start, module, "train", "--preset=tiny", "--device=cpu", "--steps=3"]
    command += ["--data", book, "--out", out, *(f"--set={key}={value}" for key, value in chosen.items()), *arguments]
    loopback = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "DS_ACCELERATOR": "cpu"}
    loopback["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    done = subprocess.run(command, env=os.environ | loopback, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads((out / "run.json").read_text())


@pytest.fixture(scope="module")
def plain(book, tmp_path_factory):
    out = tmp_path_factory.mktemp("plain")
    train(book, out, steps=3, settings={"train.accumulation": 8})
    return out


def moved(out):
    return torch.cat([tensor.float() for _, tensor in sorted(offsets(out).items())])


@pytest.mark.slow
@pytest.mark.parametrize(("launcher", "stage"), [("torchrun", 0), ("deepspeed", 1)])
def test_two_deepspeed_ranks_match_plain_pytorch(book, plain, tmp_path, launcher, stage):
    assert launch(launcher, book, tmp_path, zero=stage)["identity"]["layout"] == f"2 ranks, ZeRO {stage}, fp32"
    close(moved(tmp_path), moved(plain), 5e-3)
    assert gradient_norms(tmp_path) == pytest.approx(gradient_norms(plain), rel=1e-2)


@pytest.mark.slow
def test_zero_2_matches_plain_pytorch_across_a_signal_to_one_rank_and_loads_without_deepspeed(book, plain, tmp_path):
    run = launch("deepspeed", book, tmp_path, module="stopped_rank", checkpoint_every=100)
    assert (run["last_step"], run["interrupted"]) == (1, True)
    assert launch("torchrun", book, tmp_path, "--resume")["first_step"] == 2
    close(moved(tmp_path), moved(plain), 5e-3)
    script = (
        "import sys; sys.modules['deepspeed'] = None; from hybridmem import Agent; "
        "print(*(Agent(None, preset='tiny', init=init).score(sys.argv[1]).loss for init in sys.argv[2:]))"
    )
    shown = subprocess.run(
        [sys.executable, "-c", script, PROSE[:200], tmp_path, plain, "none"], capture_output=True, check=True
    )
    loaded, wanted, untrained = map(float, shown.stdout.split())
    assert abs(loaded - wanted) < 1e-3 < 0.02 < abs(loaded - untrained)


@pytest.mark.slow
def test_bf16_resumes_bit_for_bit_from_its_master_weights(book, plain, tmp_path):
    launch("torchrun", book, tmp_path, bf16=True)
    straight = moved(tmp_path)
    (tmp_path / "checkpoints/step-00000003/manifest.json").unlink()
    assert launch("torchrun", book, tmp_path, "--resume", bf16=True)["first_step"] == 3
    assert torch.equal(moved(tmp_path), straight)
    assert (straight - moved(plain)).norm() < 0.1 * straight.norm()
