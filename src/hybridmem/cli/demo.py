"""The whole story in a few minutes: it learns as it reads, sleeps, remembers in a new process, and forgets."""

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from importlib import resources
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hybridmem import texts
from hybridmem.cli.options import Options, with_options
from hybridmem.cli.output import plain, print_json, print_table, show_progress
from hybridmem.errors import HybridmemError, InputError
from hybridmem.host import plots
from hybridmem.store.memory import Memory

if TYPE_CHECKING:
    from hybridmem.agent import Agent

_PRESET = "smollm2-135m"
_SESSIONS = 4
_SESSION_WINDOWS = 6
"""A session has this many characters for each token of the window."""
_PREFILL_BLOCKS = 6


@with_options
def demo(
    options: Options,
    plot: Annotated[Path, typer.Option(metavar="PNG", help="Where to draw the results.")] = Path("demo.png"),
) -> None:
    """Read, sleep, restart and forget, on smollm2-135m. The memory is temporary unless --memory names a new one."""
    if options.memory and Memory(options.folder).identity():
        raise InputError(
            f"{options.folder} already holds a memory, and the demo's facts are invented. Choose a new folder."
        )
    if not options.preset and not options.model:
        options = replace(options, preset=_PRESET)

    with tempfile.TemporaryDirectory(prefix="hybridmem-demo-") as name, show_progress() as progress:
        scratch = Path(name)
        folder = options.folder if options.memory else scratch / "memory"
        agent = options.agent(folder, progress)
        sessions, sequel = _write_texts(scratch, _SESSION_WINDOWS * agent.config.window)
        results = _read(options, agent, sessions)
        results |= _sleep_and_forget(options, agent, sessions, sequel)
        results |= _prefill(options, agent)
    if find_spec("matplotlib"):
        _draw(results, plot)
        _say(options, "", f"All three are drawn in {plot}.")
    if options.json:
        print_json(results)


def _write_texts(scratch: Path, characters: int) -> tuple[list[Path], Path]:
    """Cut this package's own source, which no model was trained on, into sessions and a sequel."""
    modules = sorted(Path(str(resources.files("hybridmem.store"))).glob("*.py"))
    source = "".join(module.read_text("utf-8") for module in modules)
    (scratch / "source").mkdir()
    paths = [*(scratch / "source" / f"part{number}.py" for number in range(_SESSIONS)), scratch / "sequel.txt"]
    for number, path in enumerate(paths):
        path.write_text(source[number * characters : (number + 1) * characters], "utf-8")
    return paths[:-1], paths[-1]


def _read(options: Options, agent: "Agent", sessions: list[Path]) -> dict[str, Any]:
    _say(options, "1. It reads hybridmem's own source, and trains its last layers as it goes.", "")
    text = "".join(path.read_text("utf-8") for path in sessions)
    off = agent.score(text, mode="window").by_position
    on = agent.score(text, mode="hybrid").by_position
    reading = [(still["end"], still["loss"], learning["loss"]) for still, learning in zip(off, on, strict=True)]
    _show(options, ["Tokens read", "Loss, learning off", "Loss, learning on"], reading)
    return {"reading": reading}


def _sleep_and_forget(options: Options, agent: "Agent", sessions: list[Path], sequel: Path) -> dict[str, Any]:
    sample = texts.load("demo")
    chat = sequel.with_name("chat.json")
    chat.write_text(json.dumps(sample["conversation"]))
    _say(options, "", "2. It sleeps on a chat, and then on that source. Surprise decides what is promoted.", "")
    agent.learn(chat)
    chat_alone = agent.sleep()
    losses = {"before the source": agent.score(sequel.read_text("utf-8")).loss}
    agent.learn(*sessions)
    slept = agent.sleep()
    names = {episode.id: Path(episode.source).name for episode in agent.log().episodes}
    decisions = []
    for decision in chat_alone.decisions + slept.decisions:
        decisions.append((names[decision.episode], decision.action, decision.reason))
    _show(options, ["Session", "Decision", "Why"], decisions)

    _say(options, "", "3. A new process finds the sequel easier. The chat is in the weights too.", "")
    losses["after a sleep"] = _run(options, agent.memory.folder, "score", str(sequel))["loss"]
    answers = agent.ask_all(sample["questions"], recall="weights", max_tokens=32)
    _show(options, ["Loss on the sequel", "Nats a token"], list(losses.items()))
    _show(options, ["Question", "Answer"], [(answer.question, answer.answer) for answer in answers])

    _say(options, "", "4. It forgets the source, which takes exactly that away.", "")
    forgot = agent.forget(source=sessions[0].parent)
    losses["after the forget"] = agent.score(sequel.read_text("utf-8")).loss
    digests = [(digest or "")[:16] for digest in (chat_alone.digest, slept.digest, forgot.digest)]
    rows = [(*pair, digest) for pair, digest in zip(losses.items(), digests, strict=True)]
    _show(options, ["Loss on the sequel", "Nats a token", "Digest of the weights"], rows)
    return {"sequel": losses, "digests": digests, "sleep": slept, "answers": answers, "forget": forgot}


def _prefill(options: Options, agent: "Agent") -> dict[str, Any]:
    """Time each block of one long prompt, with the window and learning, and with full attention and none."""
    import torch

    from hybridmem.model.read import read
    from hybridmem.model.state import start

    _say(options, "", "5. A token costs the same at any length. With full attention it does not.", "")
    hybrid = agent.runtime.learner
    block = 4 * hybrid.config.chunk
    full = agent.runtime.base.model
    full = replace(full, config=replace(full.config, window=_PREFILL_BLOCKS * block))
    models = [full, hybrid]
    states = [start(full, learning=False), start(hybrid)]
    rows = []
    for number in range(_PREFILL_BLOCKS):
        agent.progress("Timing prefill", number, _PREFILL_BLOCKS)
        ids = torch.randint(256, (1, block))
        milliseconds = []
        for index, model in enumerate(models):
            began = time.perf_counter()
            _, states[index] = read(model, states[index], ids)
            # This waits for a GPU to finish.
            states[index].logits.cpu()
            milliseconds.append(1000 * (time.perf_counter() - began) / block)
        rows.append(((number + 1) * block, *milliseconds))
    _show(options, ["Tokens read", "ms a token, full attention", "ms a token, ours"], rows)
    return {"prefill": rows}


def _draw(results: dict[str, Any], path: Path) -> None:
    figure = plots.figure(11, 3.3)
    reading, sequel, prefill = figure.subplots(1, 3)
    ends, off, on = zip(*results["reading"], strict=True)
    reading.plot(ends, [still - learning for still, learning in zip(off, on, strict=True)], marker="o")
    reading.set(title="It learns as it reads", xlabel="Tokens read", ylabel="Loss saved (nats a token)")
    sequel.plot(list(results["sequel"]), list(results["sequel"].values()), marker="o")
    sequel.set(title="It keeps that until it forgets", ylabel="Loss on the sequel (nats a token)")
    sequel.margins(0.15)
    ends, full, ours = zip(*results["prefill"], strict=True)
    prefill.plot(ends, ours, marker="o", label="window and learning")
    prefill.plot(ends, full, marker="o", label="full attention")
    prefill.set(title="Prefill", xlabel="Tokens read", ylabel="ms a token", ylim=(0, None))
    prefill.legend()
    plots.write(path, figure)


def _say(options: Options, *lines: str) -> None:
    if not options.json:
        print(plain("\n".join(lines)), flush=True)


def _show(options: Options, headers: list[str], rows: list[Any]) -> None:
    if not options.json:
        print_table(headers, [[f"{cell:.3f}" if isinstance(cell, float) else cell for cell in row] for row in rows])


def _run(options: Options, folder: Path, *arguments: str) -> dict[str, Any]:
    """Run a command on the memory, in a new process."""
    command = [sys.executable, "-m", "hybridmem", *arguments, "--json", "--memory", str(folder)]
    command += ["--device", options.device, "--backend", options.backend]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise HybridmemError(f"The new process failed with status {result.returncode}: {result.stderr[-500:]}")
    return json.loads(result.stdout)
