"""Teaches, sleeps, restarts and asks."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hybridmem import texts
from hybridmem.cli.memory import print_sleep
from hybridmem.cli.options import Options, with_options
from hybridmem.cli.output import print_json, print_table, show_progress
from hybridmem.errors import HybridmemError, InputError
from hybridmem.store.memory import Memory


@with_options
def demo(options: Options) -> None:
    """Teach a few facts, sleep, and ask a new process. The memory is temporary unless --memory names a new one."""
    if options.memory and Memory(options.folder).identity():
        raise InputError(
            f"{options.folder} already holds a memory, and the demo's facts are invented. Choose a new folder."
        )
    sample = texts.load("demo")

    def tell(text: str) -> None:
        if not options.json:
            print(text, flush=True)

    with tempfile.TemporaryDirectory(prefix="hybridmem-demo-") as scratch:
        folder = options.folder if options.memory else Path(scratch, "memory")
        conversation, questions = Path(scratch, "conversation.json"), Path(scratch, "questions.txt")
        conversation.write_text(json.dumps(sample["conversation"]))
        questions.write_text("\n".join(sample["questions"]))

        tell("1. The model reads a conversation.\n")
        tell("\n".join(f"   {turn['role']}: {turn['content']}" for turn in sample["conversation"]))
        with show_progress() as progress:
            agent = options.agent(folder, progress)
            before = agent.ask_all(sample["questions"], max_tokens=20)
            agent.learn(conversation)
        tell("\n2. It sleeps.\n")
        with show_progress() as progress:
            agent = options.agent(folder, progress)
            report = agent.sleep()
        if not options.json:
            print_sleep(report)
        tell("\n3. A new process answers from the weights alone, with nothing in its context.\n")
        del agent
        after = _ask_in_new_process(options, folder, questions)

    if options.json:
        return print_json({"before": before, "sleep": report, "after": after})
    rows = [
        (old.question, " ".join(old.answer.split()) + "...", new["answer"])
        for old, new in zip(before, after, strict=True)
    ]
    return print_table(["Question", "Before", "After"], rows)


def _ask_in_new_process(options: Options, folder: Path, questions: Path) -> list[dict[str, Any]]:
    command = [sys.executable, "-m", "hybridmem", "ask", "--json", "--max-tokens", "40", "--questions", str(questions)]
    command += ["--memory", str(folder), "--device", options.device, "--backend", options.backend]
    result = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if result.returncode:
        raise HybridmemError(f"The new process failed with status {result.returncode}.")
    return json.loads(result.stdout)["answers"]
