"""One bad file among good ones, input past a limit, and damage of every kind."""

import contextlib
import io
import json
import random
import sys
import zipfile
from pathlib import Path

import pytest

from documents import docx, epub, mail, mbox, notebook, pdf, words, zipped
from hybridmem.errors import InputError
from hybridmem.readers import limits, read_paths, trees
from hybridmem.store import secrets
from support import DATA

pytestmark = pytest.mark.usefixtures("brief")

NOTE = "My goat is called Fig."
EXPORT = zipped({"conversations.json": (DATA / "claude/conversations.json").read_bytes()})
PROJECTS = zipped({"projects/a.json": '{"uuid": "a", "docs": []}'})


def folder(path, members):
    for name, content in members.items():
        (path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def sources(found):
    return [Path(one.source).name for one in found]


@pytest.mark.parametrize("given", ["folder", "files", "zip"])
def test_an_export_in_several_zips(tmp_path, given):
    members = {"conversations-0.zip": EXPORT, "manifest.json": '{"files": []}', "projects-0.zip": PROJECTS}
    folder(tmp_path, {"all.zip": zipped(members)} if given == "zip" else members)
    episodes, skipped = read_paths([tmp_path] if given == "folder" else sorted(tmp_path.iterdir()))
    assert [one.turns for one in episodes] == [one.turns for one in read_paths([DATA / "claude/conversations.json"])[0]]
    assert {"manifest.json", "a.json"} <= set(sources(skipped))


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("settings.json", '{\n // why\n "a": 1,\n}', "broken JSON"),
        ("chat.json", '[{"role": "wizard", "content": "Hi"}]', "unknown role"),
        ("cut.zip", EXPORT[:90], "damaged zip"),
        ("cut.pdf", b"%PDF-1.4\n", "as a PDF"),
        ("film.srt", "1\n00:00:01,000 --> 00:00:02,000\nHi\n\n2\n00:0x --> 1\n", "times are broken"),
    ],
    ids=range(5),
)
def test_one_bad_file_is_named_and_the_rest_are_read(tmp_path, packed, name, content, reason):
    members = {name: content, "note.md": NOTE}
    episodes, (skipped,) = read_paths([folder(tmp_path, {"a.zip": zipped(members)} if packed else members)])
    assert (sources(episodes), sources([skipped])) == (["note.md"], [name])
    assert reason in skipped.reason


def test_a_broken_file_that_was_named_stops_everything(tmp_path):
    with pytest.raises(InputError, match="line 2"):
        read_paths([DATA / "text/notes.txt", DATA / "edge/truncated.jsonl"])


def test_documents_are_found_in_a_folder_and_pictures_are_not(tmp_path):
    noise = random.Random(0).randbytes(9000)
    members = {"a.pdf": pdf(["One."]) + noise, "b.epub": epub("Two."), "c.txt": ("Three. " * 900).encode("utf-16")}
    episodes, skipped = read_paths([folder(tmp_path, members | {"d.jpg": noise})])
    assert (sources(episodes), sources(skipped)) == (list(members), ["d.jpg"])


@pytest.mark.parametrize(
    ("word", "is_key"),
    [
        ("https://example.org/sk-telecom-opens-a-new-data-centre-near-the-coast", False),
        ("sk-admin-guide-for-people-who-run-the-servers-at-night", False),
        ("https://example.org/SK/sk-Hynix-Ships-HBM4-Samples-To-Its-Customers-2025", False),
        ("xoxo-xoxp-is-what-she-wrote-at-the-end", False),
        ("sk-" + "aB3" * 16, True),
        ("sk-proj-" + "aB3_-" * 12, True),
        ("sk-ant-api03-" + "aB3-" * 12, True),
    ],
    ids=range(7),
)
def test_hyphenated_words_are_not_a_key(word, is_key):
    assert secrets.mask(f"See {word} today.") == f"See {secrets.MASK if is_key else word} today."


@pytest.mark.parametrize("code", ["\x1b]0;title\x07\x1b[31m", "\x9b2J", "\r\x08"])
def test_escape_codes_never_reach_the_terminal(run, tmp_path, code):
    chat = json.dumps([{"id": code, "messages": [{"role": "robot", "content": "x"}]}])
    folder(tmp_path, {"a.json": chat, "b.zip": zipped({f"{code}.json": chat})})
    for name in ("a.json", "b.zip", f"gone{code}"):
        assert run("learn", "--dry-run", tmp_path / name, status=2).replace("\n", "").isprintable()


@pytest.mark.parametrize("opening", [b"Words. ", b"<html><p>", b"{\\rtf1 ", "Words. ".encode("utf-16")])
def test_a_large_text_is_refused_unread(tmp_path, monkeypatch, opening):
    with (tmp_path / "large").open("wb") as file:
        file.write(opening * 1000)
        file.truncate(313_000_000)
    load = trees.File.load

    def small(file, name, first=None):
        assert (first or file.size) < 10_000
        return load(file, name, first)

    monkeypatch.setattr(trees.File, "load", small)
    with pytest.raises(InputError, match="over the limit"):
        read_paths([tmp_path / "large"])
    episodes, (skipped,) = read_paths([folder(tmp_path, {"a.zip": zipped({"note.md": NOTE})})])
    assert len(episodes) == 1 and "over the limit" in skipped.reason


def test_only_files_of_many_episodes_may_pass_the_limit_of_one(monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 10)
    assert read_paths([DATA / name for name in ("messengers/whatsapp.txt", "mail/goats.eml", "openai/messages.json")])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"Words. " * 1000)))
    with pytest.raises(InputError, match="over the limit"):
        read_paths([Path("-")])


def test_too_many_files_are_refused_before_any_is_looked_at(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILES", 3)
    # So that a small zip has the end record of a large one.
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 3)
    members = {f"{number}.md": NOTE for number in range(4)}
    folder(tmp_path, members | {"a.zip": zipped(members)})
    monkeypatch.delattr(trees, "ZipFile")
    monkeypatch.delattr(trees, "_reason_to_skip")
    for path in (tmp_path, tmp_path / "a.zip"):
        with pytest.raises(InputError, match="over the limit of 3 files"):
            read_paths([path])


@pytest.mark.parametrize(
    ("limit", "content", "message"),
    [
        ("MAX_PAGES", pdf(["a"], ["b"], ["c"]), "2 pages"),
        ("MAX_OPEN_TAGS", b"<div><div><div>", "never closed"),
        ("MAX_TEXT_BYTES", epub(NOTE), "The markup of"),
        ("MAX_DEPTH", zipped({"a.zip": zipped({"b.zip": zipped({"c.md": NOTE})})}), "within two other zips"),
    ],
    ids=range(4),
)
def test_the_other_limits(tmp_path, monkeypatch, limit, content, message):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match=message):
        read_paths([folder(tmp_path, {"file": content}) / "file"])


SAMPLES = {
    **{
        name: (DATA / name).read_bytes()
        for name in (
            *("messengers/whatsapp.txt", "messengers/telegram.json", "messengers/slack/goats/2024-06-14.json"),
            *("agents/claude_code.jsonl", "agents/codex.jsonl", "mail/goats.eml", "pages/goats.html"),
            *("text/goats.rtf", "text/dated.md", "agents/gemini.json", "agents/gemini.html"),
            *(f"messengers/discord.{suffix}" for suffix in ("json", "txt", "csv", "html")),
        )
    },
    "mbox": mbox(mail(NOTE), mail(f"<p>{NOTE}", subtype="html", cte="base64")),
    "pdf": pdf([NOTE]),
    "docx": docx(f"<w:p>{words(NOTE)}</w:p>"),
    "epub": epub(NOTE),
    "notebook": notebook(("code", NOTE)),
    "zips": zipped({"a.zip": PROJECTS, "b.md": NOTE}),
}


def spoiled(value, rng):
    if rng.random() < 0.06:
        return rng.choice([None, 7, -1e300, "", "nan", "0001-01-01T00:00:00", "\ud800", [], {}, [[]], {"a": 1}, True])
    if isinstance(value, dict):
        return {key: spoiled(inner, rng) for key, inner in value.items() if rng.random() > 0.03}
    return [spoiled(inner, rng) for inner in value] if isinstance(value, list) else value


def damaged(content, rng):
    if content.startswith((b"[", b'{"', b"{\n")) and rng.random() < 0.8:
        values = map(json.loads, content.splitlines() if content.startswith(b'{"') else [content])
        return "\n".join(json.dumps(spoiled(value, rng)) for value in values).encode()
    for _ in range(rng.randint(1, 4)):
        at, other = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        piece = rng.choice([b"", b"0", b"99", b"\n", b":", "é".encode(), content[other : other + 30]])
        content = content[:at] + piece + content[at + rng.choice([0, len(piece), len(piece), 9, 300]) :]
    return content


@pytest.mark.parametrize("name", SAMPLES)
def test_no_damage_gives_a_traceback(tmp_path, name, rounds=40):
    rng, path = random.Random(name), tmp_path / "file"
    for _ in range(rounds):
        path.write_bytes(damaged(SAMPLES[name], rng))
        with contextlib.suppress(InputError):
            assert all(turn.content.encode() for episode in read_paths([path])[0] for turn in episode.turns)


@pytest.mark.parametrize("name", [name for name in SAMPLES if "/" in name])
def test_each_way_of_saving_reads_the_same(tmp_path, name):
    def read(content):
        (tmp_path / "FILE.TXT").write_bytes(content)
        return [(one.turns, one.date, one.speakers) for one in read_paths([tmp_path / "FILE.TXT"])[0]]

    for encoding, line_end in [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-32", "\n"), ("utf-8", "\r")]:
        assert read(SAMPLES[name].decode().replace("\n", line_end).encode(encoding)) == read(SAMPLES[name])
