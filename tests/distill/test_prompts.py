import random
from collections import Counter

import torch

from hybridmem.distill import topics
from hybridmem.distill.prompts import Prompts
from hybridmem.host.progress import silent
from hybridmem.model.read import read
from hybridmem.model.state import start
from hybridmem.records import DOCUMENT, Note


def note(text, **fields):
    return Note("", text, text, "", "", **fields)


def test_prompts_stay_on_their_own_note_and_refusals_avoid_every_note():
    notes = [
        note("My hen is Henrietta."),
        note("My sister will read law."),
        note("I sold the kayak.", speaker="Dale", role=DOCUMENT),
    ]
    weights = [Counter(hen=4, bird=3, study=1), Counter(sister=4, study=3, brother=3), Counter(kayak=4)]
    prompts = Prompts(notes, weights, ["bird", "perhaps"], random.Random(0))
    hen, sister, kayak = (prompts.taught(number, 40) for number in range(3))
    assert all("hen" in topics.split(prompt) or "bird" in prompt for prompt in hen)
    assert any("study" in prompt and "sister" not in prompt for prompt in sister)
    assert not any("brother" in prompt or "bird" in prompt for prompt in sister)
    assert all(prompt.count("Dale") == 1 for prompt in kayak)
    refused = prompts.untaught(400)
    assert any("brother" in prompt for prompt in refused)
    assert not any("sister" in topics.split(prompt) for prompt in refused)
    assert all(any("perhaps" in prompt for prompt in kind) for kind in (hen, refused))


def test_a_note_is_weighed_by_its_rare_words_and_by_the_topics_that_the_base_expects_after_it(agent, monkeypatch):
    """The tiny tokenizer has no whole words, so some of its tokens stand in for them."""
    model = agent.runtime.base.model
    template = agent.runtime.template
    text = "the Ely"
    study = {"lessons": {"one": {"label": "Is:", "examples": {"a": "b"}}}, "contrasts": [text]}
    monkeypatch.setattr(topics.texts, "load", lambda _: study)
    ids = template.document(f"Fact: a\nIs: b\n\nFact: {text}\nIs:").ids
    ranked = read(model, start(model, learning=False), torch.tensor([ids]))[1].logits[0].argsort(descending=True)
    words = {f"word{place}": int(ranked[place]) for place in range(0, 200, 10)}
    rarity = torch.ones(len(ranked))
    rarity[template.fragment(" the")] = 0
    (weighed,) = topics.weigh(model, rarity, template, [text], words, silent)
    assert [word for word, _ in weighed.most_common()] == ["Ely", *list(words)[:10]]
