"""Holds the manual to the product: its examples run, its links lead somewhere, and its reference is complete."""

import inspect
import re
import shlex
from pathlib import Path

import pytest
import typer

from hybridmem import Agent, cli, config, texts

pytestmark = pytest.mark.usefixtures("brief")

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"<!-- example -->\n```(\w+)\n(.*?)```", re.DOTALL)
REFERENCE = (ROOT / "docs/reference.md").read_text()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_run(page, run, tmp_path, monkeypatch):
    """Runs each block that is marked as an example, in order, with `tiny` in place of a real model."""
    monkeypatch.setattr(config, "DEFAULT_PRESET", "tiny")
    monkeypatch.chdir(tmp_path)
    for language, code in EXAMPLE.findall(page.read_text().replace("smollm2-135m", "tiny")):
        if language == "python":
            exec(code, {})
            continue
        for line in code.splitlines():
            program, *words = shlex.split(line, comments=True)
            if program == "hybridmem":
                run(*words)
            else:
                assert words[-2] == ">", "any other line only writes a file"
                Path(words[-1]).write_text(words[0] if program == "echo" else texts.load("generic")["audit"][0])


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@pytest.mark.parametrize("page", PAGES[:1] + PAGES[2:], ids=lambda page: page.name)
def test_each_command_that_is_shown_has_those_flags(page):
    """This reaches the commands that are too costly to run. The changelog also names what is gone."""
    root = typer.main.get_command(cli.app)
    text = page.read_text().replace("\\\n", " ")
    names = "|".join(root.commands)
    for line in re.findall(rf"(?:^|`|hybridmem )((?:{names}) [^`#\n]*--[^`#\n]*)", text, re.MULTILINE):
        words = line.split()
        command = root.commands[words[0]]
        if words[0] == "bench" and words[1] != "--help":
            command = command.commands[words[1]]
        flags = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
        assert set(re.findall(r"--[\w-]+", line)) <= flags | {"--help"}, line


def test_the_reference_has_every_command():
    commands = typer.main.get_command(cli.app).commands
    assert [name for name in commands if not re.search(rf"(^|`){name}[ `]", REFERENCE, re.MULTILINE)] == []


def test_the_settings_that_are_documented_are_those_that_exist():
    training = (ROOT / "docs/training.md").read_text().partition("| `train.` |")[2].partition("\n\n")[0]
    documented = set()
    for prefix, table in [("", REFERENCE.partition("## Settings")[2]), ("train.", training)]:
        for cell in re.findall(r"^\| (`.*?) \|", table, re.MULTILINE):
            documented |= {prefix + key for key in re.findall(r"`([\w.]+)`", cell)}
    assert documented == set(config.keys())


def test_the_reference_gives_each_method_s_parameters():
    table = REFERENCE.partition("| Method |")[2].partition("\n\n")[0]
    for name, listed in re.findall(r"`(\w+)\(([^`.]*)\)`", table):
        parameters = list(inspect.signature(getattr(Agent, name)).parameters)[1:]
        assert re.findall(r"(?:^|, )\*?(\w+)", listed) == parameters, name
