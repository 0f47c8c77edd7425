"""From an episode's text to statements, decisions, prompts and sources. None of it needs a model."""

import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hybridmem.config import SleepConfig
from hybridmem.english import sentences, words
from hybridmem.recall.attribution import Known
from hybridmem.records import Episode, Fact, Turn
from hybridmem.sleep import gates, statements
from hybridmem.sleep.prompts import Prompts
from hybridmem.trace import Trace


def extract(*turns):
    """With a token for each character, whose surprise is its code point."""
    places = torch.tensor([(index, end + 1) for index, turn in enumerate(turns) for end in range(len(turn.content))])
    surprise = torch.tensor([float(ord(letter)) for turn in turns for letter in turn.content])
    ones = torch.ones_like(surprise)
    return statements.extract(Episode("x", turns), Trace({}, surprise, ones, ones, places.view(-1, 2)))


@pytest.mark.parametrize(
    ("said", "wanted"),
    [
        (
            "I met Dr. Ames at 3.30 p.m. on Monday. It went well!",
            ["I met Dr. Ames at 3.30 p.m. on Monday.", "It went well!"],
        ),
        ("By the way, my code is 12. What is yours?", ["My code is 12."]),
        ("On Fridays, I swim.", ["On Fridays, I swim."]),
        ("I have a hen. Her name is Dot. Thanks.", ["I have a hen. Her name is Dot.", "Thanks."]),
        ("what's my hen called", []),
        ("Remind me of my code.", []),
        ("Did I mention that I keep bees?", ["Did I mention that I keep bees?"]),
        ("- milk is 2\n- tea is 3\n1. call Ann", ["milk is 2", "tea is 3", "call Ann"]),
        ("My code is 12\nMy hen is Dot", ["My code is 12", "My hen is Dot"]),
        (f"{'word ' * 13}and\nAnn ran.", [f"{'word ' * 13}and Ann ran."]),
        ("I live in flat B. My hen is Dot.", ["I live in flat B.", "My hen is Dot."]),
        ("Ann: Hi there. I swim.\nBo: Do you? I row.", ["Ann: Hi there.", "Ann: I swim.", "Bo: I row."]),
        ("I read J. K. Jerome.", ["I read J. K. Jerome."]),
    ],
)
def test_statements(said, wanted):
    assert [statement.text for statement in extract(Turn("user", said))] == wanted


def test_only_the_user_states_facts_and_each_gets_its_own_tokens():
    found = extract(Turn("system", "Be kind."), Turn("user", "One two. Three."), Turn("assistant", "You are Bob."))
    assert ["".join(chr(int(code)) for code in statement.surprise) for statement in found] == ["One two.", "Three."]


def test_a_common_piece_of_a_rare_word_counts_as_rare():
    text = "up upholsterer."
    places, ones = torch.tensor([(0, end) for end in (2, 5, 8, 14, 15)]), torch.ones(5)
    trace = Trace({}, ones, ones, torch.tensor([0.0, 0.0, 3.0, 1.0, 0.0]), places)
    (found,) = statements.extract(Episode("x", (Turn("user", text),)), trace)
    assert found.surprise.tolist() == [0, 3, 3, 3, 0]


def test_the_default_gate_puts_a_claim_ahead_of_noise_but_keeps_a_terse_note_if_there_is_room():
    peaks = {"Qzx vvk 9f3a.": 60.0, "I grew up in Tartu.": 9.0, "wifi: otter": 20.0, "It rains.": 2.0}
    said = [statements.Statement(text, torch.tensor([peak])) for text, peak in peaks.items()]
    scores = gates.choose(SleepConfig().gate).score(said, None)

    def kept(budget):
        return [one.action == "promote" for one in gates.decide(said, scores, set(), SleepConfig(budget=budget))]

    assert kept(1) == [False, True, False, False]
    assert kept(4) == [True, True, True, False]


@given(st.text("ab. \n?,;-Z", max_size=900))
def test_statements_are_bounded_and_come_from_the_text(text):
    for statement in extract(Turn("document", text)):
        assert len(statement.text) <= sentences.MAX_CHARACTERS
        assert statement.text in " ".join(text.split())


def test_the_budget_goes_to_the_most_surprising_new_statements():
    scores = {"dull": 0.1, "third": 20, "Known!": 90, "first": 40, "second": 30, "First.": 35}
    said = [statements.Statement(text, torch.tensor([float(score)])) for text, score in scores.items()]
    decided = gates.decide(
        said, [score / 10 for score in scores.values()], {"known"}, SleepConfig(budget=2, min_surprise=1.0)
    )
    assert [decision.action for decision in decided] == ["drop", "drop", "merge", "promote", "promote", "merge"]
    assert "floor" in decided[0].reason
    assert "budget" in decided[1].reason


def test_the_latest_values_get_the_budget_however_little_they_surprise():
    told = [f"The {key} code is now {10 + at}." for at in range(6) for key in ("gate", "safe")] + ["My hen is Dot."]
    said = statements.flag_updates([statements.Statement(text, torch.tensor([9.0])) for text in told], [])
    decided = gates.decide(said, range(len(said), 0, -1), set(), SleepConfig(budget=3))
    assert [decision.text for decision in decided if decision.action == "promote"] == told[-3:]


HEN = Fact(
    "My hen is called Dot.", "a", ("Who is my hen?", "What is the moon?", "Where is my sister?"), ("bird", "pet")
)
SISTER = Fact("My sister Ada lives in Oslo.", "b", (), ("sibling", "pet", "city", "sibling"), chain=1)


def test_prompts_stay_on_their_own_fact_and_refusals_avoid_every_fact():
    prompts = Prompts([HEN, SISTER], random.Random(0))
    taught = prompts.taught(0, 40)
    assert len(taught) == 40
    assert "Who is my hen?" in taught
    assert any("bird" in prompt for prompt in taught)
    assert not any("moon" in prompt or "sister" in prompt for prompt in taught)
    untaught = prompts.untaught(400)
    assert any("brother" in prompt for prompt in untaught)
    assert not any("sister" in words.content(prompt) for prompt in untaught)


@pytest.mark.parametrize(
    ("answer", "sources"),
    [
        ("You told me: My sister Ada lives in Oslo.", ["b"]),
        ("You told me: sister Ada lives in Oslo", ["b"]),
        ("You told me: My sister Ada lives in Bergen.", []),
        ("You told me: My sister", []),
        ("I don't know.", []),
    ],
)
def test_an_answer_has_a_source_only_if_it_was_really_said(answer, sources):
    recalled = Known([HEN, SISTER]).behind(answer)
    assert (recalled.sources if recalled else []) == sources
