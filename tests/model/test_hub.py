"""Downloads and the cache, against a stand-in for the hub that writes the library's own layout."""

import json
import shutil
from fnmatch import fnmatch

import huggingface_hub
import pytest
from huggingface_hub import errors

from hybridmem import Agent, InputError
from hybridmem.config import from_preset, override
from hybridmem.model import loading, tiny

MODEL = "someone/some-model"
FIRST = "a" * 40
SECOND = "b" * 40
TEMPLATE = "{% for turn in messages %}<|im_start|>{{ turn.role }}: {{ turn.content }}<|im_end|>{% endfor %}"


class Hub:
    def __init__(self, cache):
        self.repository = cache / "models--someone--some-model"
        self.main = FIRST
        self.online = True
        self.failure = None
        self.files = {path.name: path.read_bytes() for path in tiny.folder().iterdir()}
        settings = json.loads(self.files["tokenizer_config.json"])
        del settings["chat_template"]
        self.files["tokenizer_config.json"] = json.dumps(settings).encode()
        self.files["chat_template.jinja"] = TEMPLATE.encode()

    def snapshot(self, commit=FIRST):
        return self.repository / "snapshots" / commit

    def snapshot_download(self, model, revision, allow_patterns):
        commit = self.main if revision == "main" else revision
        if not self.online:
            return self.snapshot(commit)
        if revision == "main":
            write(self.repository / "refs/main", commit.encode())
        for name, content in self.files.items():
            if any(fnmatch(name, pattern) for pattern in allow_patterns):
                if self.failure and name == "model.safetensors":
                    raise self.failure
                write(self.snapshot(commit) / name, content)
        return self.snapshot(commit)

    def hf_hub_download(self, model, name, revision):
        if not self.online:
            raise errors.LocalEntryNotFoundError(name)
        write(self.repository / ".no_exist" / revision / name, b"")
        raise errors.EntryNotFoundError(name)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    stand_in = Hub(tmp_path / "hub")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", stand_in.snapshot_download)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", stand_in.hf_hub_download)
    return stand_in


def load():
    return loading.load(override(from_preset("tiny"), {"model": MODEL}), "cpu")


class PeerClosedError(Exception):
    """Like the HTTP client's errors, it is no OSError."""


@pytest.mark.parametrize(
    "failure", [PeerClosedError("incomplete body"), RuntimeError("CAS service error"), OSError("No space left")]
)
def test_a_download_that_breaks_off_names_its_cause_and_the_next_one_finishes(hub, failure):
    hub.failure = failure
    with pytest.raises(InputError, match=rf"could not be downloaded \({failure}\)"):
        load()
    hub.failure = None
    assert load().revision == FIRST


@pytest.mark.parametrize(
    ("kind", "message"),
    [(errors.GatedRepoError, "is gated.*hf auth login"), (errors.RepositoryNotFoundError, "neither a folder nor")],
)
def test_a_refusal_says_what_to_do(hub, kind, message):
    hub.failure = kind.__new__(kind)
    with pytest.raises(InputError, match=message):
        load()


@pytest.mark.parametrize(
    "lost",
    [
        ["tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "model.safetensors"],
        ["chat_template.jinja"],
        ["tokenizer_config.json"],
        ["model.safetensors"],
    ],
)
def test_what_the_cache_lacks_is_named_offline_and_fetched_from_the_same_commit(hub, lost):
    load()
    for name in lost:
        (hub.snapshot() / name).unlink()
    hub.online = False
    with pytest.raises(InputError, match=f"lacks .*{lost[0]}"):
        load()
    hub.online = True
    hub.main = SECOND
    base = load()
    assert (base.revision, base.tokenizer.chat_template) == (FIRST, TEMPLATE)
    assert loading.load_tokenizer(MODEL).chat_template == TEMPLATE


def test_a_model_with_no_template_is_asked_about_once(hub):
    del hub.files["chat_template.jinja"]
    load()
    hub.online = False
    assert load().tokenizer.chat_template is None


def test_a_download_is_announced_before_it_starts_and_only_then(hub, caplog):
    hub.failure = OSError()
    with pytest.raises(InputError):
        load()
    assert f"Downloading {MODEL}" in caplog.text
    assert "GB of memory" in caplog.text
    hub.failure = None
    load()
    caplog.clear()
    load()
    assert not caplog.text


@pytest.mark.parametrize("since", ["the cache was cleared", "another program fetched main", "main was pruned"])
def test_a_memory_keeps_its_commit_when_main_moves(hub, tmp_path, since):
    agent = Agent(tmp_path / "memory", preset="tiny", model=MODEL, device="cpu")
    agent.remember("The gate code is 4410.")
    assert agent.runtime.base.revision == FIRST
    hub.main = SECOND
    if since == "the cache was cleared":
        shutil.rmtree(hub.repository)
    else:
        hub.snapshot_download(MODEL, "main", ["*"])
    if since == "main was pruned":
        shutil.rmtree(hub.snapshot())
    assert Agent(tmp_path / "memory", device="cpu").runtime.base.revision == FIRST
    assert load().revision == SECOND
