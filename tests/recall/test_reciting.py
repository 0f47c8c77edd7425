"""An episode's adapters, which recite its notes."""

from dataclasses import replace

import pytest
import torch

from hybridmem import Agent, weights
from hybridmem.model.read import read
from hybridmem.model.state import start
from hybridmem.recall import reciting
from hybridmem.weights import LowRank
from support import close, load, tokens, whole

NOTES = ["My kite is red.", "Ça va, 猫.", "The gate code is 4410.", "I row.", "Our hen is called Dot.", "I row."]


@pytest.fixture(scope="module")
def reciter():
    return Agent(None, preset="tiny").runtime.reciter


def test_notes_come_back_word_for_word_in_a_batch_as_they_do_alone(reciter):
    parts = list(reciter.train(NOTES))
    slots = [(part.adapter, slot) for part in parts for slot in part.slots.values()]
    assert len({term.rank for part in parts for term in part.adapter.values()}) > 1
    assert reciter.recite(slots) == [reciter.recite([slot])[0] for slot in slots] == NOTES


def test_a_note_that_cannot_be_learned_is_reported_and_the_others_keep_their_places(agent, teach):
    teach("I row.", "猫" * 100, "My kite is red.")
    report = agent.sleep()
    assert [one.reason == reciting.UNLEARNED for one in report.decisions[0].statements] == [False, True, False]
    assert report.audit.new_recall == pytest.approx(2 / 3)
    assert agent.ask("What is my kite?", recall="weights").answer.endswith("My kite is red.")


def test_a_lora_for_each_row_equals_each_row_alone():
    model, ids = load(), torch.cat([tokens(24, seed) for seed in range(3)])
    (name,) = model.fast_names
    rows, columns = model.weights[f"{name}.weight"].shape
    shared = {name: LowRank(torch.randn(2, columns) / 8, torch.randn(rows, 2))}
    a, b = torch.randn(3, 4, columns) / 8, torch.randn(3, rows, 4)
    batched = replace(model.with_lora(shared), row_lora=weights.move({name: LowRank(a, b)}, model.device))
    found, _ = read(batched, start(batched, 3, learning=False), ids, want="logits")
    for row in range(3):
        alone = model.with_lora(weights.add([shared, {name: LowRank(a[row], b[row])}]))
        close(found.logits[row], whole(alone, ids[row : row + 1], learning=False)[0])
