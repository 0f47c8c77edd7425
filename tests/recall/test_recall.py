"""From a question to a quoted answer with its sources, with stand-ins or a scripted judge."""

import json
import re

import pytest

from hybridmem.recall import kinds
from hybridmem.recall.judge import Verdict
from hybridmem.records import CUE, REFUSAL
from support import sql

pytestmark = pytest.mark.usefixtures("brief")

HEN = "Our hen is called Dot."
SOURCES = ("archive", "weights")


def judge_by(agent, score=None, intent=None):
    """`score` takes a question and a text."""
    models = agent.runtime.note_models
    if score:
        models.judge.answers = lambda pairs: [
            Verdict(score(asked, text), text.split()[-1]) for asked, (_, text) in pairs
        ]
    if intent:
        models.heads.intents = lambda *_: {name: float(name == intent) for name in kinds.INTENTS}


def test_the_weights_answer_with_every_stored_text_blanked(agent, teach):
    episode = teach("My kite is red.", HEN)
    note = agent.notes().notes[-1]
    agent.sleep()
    for statement in (
        "UPDATE episodes SET turns = '[]'",
        "UPDATE notes SET text = ''",
        "UPDATE decisions SET statements = '[]'",
        "UPDATE studies SET decision = ''",
    ):
        sql(agent, statement)
    answer = agent.ask("What is our hen called?", recall="weights")
    assert (answer.answer, answer.sources, answer.notes, answer.evidence) == (CUE + HEN, [episode], [note.id], [])
    assert not agent.ask("What is our hen called?", recall="archive").remembered


def test_what_was_said_since_the_last_sleep_is_not_in_the_weights(agent, teach):
    teach(HEN)
    agent.sleep()
    later = teach("Our hen is called Pip.")
    assert agent.ask("What is our hen called?").sources == [later]
    assert agent.ask("What is our hen called?", recall="weights").span == "Dot."


def test_the_latest_is_the_last_said_and_not_the_last_learned(agent, tmp_path):
    for year, name in ((2025, "Pip"), (2023, "Dot")):
        said = {"role": "user", "content": f"Our hen is called {name}.", "timestamp": f"{year}-01-01T10:00:00Z"}
        (tmp_path / f"{year}.json").write_text(json.dumps([said]))
        agent.learn(tmp_path / f"{year}.json")
    assert agent.ask("What is our hen called?").span == "Pip."
    assert agent.ask("What was our hen called in 2023?").span == "Dot."
    assert agent.ask("What was our hen called in 2024?").answer == REFUSAL


@pytest.mark.parametrize(("score", "reply"), [(5, CUE + HEN), (-3, REFUSAL)])
def test_only_what_the_judge_takes_for_an_answer_is_claimed(agent, teach, score, reply):
    episode = teach(HEN)
    judge_by(agent, lambda *_: score)
    answer = agent.ask("Who is called Dot?")
    assert (answer.answer, answer.remembered, answer.sources) == (reply, score > 0, [episode] * (score > 0))


def test_a_later_note_that_answers_much_less_well_does_not_win(agent, teach):
    teach(HEN)
    teach("Our cat is called Pip.")
    judge_by(agent, lambda _, text: 9 if "hen" in text else 3)
    assert agent.ask("What is our hen called?").answer == CUE + HEN


@pytest.mark.parametrize(("entailed", "quoted"), [(5, "Pip"), (-5, "Dot")])
def test_a_later_line_replaces_the_best_if_it_entails_that_with_its_own_answer_put_in(agent, teach, entailed, quoted):
    teach(HEN)
    teach("The hen is now called Pip.")
    claims = []
    agent.runtime.note_models.verify = lambda _, claim: claims.append(claim) or entailed
    judge_by(agent, lambda _, text: 9 if "Dot" in text else 3)
    assert re.findall("Dot|Pip", agent.ask("What is our hen called?").answer) == [quoted]
    assert claims[0] == HEN.replace("Dot", "Pip")


@pytest.mark.parametrize(("judged", "quoted"), [(3, "Pip"), (-4, "Dot")])
def test_a_later_line_that_ends_the_best_replaces_it_unless_it_hardly_answers(agent, teach, judged, quoted):
    teach(HEN)
    teach("The hen is now called Pip.")
    agent.runtime.note_models.verify = lambda _, claim: 5 if claim.endswith(f"no longer true that {HEN}") else -5
    judge_by(agent, lambda _, text: 9 if "Dot" in text else judged)
    assert re.findall("Dot|Pip", agent.ask("What is our hen called?").answer) == [quoted]


def test_an_item_of_a_list_is_quoted_with_the_others(agent, teach):
    teach("Packing list:\n- chalk\n- blue rope\n- flask")
    judge_by(agent, lambda _, text: 5 if text == "chalk" else -9)
    assert re.findall("chalk|rope|flask", agent.ask("Packing?").answer) == ["chalk", "rope", "flask"]


def test_news_that_is_like_the_old_fact_and_unlike_the_question_is_evidence(agent):
    news = "Marigold drives trams nowadays."
    agent.remember("Sister Marigold sells flowers.", date="2025-01-01")
    agent.remember(news, date="2025-02-01")
    for number in range(8):
        agent.remember(f"Stall {number} sells cheese.", date="2025-03-01")
    assert news in agent.ask("Who sells flowers?").evidence


@pytest.mark.parametrize(("correction", "date"), [("Pip", None), ("Our hen is called Pip.", "2020-01-01")])
def test_the_user_s_correction_has_the_last_word_until_it_is_forgotten(agent, correction, date):
    (old,) = agent.remember(HEN).notes
    (new,) = agent.remember(correction, date=date, replaces=old.id[:6]).notes
    agent.sleep()
    for recall in SOURCES:
        assert agent.ask("What is our hen called?", recall=recall).notes == [new.id]
    agent.forget(new.id, rebuild=False)
    assert agent.ask("What is our hen called?").notes == [old.id]


def test_a_fact_dated_in_the_future_gives_way_to_its_last_correction(agent):
    (note,) = agent.remember(HEN, date="2099-01-01").notes
    for name in ("Pip", "Bo"):
        (note,) = agent.remember(f"Our hen is called {name}.", replaces=note.id).notes
    assert agent.ask("What is our hen called?").answer == f"{CUE}Our hen is called Bo."


def test_a_question_that_was_asked_before_does_not_answer_itself(agent, teach):
    teach(HEN)
    teach("What is our hen called?")
    judge_by(agent, lambda *_: 5)
    assert agent.ask("What is our hen called?").answer == CUE + HEN


@pytest.mark.parametrize("intent", ["general", "chat"])
def test_only_a_message_that_is_not_about_the_user_gets_a_reply_that_is_no_memory(agent, teach, intent):
    teach(HEN)
    question = "Which bird is an ostrich?"
    assert agent.ask(question).answer == REFUSAL
    judge_by(agent, intent=intent)
    answer = agent.ask(question, max_tokens=8)
    assert answer == agent.ask(question, recall="none", max_tokens=8)
    assert not answer.remembered and not answer.answer.startswith(REFUSAL[:8])


def test_a_speaker_s_words_and_a_document_s_are_not_put_in_the_user_s_mouth(agent, tmp_path):
    (tmp_path / "kiln.txt").write_text("The kiln is fired on Mondays.")
    (tmp_path / "talk.txt").write_text("Ann: Hello.\nBo: Hi.\nAnn: Rowing calms me.\nBo: Good.")
    agent.learn(tmp_path / "kiln.txt", tmp_path / "talk.txt")
    replies = [answer.answer for answer in agent.ask_all(["fired?", "calms?"])]
    assert replies == ["I read: The kiln is fired on Mondays.", "Ann said: Rowing calms me."]


def test_the_profile_answers_an_overview_and_is_in_no_other_context(agent, teach):
    models = agent.runtime.note_models
    models.heads.kinds = lambda _, vectors: [kinds.PROFILE] * len(vectors)
    teach("I live in Bergen.")
    assert agent.context("Weather?").text == ""
    judge_by(agent, intent="overview")
    assert agent.ask("Who am I?").answer == f"{CUE}I live in Bergen."
    assert "Bergen" in agent.context("Who am I?").text
