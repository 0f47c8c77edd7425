"""The routes behind the page, with no browser."""

import json
import re

import numpy as np
import pytest
from page_server import serving

from hybridmem.agent import studying, surprises
from hybridmem.records import DOCUMENT, Episode, Turn

pytestmark = pytest.mark.usefixtures("brief")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("memories")) as served:
        yield served


def last_line(response):
    *steps, last = map(json.loads, response.raise_for_status().text.splitlines())
    assert all(set(step["progress"]) == {"stage", "done", "total"} for step in steps)
    return last


def upload(served, memory, source, content):
    return last_line(
        served.client.post("upload", params={"source": source}, content=content, headers={"X-Memory": memory})
    )


def found(served, memory, **query):
    return [note["text"] for note in served.get(memory, "browse", **query).raise_for_status().json()["notes"]]


def test_every_file_that_the_page_names_is_served_under_the_policy(served):
    seen, due = set(), ["/"]
    while due:
        response = served.client.get(served.url + (path := due.pop())).raise_for_status()
        assert response.headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")
        seen.add(path)
        due += {f"/page/{name}" for name in re.findall(r'"(?:page|\.)/([\w.]+)"', response.text)} - seen
    assert {"/page/base.css", "/page/snapshot.js"} < seen
    assert served.client.get(f"{served.url}/page/__init__.py").status_code == 404


def test_notes_are_paged_and_searched_with_their_earlier_values(served):
    (old,) = served.remember("list", "I live in Leeds.", date="2024-01-01")
    (new,) = served.remember("list", "I moved to Zürich.", date="2025-01-01", replaces=old["id"])
    served.remember("list", "Hens are running. I use C++.", date="2026-01-01")

    assert found(served, "list") == ["I use C++.", "Hens are running.", new["text"]]
    page = served.get("list", "browse", offset=2, limit=1).json()
    assert page["total"] == 3
    assert [(note["id"], note["source"], note["earlier"][0]["text"]) for note in page["notes"]] == [
        (new["id"], "remember", old["text"])
    ]
    for text in ("zurich", "MOVED zür", "ric"):
        assert found(served, "list", text=text) == [new["text"]]
    assert found(served, "list", text="run hen") == ["Hens are running."]
    assert found(served, "list", text="++") == ["I use C++."]
    for text in ("hens zurich", '" OR *', "%"):
        assert found(served, "list", text=text) == []
    assert found(served, "list", text="leeds") == [new["text"]]
    assert found(served, "list", text="leeds", all=True) == [new["text"], old["text"]]
    assert [note["id"] for note in served.get("list", "related", text="moved house").json()["notes"]] == [new["id"]]
    assert served.get("list", "browse", offset=-1).status_code == 400


def test_looking_at_a_new_memory_does_not_make_it(served):
    for route in ("overview", "browse", "sources", "versions", "related"):
        served.get("unmade", route, text="hens").raise_for_status()
    assert last_line(served.post("unmade", "surprise", text="A hen."))["result"]["turns"]
    assert not served.memories.agent("unmade").memory.folder.exists()


def test_names_are_not_listed_to_a_key(served):
    served.remember("named", "A hen.")
    assert "named" in served.get("any", "names").json()["names"]
    assert served.client.get("names", headers={"X-Memory": "any", "Authorization": "Bearer k"}).json() == {"names": []}


def test_nothing_is_erased_that_was_not_shown(served):
    (note,) = served.remember("consent", "The gate code is zephyr.")
    shown = served.post("consent", "erase/preview", ids=[note["id"]]).json()
    assert [loss["words"] for loss in shown["losses"]] == [[note["text"]]]

    turns = Turn("user", "Hello there."), Turn("assistant", "You said: the gate code is zephyr.")
    served.memories.agent("consent").memory.archive.add(Episode("later", turns), "live")
    assert served.post("consent", "erase", ids=[note["id"]], token=shown["token"]).status_code == 409
    assert note["text"] in found(served, "consent")

    shown = served.post("consent", "erase/preview", ids=[note["id"]]).json()
    record = served.post("consent", "erase", ids=[note["id"]], token=shown["token"]).json()
    assert record["losses"] == shown["losses"]
    assert [loss["source"] for loss in record["losses"]] == ["remember", "later"]
    assert b"zephyr" not in served.memories.agent("consent").memory.database.path.read_bytes()


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty|nothing"), (b"%PDF-1.4 broken", "PDF"), (b"\1\2" * 99, "text")]
)
def test_a_bad_file_is_refused_by_name_and_stores_nothing(served, content, cause):
    message = upload(served, "bad", "odd.bin", content)["error"]["message"]
    assert "odd.bin" in message
    assert re.search(cause, message)
    assert served.get("bad", "overview").json()["episodes"] == 0


def test_the_parts_of_a_text_join_up_and_carry_the_traces_own_surprise(served, monkeypatch):
    monkeypatch.setattr(surprises, "PART", 16)
    text = "Hens 🐔 lay eggs. Why? 鶏が好き."
    (episode,) = upload(served, "parts", "hens.txt", text.encode())["result"]["episodes"]
    parts = [last_line(served.get("parts", f"surprise/{episode['id']}", part=at)) for at in range(3)]
    assert "0 to 1" in parts.pop()["error"]["message"]

    (first,), (second,) = (part["result"]["turns"] for part in parts)
    words = first["words"] + second["words"]
    assert (first["role"], "".join(word for word, *_ in words)) == (DOCUMENT, text)
    assert "".join(word for word, _, kept in words if not kept) == "  "
    runtime = served.memories.agent("parts").runtime
    _, trace = studying.read(runtime, runtime.memory.archive.episode(episode["id"]), lambda _: None)
    turns, ends = trace.places.numpy().T
    own = trace.surprise.numpy()[(turns == 0) & (ends > text.index("lay")) & (ends <= text.index(" eggs"))]
    assert {word: surprise for word, surprise, _ in words}["lay"] == pytest.approx(np.max(own), abs=0.01)
