"""Fixtures that run a task, or one of the `python -m` commands, on the tiny model."""

import json
import runpy
import sys
import warnings

import pytest

from hybridmem import texts

# The tiny model has a token for each byte.
ROOMY = ["--preset", "tiny", "--set", "window=256", "--set", "chunk=64"]
FACTS = {
    "facts": [
        {"statement": "My tortoise is Brigadier.", "answer": "Brigadier", "questions": ["Who is my tortoise?"]},
        {"statement": "I was born in Tartu.", "answer": "Tartu", "questions": ["Which birthplace have I?"]},
    ],
    "general": [{"question": "What do bees make?", "answer": "honey"}],
    "untaught": ["Who is my dentist?"],
}


@pytest.fixture
def evaluate(run, tmp_path):
    """Gives the results by system and metric. The whole report is then `evaluate.report`."""

    def command(task, systems, *options, data=None, **expected):
        arguments = [word for option in options for word in (("--option", option) if "=" in option else option.split())]
        if data is not None:
            (tmp_path / "data.json").write_text(json.dumps(data))
            arguments += ["--data", tmp_path / "data.json"]
        found = command.report = run("eval", task, "--system", systems, *ROOMY, "--json", *arguments, **expected)
        return found if expected else {(row["system"], row["metric"]): row for row in found["results"]}

    return command


@pytest.fixture
def module(capsys, monkeypatch):
    def command(name, *arguments, shared=ROOMY):
        monkeypatch.setattr(sys, "argv", [name, *shared, *map(str, arguments)])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*found in sys.modules")
            runpy.run_module(f"hybridmem.eval.{name}", run_name="__main__", alter_sys=True)
        return json.loads(capsys.readouterr().out or "null")

    return command


@pytest.fixture
def facts(tmp_path):
    (tmp_path / "facts.json").write_text(json.dumps(FACTS))
    return tmp_path / "facts.json"


@pytest.fixture
def book(tmp_path):
    """It has 1,200 characters after its front matter."""
    (tmp_path / "book.txt").write_text("-" * 8000 + (" ".join(texts.load("generic")["audit"]) * 2)[:1200])
    return tmp_path / "book.txt"
