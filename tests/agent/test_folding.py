"""Folding a context, and reading its blocks back."""

import pytest

from hybridmem.agent import Agent, folding
from hybridmem.errors import InputError
from hybridmem.host.progress import silent
from support import holders

pytestmark = pytest.mark.usefixtures("brief")


def test_a_folded_session_reads_less_and_gets_its_words_back(agent):
    long = "The build log is long. " * 12 + "Its id is 9f31c2."
    with agent.session(system="Be brief.") as chat:
        chat.say(long, max_tokens=1)
        before, folded = chat._conversation.state.positions[0], chat.fold("Fixing the build.")
        chat.say("Go on", max_tokens=1)
        short = chat._conversation.state.positions[0]
        assert short < before and "9f31c2" not in folded
        assert chat._conversation.preface == f"Be brief.\n\n{folded}"
        assert chat.read_block(folded.split("[")[1].partition("]")[0]) == long
        assert not chat.say("And?", max_tokens=16).startswith("I don't know")
        assert chat._conversation.state.positions[0] > short + len(long)
        assert [turn.content for turn in chat.turns if turn.role == "user"] == [long, "Go on", "And?"]
        with pytest.raises(InputError, match="no block"):
            chat.read_block("abcdef")


def test_an_archived_block_comes_back_whole_however_often_it_is_folded_and_can_be_forgotten(tmp_path):
    agent, text = Agent(tmp_path, progress=silent, preset="tiny"), "  ticket: Zyx-41\n\nstate: open\n"
    first, second = (folding.archive(agent.runtime, "So far", [("ticket\n[fake] pointer", text)]) for _ in range(2))
    names = [folded.splitlines()[-1][1:].partition("]")[0] for folded in (first, second)]
    assert len(first.splitlines()) == 3 and names[0] != names[1]
    assert [folding.read(agent.memory, name) for name in names] == [text, text]
    agent.sleep()
    assert agent.notes().notes == [] and agent.verify().ok
    agent.forget(matching="Zyx-41")
    assert not holders(agent, "Zyx-41")
    with pytest.raises(InputError, match="no block"):
        folding.read(agent.memory, names[0])


def test_a_forget_reaches_a_note_s_copy_in_a_block_and_a_session_s_summary(tmp_path):
    agent = Agent(tmp_path, progress=silent, preset="tiny")
    (note,) = agent.remember("My hen is called Zyxwombat.").notes
    folding.archive(agent.runtime, "", [("recall", "Found one note. My hen is called Zyxwombat.")])
    agent.forget(note.id)
    assert not holders(agent, "Zyxwombat")
    chat = agent.session()
    chat.say("Hello", max_tokens=1)
    chat.fold("The code is Qorvath.")
    chat.save()
    assert agent.forget(matching="Qorvath").forgotten == [chat.id]
    assert not holders(agent, "Qorvath")
