import pytest
import torch

from hybridmem import InputError
from hybridmem.config import from_preset
from hybridmem.engine import conversation, loop
from hybridmem.engine.template import Template
from hybridmem.model import loading
from hybridmem.model.read import read
from hybridmem.model.sampling import Sampling, choose
from hybridmem.model.state import start
from hybridmem.records import Turn
from support import close, delta, load

pytestmark = pytest.mark.usefixtures("brief")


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


def test_going_on_with_a_conversation_gives_what_reading_it_afresh_would(parts):
    model, template = parts
    said = ["Be brief.", "Hello there.", "Ça va?", "I must go."]
    turns = list(map(Turn, ["system", "user", "assistant", "user"], said))
    state = conversation.Conversation.open(model, template, {257}).after(turns[:2]).after(turns[2:]).state
    _, whole = read(model, start(model), torch.tensor([template.conversation(turns).ids[: state.positions[0]]]))
    assert template.decode(template.conversation(turns).ids[: state.positions[0]]).endswith("I must go.")
    close(state.logits, whole.logits)
    close(delta(state), delta(whole), 1e-3)


def test_a_reply_streams_whole_characters_and_an_abandoned_one_is_kept(agent, parts, monkeypatch):
    script = iter([*parts[1].fragment("Ça va?"), 257, *parts[1].fragment("Bye now")])
    monkeypatch.setattr(loop, "choose", lambda *_: [next(script)])
    with agent.session(system="Be brief.") as chat:
        assert list(chat.stream("Hello there.")) == list("Ça va?")
        abandoned = chat.stream("I must go.")
        assert [next(abandoned) for _ in "Bye"] == list("Bye")
    stored = agent.show(chat.close().id)["turns"]
    assert [turn["content"] for turn in stored] == ["Hello there.", "Ça va?", "I must go.", "Bye"]


def test_a_saved_or_forked_session_goes_on_as_the_original_would(agent, tmp_path):
    def opened():
        chat = agent.session(seed=3)
        chat.say("My kite is red, and it flies well.", max_tokens=6)
        return chat

    def rest(chat):
        reply = chat.say("And then?", temperature=1.0, max_tokens=12)
        chat.discard()
        return reply

    wanted, original = rest(opened()), opened()
    assert rest(original.fork()) == wanted
    with pytest.raises(InputError, match="open elsewhere"):
        agent.session(resume=original.id)
    name = original.save()
    assert agent.sleep().version is None
    resumed = agent.session(resume=name[:6])
    assert resumed._conversation.state.fast
    assert rest(resumed) == wanted

    name = opened().save()
    (tmp_path / f"memory/sessions/{name}.safetensors").write_bytes(b"damaged")
    assert rest(agent.session(resume=name)) == wanted


def test_a_session_whose_process_died_is_closed_by_the_next_sleep(agent):
    chat = agent.session()
    chat.say("My kite is red.", max_tokens=2)
    assert agent.sleep().version is None
    chat._lock.release()
    assert [said.text for said in agent.sleep(rehearse=False).decisions[0].statements] == ["My kite is red."]
    assert not agent.log().sessions


def test_closing_stores_one_episode(agent):
    with agent.session() as chat:
        chat.say("My kite is red.", max_tokens=4)
    assert agent.log().episodes == [chat.close()]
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


def test_a_session_recalls_its_own_turns_and_what_was_stored_before_it(agent, teach):
    episode = teach("Our hen is called Dot.")
    with agent.session() as chat:
        assert chat.say("What is our hen called?").endswith("Dot.")
        assert (chat.last.remembered, chat.last.sources) == (True, [episode])
        chat.say("My locker number is 7316.", max_tokens=2)
        assert not chat.last.remembered
        assert chat.say("What is my locker number?").endswith("7316.")
    statements = [note.text for note in agent.notes().notes if not note.text.endswith("?")]
    assert statements == ["Our hen is called Dot.", "My locker number is 7316."]
