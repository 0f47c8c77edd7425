"""A memory's life at the 8B's shape, on a stand-in for a GPU. Triton's launchers run, and its kernels do not."""

from dataclasses import replace

import pytest
import torch
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction

from hybridmem import Agent
from hybridmem.agent import exchanges
from hybridmem.agent.exchanges import Exchange
from hybridmem.agent.live import Limits, Live
from hybridmem.engine.conversation import Conversation, most_bytes
from hybridmem.host import shapes
from hybridmem.kernels import ops, tiles
from hybridmem.model import calibration, checkpoint, loading, synthetic
from hybridmem.model.decode import Row
from hybridmem.model.llama import EMBEDDING, HEAD
from hybridmem.model.read import read
from hybridmem.model.sampling import Sampling
from hybridmem.model.state import start
from hybridmem.recall import reciting
from hybridmem.records import Turn
from hybridmem.server import memories
from hybridmem.server.jobs import Jobs
from hybridmem.train.meta import backends, parameters
from stand_in import META, StandIn
from support import tokens

GB = 1e9
H100_BYTES = 78 * 2**30
NOTES = {"judge": "overlap", "embedder": "hashed"}
SETTINGS = {"notes": NOTES, "sleep.min_surprise": 0}


@pytest.fixture
def device(monkeypatch):
    # A few letters, and then the tokens that end a reply and a recital.
    device, select = StandIn([*b"stand", 257, 256]), ops.select

    def weights(described, where, dtype, quantised):
        made = {
            name: torch.empty(size, device=where, dtype=dtype) for name, size in checkpoint.shapes(described).items()
        }
        return {HEAD: made[EMBEDDING]} | made

    for kind in (JITFunction, InterpretedFunction):
        monkeypatch.setattr(kind, "run", lambda kernel, *args, **_: device.launch(kernel.fn.__name__, args))
    monkeypatch.setattr(tiles, "INTERPRETED", False)
    monkeypatch.setattr(ops, "select", lambda name, *where: select("triton" if name == "auto" else name, *where))
    monkeypatch.setattr(loading, "choose_device", lambda *_: (META, torch.bfloat16))
    monkeypatch.setattr(synthetic, "weights", weights)
    monkeypatch.setattr(checkpoint, "fingerprint", lambda _: "stand-in")
    monkeypatch.setattr(calibration, "calibrate", lambda base, *_: calibration.with_stand_in_statistics(base.model))
    with device:
        yield device


@pytest.fixture
def agent(device, tmp_path):
    return Agent(tmp_path / "memory", preset="llama-3.1-8b", model="random:llama-3.1-8b", settings=SETTINGS)


def test_the_stand_in_keeps_a_gpu_s_rules_and_counts(device):
    there, here = torch.ones(1000, device=META), torch.ones(1000)
    for wrong in (lambda: there + here, lambda: torch.cat([there, here]), lambda: here[there.long()]):
        with pytest.raises(RuntimeError, match="on the host"):
            wrong()
    with pytest.raises(RuntimeError, match="swiglu_kernel was given a tensor on the host"):
        ops.select("triton", META, torch.float32).swiglu(there, here)
    device.costs()
    for _ in range(3):
        (there * here.sum()).cpu()
    here.to(META, non_blocking=True)
    assert vars(device.costs()) == {"peak_bytes": 8000, "to_host_bytes": 12_000, "to_device_bytes": 4000, "syncs": 3}


def test_reading_and_decoding_never_wait_and_their_memory_levels_off(agent, device):
    model = agent.runtime.learner
    model = replace(model, config=replace(model.config, window=2048))
    loaded = device.costs()
    assert 16.0 * GB < loaded.peak_bytes < 16.5 * GB
    state, peaks = start(model), []
    for length in (4096, 4096, 4096, 9):
        state = read(model, state, tokens(length))[1]
        peaks.append(costs := device.costs())
        assert (costs.syncs, costs.to_host_bytes) == (0, 0)
        assert costs.to_device_bytes < 16 * length + 2000
    assert peaks[2].peak_bytes < 1.01 * peaks[1].peak_bytes < 36 * GB
    row = Row(model, state, 100)
    for token in range(2):
        row.step(token)
    assert device.costs().syncs == 0


@pytest.mark.parametrize(("length", "sessions"), [(2048, 64), pytest.param(12_288, 20, marks=pytest.mark.slow)])
def test_an_h100_holds_so_many_conversations(agent, device, length, sessions):
    """Past the window and one more chunk, a state grows no further."""
    model = agent.runtime.learner
    loaded = device.live_bytes
    conversation = Conversation.open(model, None, ()).read(tokens(length)[0].tolist())
    held = device.live_bytes - loaded
    room = memories._OF_A_GPU * (H100_BYTES - loaded)
    print(f"{held / GB:.2f} GB each, and room for {room / held:.1f}")
    assert conversation.size() <= most_bytes(model, length)
    assert sessions * held < room
    assert sessions * most_bytes(model, length if length < model.config.window else 10**9) < room


@pytest.mark.parametrize("small", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_memory_s_life_fits_and_moves_little(agent, device, chat_file, monkeypatch, small):
    if small:
        monkeypatch.setitem(shapes.SHAPES, "llama-3.1-8b", (258, 128, 512, 4, 4, 2, 32, False))
        monkeypatch.setattr(reciting, "_STEPS", 4)

    def chat():
        with agent.session() as session:
            session.say("My kite is red.", max_tokens=3)

    def serve():
        exchange = Exchange([Turn("user", "Say something.")], Sampling(max_tokens=3), "both", 0)
        line = Jobs(1)
        assert list(exchanges.reply(Live(Limits()), "ada", agent.runtime, exchange, line))

    stages = {
        "load": lambda: agent.runtime.learner,
        "learn": lambda: agent.learn(chat_file("My greyhound is called Quill.")),
        "chat": chat,
        "sleep": agent.sleep,
        "ask": lambda: agent.ask("What is my greyhound called?", recall="weights", max_tokens=3),
        "serve": serve,
        "forget": lambda: agent.forget(matching="kite"),
    }
    costs = {name: (stage(), device.costs())[1] for name, stage in stages.items()}
    print(*(f"{name}: {cost}" for name, cost in costs.items()), sep="\n")
    assert agent.log().head is not None
    assert max(cost.peak_bytes for cost in costs.values()) < (0.05 if small else 23) * GB
    assert costs["learn"].to_host_bytes < (2e4 if small else 1e6)
    assert device.live_bytes < 1.02 * costs["load"].peak_bytes + 2e6


@pytest.mark.parametrize("small", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_meta_training_step_stays_on_the_device(agent, device, monkeypatch, small):
    if small:
        monkeypatch.setitem(shapes.SHAPES, "llama-3.1-8b", (258, 128, 512, 4, 4, 2, 32, False))
    model = backends.for_training(agent.runtime.learner)
    trained = parameters.Parameters(model, parameters.untrained(model))
    optimiser = torch.optim.AdamW(trained.groups())
    device.costs()
    trained([[[1] * (2 * model.config.chunk + 1)]]).backward()
    optimiser.step()
    print(costs := device.costs())
    assert all(offset.grad.is_meta for offset in trained.offsets)
    assert costs.to_host_bytes < 1000
    assert costs.peak_bytes < (1 if small else 70) * GB
