"""Traces in, a LoRA out, with no memory and no agent."""

from dataclasses import replace

import pytest

from hybridmem import weights
from hybridmem.engine import session
from hybridmem.engine.template import Template
from hybridmem.host.progress import silent
from hybridmem.model import loading
from hybridmem.records import DOCUMENT, Episode, Turn
from hybridmem.sleep import audit, selection, surprise
from hybridmem.sleep.consolidation import GeneralText, Session, consolidate
from support import load

TEXTS = {"otters": "otter kettle letter teller " * 4, "digits": "1906 0619 9160 6091 " * 5}


@pytest.mark.parametrize(("louder", "quieter"), [("otters", "digits"), ("digits", "otters")])
def test_the_session_that_surprised_more_is_the_one_that_the_next_finds_easier(monkeypatch, louder, quieter):
    # A random model expects no token, which would make all text noise.
    monkeypatch.setattr(surprise, "learnable", lambda loss: 1.0)
    model = load(sleep={"sessions": 1, "max_harm": 100})
    template = Template(loading.load_tokenizer("tiny"))
    sessions = []
    traces = {}
    for name, level in ((quieter, 1.0), (louder, 2.0)):
        trace = session.study(model, template, Episode(name, (Turn(DOCUMENT, TEXTS[name]),)))
        trace = replace(trace, surprise=trace.surprise * level / trace.mean_surprise)
        sessions.append(Session(name, selection.summarise(name, trace)))
        traces[sessions[-1].key] = trace
    general = GeneralText(audit.Probe(model, [template.document("Plain words.").ids]), [], [])
    verdicts, lora, _ = consolidate(model, sessions, traces, general, silent)

    def gain(name):
        probe = audit.Probe(model, [template.document(TEXTS[name]).ids])
        return probe.loss({}) - probe.loss(lora)

    assert [verdict.action for verdict in verdicts] == ["drop", "promote"]
    assert gain(louder) > 0.05
    assert gain(louder) > 3 * gain(quieter)
    alone = consolidate(model, sessions[1:], traces, general, silent).lora
    assert weights.digest(weights.flatten(alone, "")) == weights.digest(weights.flatten(lora, ""))
