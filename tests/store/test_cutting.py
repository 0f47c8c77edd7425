"""A note is the words that were said."""

import ast
import bisect
import inspect

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hybridmem.records import DOCUMENT, Episode, Turn
from hybridmem.store import cutting, definitions

pieces = [
    "Ann: ",
    "Bo: ",
    "- ",
    "# ",
    "It is 4410.",
    "def f():",
    "why?",
    " ",
    "    ",
    "\n",
    "\n\n",
    "猫が好き。",
    "x" * 500,
]
anything = st.lists(st.sampled_from(pieces) | st.text(max_size=8), max_size=24).map("".join)


def document(text, **fields):
    return Episode("notes.md", (Turn(DOCUMENT, text),), **fields)


@settings(max_examples=150)
@given(anything, st.sampled_from(["user", DOCUMENT]), st.booleans())
def test_no_note_says_what_its_source_does_not(text, role, code):
    notes = cutting.cut(Episode("", (Turn(role, text),), code=code))
    end = 0
    for note in notes:
        assert note.text == note.quote == text[note.start : note.end] == note.text.strip() != ""
        assert note.start >= end
        assert len(note.text) <= (definitions.LONGEST if code else cutting.LONGEST + 100)
        end = note.end
    for word in ("4410", "why", "猫"):
        assert sum(note.text.count(word) for note in notes) == text.count(word)


@settings(max_examples=150)
@given(anything, st.sets(st.integers(0, 8)), st.booleans())
def test_the_notes_that_stay_stand_where_they_are_said_to(text, gone, code):
    episode = document(text, code=code)
    notes = cutting.cut(episode)
    kept = [note for at, note in enumerate(notes) if at not in gone]
    rest, places, _ = cutting.without(episode, notes, set(notes) - set(kept))
    for note, (turn, start) in zip(kept, places, strict=True):
        assert rest.turns[turn].content.startswith(note.text, start)
    for word in ("4410", "why", "猫"):
        assert sum(turn.content.count(word) for turn in rest.turns) == sum(note.text.count(word) for note in kept)


@pytest.mark.parametrize(
    ("text", "rest"),
    [
        ("Ann: Go. Hi.\nBo: No.\nAnn: Go.\nBo: Why?", "Ann: Hi.\nBo: No.\nBo: Why?"),
        ("- Go.\n\n1. Hi. Go. No.\n2. Go.", "1. Hi. No."),
        ("Hi.\n\n---\n\nGo.\nNo. Go.\n\nWhy?\n---", "Hi.\n\n---\n\nNo.\n\nWhy?\n---"),
    ],
)
def test_a_line_keeps_its_bullet_and_speaker_for_as_long_as_it_has_words(text, rest):
    notes = cutting.cut(document(text))
    lost = [note for note in notes if note.text == "Go."]
    assert cutting.without(document(text), notes, lost).episode.turns[0].content == rest


def test_speakers_take_turns_and_a_heading_is_no_speaker():
    notes = cutting.cut(document("Note: a talk.\nAnn: Hello.\nBo: Hi. Who is it?\nAnn: Bye.\nBo: Bye."))
    assert [note.labelled for note in notes][:4] == ["Note: a talk.", "Ann: Hello.", "Bo: Hi.", "Bo: Who is it?"]
    assert [note.speaker for note in notes] == ["", "Ann", "Bo", "Bo", "Ann", "Bo"]


@pytest.mark.parametrize("layout", ["- {}\n- {}", "1. {}\n2. {}", "* {}\n\n---\n\n* {}"])
def test_each_item_of_a_list_is_its_own_note(layout):
    items = ["The gate code is 5512", "The gate code for the barn is 9034"]
    assert [note.quote for note in cutting.cut(document(layout.format(*items)))] == items


@pytest.mark.parametrize("title", ["Dr.", "Ms.", "Mx."])
def test_a_title_ends_no_sentence(title):
    notes = cutting.cut(document(f"It took 40 ms. I told {title} Leblanc."))
    assert [note.text for note in notes] == ["It took 40 ms.", f"I told {title} Leblanc."]


def test_python_is_cut_at_its_definitions():
    source = inspect.getsource(bisect)
    notes = {note.name: note for note in cutting.cut(document(source, code=True))}
    for function in (node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)):
        assert notes[function.name].text == ast.get_source_segment(source, function)


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("// Adds.\nstatic int add(int a) {\n  return a;\n\n}\nint main(void) {\n  add(1);\n}", ["add", "main"]),
        ("export const area = (r) => {\n  return r;\n};\nexport async function go() {\n}", ["area", "go"]),
        ("func (s *Shed) Open() {\n\treturn\n}\n\npub fn shut() {\n    x\n}", ["Open", "shut"]),
        (
            f"class A:\n    @cache\n    def b():\n        {'1' * 900}\n    def c():\n        {'2' * 900}",
            ["A", "A.b", "A.c"],
        ),
    ],
)
def test_a_definition_keeps_its_name(source, names):
    assert [note.name for note in cutting.cut(document(source, code=True))] == names
