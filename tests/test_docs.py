"""Runs each block of the manual that is marked as an example, in order, on the tiny model."""

import re
import shlex
from pathlib import Path

import pytest

from hybridmem import cli, config, texts

pytestmark = pytest.mark.usefixtures("brief")

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"<!-- example -->\n```(\w+)\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_run(page, run, tmp_path, monkeypatch):
    monkeypatch.setattr(config, "DEFAULT_PRESET", "tiny")
    monkeypatch.chdir(tmp_path)
    Path("books").mkdir()
    for name in ("books/one.txt", "novel.txt"):
        Path(name).write_text(texts.load("generic")["audit"][0])
    for language, code in EXAMPLE.findall(page.read_text()):
        if language == "python":
            exec(code, {})
            continue
        for program, *words in (shlex.split(line, comments=True) for line in code.splitlines()):
            if program == "echo":
                Path(words[2]).write_text(words[0])
            else:
                assert program == "hybridmem"
                run(*words)


def test_links_lead_somewhere_and_the_reference_has_every_command_and_setting():
    for page in PAGES:
        for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
    reference = (ROOT / "docs/reference.md").read_text()
    names = [command.name or command.callback.__name__ for command in cli.app.registered_commands]
    names += [f"{section}.{key}" for section in ("fast", "sleep") for key in vars(getattr(config.Config(), section))]
    assert [name for name in names if f"`{name}" not in reference] == []
