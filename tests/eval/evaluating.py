"""Fixtures that run a task on the tiny model."""

import json

import pytest

from hybridmem import texts

# The tiny model has a token for each byte.
ROOMY = ["--preset", "tiny", "--set", "window=256", "--set", "chunk=64"]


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
def book(tmp_path):
    """It has 1,200 characters after its front matter."""
    (tmp_path / "book.txt").write_text("-" * 8000 + (" ".join(texts.load("generic")["audit"]) * 5)[:1200])
    return tmp_path / "book.txt"
