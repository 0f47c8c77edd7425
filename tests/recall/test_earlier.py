"""Exact recall of what has left the window."""

import pytest

from hybridmem.engine.conversation import Conversation
from hybridmem.recall import answering
from hybridmem.recall.kinds import INTENTS
from hybridmem.records import Turn

FILLER = [f"Remark number {at} concerns nothing much." for at in range(45)]
FACT, QUESTION = "The garage doorcode equals 48213.", "What equals the garage doorcode?"


@pytest.fixture
def roomy(tmp_path):
    from hybridmem import Agent

    return Agent(tmp_path, preset="tiny", settings={"window": 256, "chunk": 64})


@pytest.mark.parametrize("depth", [0, 20, 45])
@pytest.mark.parametrize("order", [1, -1])
def test_a_long_message_s_question_is_answered_from_the_rest_of_it(roomy, depth, order):
    text, chat = " ".join([*FILLER[:depth], FACT, *FILLER[depth:]]), roomy.session()
    assert chat.say("\n\n".join([text, QUESTION][::order]), max_tokens=99) == f"You told me: {FACT}"


def test_an_early_turn_is_found_and_embedded_once_but_not_from_the_weights(roomy, monkeypatch):
    def ask(recall):
        chat = roomy.session(recall=recall)
        chat._turns += [
            Turn(role, text) for said in (FACT, *FILLER) for role, text in (("user", said), ("assistant", "OK."))
        ]
        return chat, chat.say(QUESTION, max_tokens=99)

    (chat, found), models = ask("both"), roomy.runtime.note_models
    assert "48213" in found and "48213" not in ask("weights")[1]
    embedded, embed = [], models.embed
    monkeypatch.setattr(models, "embed", lambda texts: embedded.extend(texts) or embed(texts))
    chat.say(QUESTION, max_tokens=99)
    assert len(set(embedded) & set(FILLER)) <= 3


def test_the_base_reads_again_only_what_has_left_its_window(roomy, monkeypatch):
    fetched, reply = [], Conversation.reply
    monkeypatch.setattr(Conversation, "reply", lambda *given: fetched.append(given[-1]) or reply(*given))
    chatting = {name: float(name == "chat") for name in INTENTS}
    monkeypatch.setattr(roomy.runtime.note_models.heads, "intents", lambda *_: chatting)
    for said in ([FACT], [FACT, " ".join(FILLER[:8])]):
        chat = roomy.session()
        for text in (*said, "Should anybody repaint their garage yellow?"):
            chat.say(text, max_tokens=1)
    assert [FACT in text for text in fetched] == [False, False, False, False, True]
    assert all(FACT not in turn.content for turn in chat.turns[1:])


@pytest.mark.parametrize("text", [" " * 1300 + "x", "x" + "\n" * 1300, "?" * 1300, "word " * 400, "\u4e00" * 1300])
def test_any_long_message_can_be_split(agent, text):
    asked, rest = answering.question_in(text, agent.runtime.note_models)
    assert "".join((rest + asked).split()) == "".join(text.split())
