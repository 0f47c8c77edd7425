import contextlib
import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hybridmem.errors import InputError
from hybridmem.readers import limits, read_paths
from hybridmem.records import Turn
from support import DATA


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")

    def save(content, name="file"):
        (folder / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return folder / name

    return save


def turns(path):
    (episode,), _ = read_paths([path])
    return episode.turns


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_any_common_encoding_and_line_end_reads_the_same(saved, encoding, line_end):
    text = "[Notes] Zoë lives in Drévenholt.\n\nShe said \u201chello\u201d, and then she went home again."
    assert turns(saved(text.replace("\n", line_end).encode(encoding))) == (Turn("document", text),)


def test_another_code_page_is_detected(saved):
    text = "Вчера мы долго гуляли по набережной и говорили о том, как быстро меняется город. " * 3  # noqa: RUF001
    assert turns(saved(text.encode("cp1251")))[0].content == text.strip()


def test_the_format_is_found_by_content(saved):
    assert turns(saved([{"role": "User", "content": "Hi"}], "chat.txt")) == (Turn("user", "Hi"),)
    assert turns(saved(b"Just prose.", "notes.json")) == (Turn("document", "Just prose."),)


@pytest.mark.parametrize(("kind", "said"), [("Text", True), ("markdown", True), ("reasoning_text", False)])
def test_the_text_of_a_part_of_an_unknown_type_is_read_unless_it_is_reasoning(saved, kind, said):
    message = {"role": "assistant", "content": [{"type": "text", "text": "One"}, {"type": kind, "text": "Two"}]}
    (episode,), _ = read_paths([saved(json.dumps([message]).encode())])
    assert episode.turns[0].content == ("One\nTwo" if said else "One")


def test_each_line_is_a_conversation_and_empty_ones_are_listed(saved):
    said = [[("user", "One")], [("system", "Only me")], [("user", "Two")], [("user", "One")]]
    lines = [json.dumps({"messages": [{"role": role, "content": text} for role, text in one]}) for one in said]
    episodes, skipped = read_paths([saved("\n".join(lines).encode())])
    assert [episode.turns[0].content for episode in episodes] == ["One", "Two", "One"]
    assert [item.source[-2:] for item in skipped] == ["#2"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((DATA / "edge/truncated.jsonl").read_bytes(), "line 2"),
        ((DATA / "edge/not_a_chat.json").read_bytes(), "unrecognised format"),
        (b" \n", "is empty"),
        (b"[]", "nothing to learn"),
        (b"[" * 100_000, "nested too deeply"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
        ("café, naïve, déjà".encode()[:-1], "damaged at byte"),
        ([{"role": "wizard", "content": "Hi"}], "message 1: unknown role"),
        ([{"role": "user", "content": 7}], "content must be text"),
        ([{"role": "user", "text": "Hi"}], "must have a content"),
        ([{"role": "user", "content": "Hi"}, "loose"], "message 2"),
    ],
    ids=range(11),
)
def test_a_bad_file_is_named_with_its_fault(saved, content, message):
    with pytest.raises(InputError, match=f"bad.json.*{message}"):
        read_paths([saved(content, "bad.json")])


def test_missing_files_empty_folders_and_huge_files_are_refused(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    (tmp_path / "empty").mkdir()
    for path, message in [("gone", "No such file"), ("empty", "nothing to learn"), ("huge", "over the limit")]:
        with pytest.raises(InputError, match=message):
            read_paths([tmp_path / path])


keys = st.sampled_from(["role", "content", "messages", "type", "text", "input", "from", "value", "conversations"])
leaves = st.none() | st.integers() | st.sampled_from(["user", "assistant", "text", "Hi"])
values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3))


@given(st.lists(st.binary(max_size=40) | values, min_size=8, max_size=8))
def test_any_input_gives_episodes_or_a_clear_error(saved, contents):
    for content in contents:
        with contextlib.suppress(InputError):
            assert all(
                turn.content for episode in read_paths([saved(content, "any.json")])[0] for turn in episode.turns
            )


@given(st.lists(st.text(min_size=1).map(lambda text: f"a{text}z".replace("\r", "")), min_size=1, max_size=4))
def test_messages_come_back_as_they_were_written(saved, contents):
    path = saved([{"role": "user", "content": content} for content in contents])
    assert [turn.content for turn in turns(path)] == contents


@pytest.mark.parametrize("frame", ["```json\n{}\n```\n", "# exported today\n{}", "// one\n// two\n{}\n// end"])
def test_fences_comments_and_decomposed_accents_read_the_same(tmp_path, frame):
    clean = DATA / "openai/messages.json"
    (tmp_path / "chat.json").write_text(unicodedata.normalize("NFD", frame.format(clean.read_text("utf-8"))), "utf-8")
    assert read_paths([tmp_path / "chat.json"])[0][0].turns == read_paths([clean])[0][0].turns


def test_notes_that_quote_some_json_are_a_document(tmp_path):
    (tmp_path / "notes.md").write_text('# Notes\n```json\n{"role": "user"}\n```\nThat is what a message looks like.')
    assert read_paths([tmp_path / "notes.md"])[0][0].is_document
