"""From an episode's notes to statements and decisions."""

from dataclasses import replace

import pytest
import torch

from hybridmem.config import SleepConfig
from hybridmem.engine import session
from hybridmem.model.trace import Trace
from hybridmem.records import Episode, Note, Turn
from hybridmem.sleep import gates, statements
from hybridmem.sleep.statements import Statement


def note(quote, turn=0, start=0, **more):
    return Note("n", quote, quote, "", "", turn=turn, start=start, **more)


def peaking(peaks):
    """A single token's running surprise is a tenth of its own."""
    return [Statement(text, torch.tensor([10.0 * peak])) for text, peak in peaks.items()]


def actions(decided):
    return [decision.action for decision in decided]


def test_each_note_gets_the_tokens_of_its_own_quote():
    """There is a token for each character, whose surprise is its code point."""
    turns = Turn("system", "Be kind."), Turn("user", "One two. Three."), Turn("assistant", "OK."), Turn("user", "Four.")
    places = torch.tensor([(index, end + 1) for index, turn in enumerate(turns) for end in range(len(turn.content))])
    surprise = torch.tensor([float(ord(letter)) for turn in turns for letter in turn.content])
    ones = torch.ones_like(surprise)
    notes = [note("One two.", 1), note("Three.", 1, 9), note("Four.", 3)]
    found = statements.extract(Trace({}, ones, surprise, ones, places), notes)
    assert ["".join(chr(int(code)) for code in one.surprise) for one in found] == ["One two.", "Three.", "Four."]


def test_a_common_piece_of_a_rare_word_counts_as_rare():
    episode = Episode("x", (Turn("user", "up upholsterer."),))
    places = torch.tensor([(0, end) for end in (2, 5, 8, 14, 15)])
    rarity = torch.tensor([0.0, 0.0, 3.0, 1.0, 0.0])
    assert session._rarity_of_words(rarity, places, episode).tolist() == [0, 3, 3, 3, 0]


def test_the_default_gate_puts_a_claim_ahead_of_noise_and_drops_what_is_dull_even_if_there_is_room():
    noise, *claims = peaking({"Qzx vvk 9f3a.": 6.0, "I grew up in Tartu.": 0.9, "It rains.": 0.1})
    said = [
        replace(noise, loss=torch.tensor([7.0, 8.0])),
        *(replace(one, loss=torch.tensor([1.0, 8.0])) for one in claims),
    ]
    scores = gates.choose(SleepConfig().gate).score(said, None)
    assert actions(gates.decide(said, scores, SleepConfig(budget=1))) == ["drop", "promote", "drop"]
    assert actions(gates.decide(said, scores, SleepConfig())) == ["promote", "promote", "drop"]


def test_the_budget_goes_to_the_highest_scores_and_a_repeat_takes_none_of_it():
    peaks = {"dull": 0.1, "third": 2, "first": 4, "second": 3, "First.": 3.5}
    decided = gates.decide(peaking(peaks), [*peaks.values()], SleepConfig(budget=2, min_surprise=1.0))
    assert actions(decided) == ["drop", "drop", "promote", "promote", "merge"]
    assert "floor" in decided[0].reason
    assert "budget" in decided[1].reason


def test_only_a_document_has_a_budget_of_characters():
    said, config = peaking({"four": 3, "more": 2, "last": 1}), SleepConfig(document_characters=8)
    assert actions(gates.decide(said, [3, 2, 1], config, document=True)) == ["promote", "promote", "drop"]
    assert actions(gates.decide(said, [3, 2, 1], config)) == ["promote"] * 3


@pytest.mark.parametrize(("gate", "action"), [("surprise", "drop"), ("recency", "promote")])
def test_only_a_gate_of_surprise_has_a_floor(gate, action):
    assert actions(gates.decide(peaking({"dull": 0.1}), [1], SleepConfig(gate=gate))) == [action]
