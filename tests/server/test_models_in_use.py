"""Which model a server loads, and which one replies."""

import asyncio

import pytest
import servers
import torch
from servers import post, user
from test_mcp import call, connected

from hybridmem.engine import loop
from hybridmem.model import loading
from hybridmem.model.read import read
from hybridmem.model.state import start
from hybridmem.records import Turn

pytestmark = pytest.mark.usefixtures("brief")


def test_a_reply_comes_from_the_model_that_slept(tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(loop, "choose", lambda logits, *_: seen.append(logits.clone()) or [257])

    def first_logits(path, body, recall="both"):
        assert post(served, path, "ada", body | {"store": False, "recall": recall}).status_code == 200
        return seen[-1]

    def logits_of(model):
        ids = runtime.template.conversation([Turn("user", "Hm")], prompt=True).ids
        return read(model, start(model), torch.tensor([ids]))[1].logits

    chat = ("chat/completions", {"messages": [user("Hm")]})
    # No note fits so few tokens, which leaves the prompt as it is.
    with servers.serve(tmp_path, "--idle-seconds=0", "--set=evidence_tokens=16") as served:
        post(served, "memory/learn", "ada", {"text": "The red hen lays her eggs by the old barn door, and " * 5})
        runtime = served.memories.agent("ada").runtime
        awake = logits_of(runtime.learner)
        torch.testing.assert_close(first_logits(*chat), awake)
        report = post(served, "memory/sleep", "ada", {"rehearse": False}).json()
        slept = logits_of(runtime.learner.with_lora(runtime.promoted(report["digest"])))
        assert not torch.allclose(slept, awake, atol=1e-3), report
        torch.testing.assert_close(first_logits(*chat), slept)
        torch.testing.assert_close(first_logits("responses", {"input": "Hm"}), slept)
        torch.testing.assert_close(first_logits(*chat, recall="none"), awake)
        post(served, "memory/rollback", "ada", {"version": 0})
        torch.testing.assert_close(first_logits(*chat), awake)


def test_the_proxy_and_mcp_load_no_base_until_a_sleep_is_asked_for(tmp_path, monkeypatch):
    loads = []
    load = loading.load
    monkeypatch.setattr(loading, "load", lambda *given, **options: loads.append(1) or load(*given, **options))

    async def use_mcp():
        async with connected(proxy, "ada") as client:
            (note,) = (await call(client, "remember", text="My kite is red."))["notes"]
            assert note in (await call(client, "recall", query="Is my kite red?"))["notes"]
            assert await call(client, "forget", note=note["id"]) == {"forgotten": [note["id"]]}

    with servers.upstream() as other, servers.serve(tmp_path, f"--upstream={other.url}") as proxy:
        requests = [
            ("memory/learn", {"text": "My hen is called Dot."}),
            ("memory/remember", {"text": "I row a skiff."}),
            ("memory/context", {"text": "Which hen?"}),
            ("chat/completions", {"messages": [user("What is my hen called?")]}),
            ("memory/forget", {"matching": "skiff"}),
        ]
        for path, body in requests:
            assert post(proxy, path, "ada", body).status_code == 200
        asyncio.run(use_mcp())
        assert "Dot" in str(other.requests[-1].body)
        assert (loads, proxy.memories._idle_seconds) == ([], 0)
        assert post(proxy, "memory/sleep", "ada", {"rehearse": False}).json()["version"] == 1
        assert loads == [1]
