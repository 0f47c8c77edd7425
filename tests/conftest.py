import gc
import io
import json
import os
import sys

import pytest
from hypothesis import settings

from hybridmem import texts
from hybridmem.store import database

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

# By default, importing torch and transformers has the collector search their million objects again and again.
gc.set_threshold(50_000)

# These start first, so that the short files are left to even out the workers.
LONGEST = ("page", "server", "gpu_check", "training", "docs", "cli", "pretrained", "meaning", "evaluation", "read")


def pytest_collectstart():
    """Before any test imports Triton, so that the kernels run in its interpreter where there is no GPU.

    It is not at the top, since xdist's controller collects nothing, and would import torch before it starts a worker.
    """
    import hybridmem.kernels.ops  # noqa: F401


def pytest_collection_modifyitems(items):
    places = {f"test_{name}": place for place, name in enumerate(LONGEST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """No test may touch the user's own memory, key or cache. The workers of a run share their calibrations."""
    run_folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        run_folder = run_folder.parent
    os.environ["HYBRIDMEM_CACHE"] = str(run_folder / "calibrations")
    os.environ["HYBRIDMEM_KEY_FILE"] = str(tmp_path_factory.mktemp("config") / "forgetting.key")
    os.environ["HYBRIDMEM_MEMORY"] = str(tmp_path_factory.mktemp("default") / "memory")


@pytest.fixture(scope="session", autouse=True)
def unflushed():
    """Only a power cut could tell whether a write was flushed, and each flush waits for the disk."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: None)
        patch.setattr(database, "_PRAGMAS", database._PRAGMAS.replace("synchronous = EXTRA", "synchronous = OFF"))
        yield


@pytest.fixture(autouse=True)
def seeded():
    import torch

    torch.manual_seed(0)


@pytest.fixture(scope="module")
def brief():
    """Cuts what a sleep spends on the tiny model to no end. It does not reach another process."""
    from hybridmem.recall import reciting

    with pytest.MonkeyPatch.context() as patch:
        # A token is a byte, so the audit's text is four times as long as for a real model.
        patch.setitem(texts.load("generic"), "audit", [text[:150] for text in texts.load("generic")["audit"][:2]])
        # Its head is too narrow for a token to win by the margin, so an adapter takes every step that it may.
        patch.setattr(reciting, "_STEPS", 40)
        yield


@pytest.fixture
def agent(tmp_path):
    from hybridmem import Agent

    return Agent(tmp_path / "memory", preset="tiny", device="cpu")


@pytest.fixture
def chat_file(tmp_path):
    """Writes a conversation in which the user says each text in turn."""

    def write(*said, name="chat.json"):
        pairs = [({"role": "user", "content": text}, {"role": "assistant", "content": "Noted."}) for text in said]
        (tmp_path / name).write_text(json.dumps([message for pair in pairs for message in pair]))
        return tmp_path / name

    return write


@pytest.fixture
def teach(agent, chat_file):
    """Has the agent learn a conversation from a file of its own, 0.json and so on. Gives the episode's id."""

    def learn(*said):
        return agent.learn(chat_file(*said, name=f"{len(agent.log().episodes)}.json")).episodes[0].id

    return learn


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Runs a command in this process, on a memory of the test's own."""
    from hybridmem import cli

    monkeypatch.setenv("HYBRIDMEM_MEMORY", str(tmp_path / "memory"))

    def command(*arguments, status=0, stdin=""):
        monkeypatch.setattr(sys, "argv", ["hybridmem", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        out, err = capsys.readouterr()
        assert stopped.value.code == status, err
        return err if status else json.loads(out) if "--json" in arguments else out

    return command
