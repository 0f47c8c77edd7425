import pytest
import torch

from hybridmem import InputError, session
from hybridmem.config import from_preset
from hybridmem.model import loading
from hybridmem.model.sampling import Sampling, choose
from hybridmem.records import Episode
from hybridmem.template import Template
from support import close, load


@pytest.fixture(scope="module")
def parts():
    return load(), Template(loading.load(from_preset("tiny")).tokenizer)


def test_a_conversation_inherits_nothing_even_from_one_that_was_aborted(agent):
    def run(text):
        chat = agent.session(seed=1)
        replies = [chat.say(text, temperature=1.0, max_tokens=12) for _ in range(2)]
        chat.discard()
        return replies

    first = run("A is for apple.")
    with agent.session() as other:
        other.say("B is for bear.", max_tokens=12)
    assert run("A is for apple.") == first
    aborted = agent.session().stream("B is for bison.", max_tokens=40)
    next(aborted)
    assert run("A is for apple.") == first
    assert run("C is for cat.") != first


def test_a_live_conversation_leaves_the_trace_of_its_transcript(parts, monkeypatch):
    model, template = parts
    # Random bytes are not text and would not tokenise the same again, so the replies are scripted.
    script = iter([*template.fragment("Ça va?"), 257, *template.fragment("Bye now")])
    monkeypatch.setattr(session, "choose", lambda *_: [next(script)])
    conversation = session.Conversation(model, template, {257}, "Be brief.", seed=0)
    assert list(conversation.reply("Hello there.", Sampling())) == list("Ça va?")
    abandoned = conversation.reply("I must go.", Sampling())
    assert [next(abandoned) for _ in "Bye"] == list("Bye")
    assert [turn.content for turn in conversation.turns] == ["Be brief.", "Hello there.", "Ça va?", "I must go.", "Bye"]

    live, studied = conversation.close(), session.study(model, template, Episode("x", tuple(conversation.turns)))
    assert torch.equal(live.places, studied.places)
    close(live.weighted_surprise, studied.weighted_surprise, 1e-3)
    for name, term in studied.delta.items():
        close(live.delta[name].dense(), term.dense(), 1e-2)


def test_closing_stores_one_episode_and_its_delta(agent, tmp_path):
    with agent.session() as chat:
        chat.say("My kite is red.", max_tokens=4)
    assert agent.log().episodes == [chat.close()]
    assert len(list((tmp_path / "memory/traces").iterdir())) == 1
    with pytest.raises(InputError, match="closed"):
        chat.say("Again")


def test_a_session_in_which_nothing_was_said_stores_nothing(agent, tmp_path):
    with agent.session(system="Be brief.") as chat, pytest.raises(InputError, match="empty"):
        chat.say("  ")
    assert not (tmp_path / "memory").exists()


def test_sampling_follows_temperature_and_top_p():
    logits, generator = torch.tensor([0.5, 0.3, 0.15, 0.05]).log().expand(4000, 4), torch.Generator().manual_seed(0)

    def shares(*settings):
        return torch.tensor(choose(logits, Sampling(*settings), generator)).bincount(minlength=4) / 4000

    assert shares(0.0).tolist() == [1, 0, 0, 0]
    close(shares(1.0), logits[0].exp(), 0.05)
    close(shares(0.5), (2 * logits[0]).softmax(0), 0.05)
    close(shares(1.0, 0.7), torch.tensor([0.625, 0.375, 0, 0]), 0.05)
    with pytest.raises(InputError, match="temperature"):
        Sampling(-1.0)
