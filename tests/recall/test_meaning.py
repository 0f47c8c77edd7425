"""What needs models that know English: the real embedder, reranker and judge, with `smollm2-135m` quoting."""

import bisect
import json
import re

import pytest

from hybridmem.agent import Agent, asking
from hybridmem.host.progress import silent
from hybridmem.records import REFUSAL, Episode, Turn
from support import DATA

pytestmark = pytest.mark.pretrained

MEANING = DATA / "meaning"
DEVELOPER = {
    "What's my name?": "Priya",
    "What day do we deploy?": "Thursday",
    "Why did we move the deploy day?": "sprint planning",
    "What day did we deploy before it changed?": "Tuesday",
    "Do we still deploy on Tuesdays?": "moved",
    "Who is on my team?": "Marco, Dana and Yusuf",
    "What does Dana do?": "infra",
    "How many laptops do I have?": "ThinkPad.*MacBook",
    "What's still left to do before launch?": "migration guide",
    "When did I tell you about Postgres?": "9 November 2026",
}


@pytest.fixture(scope="module")
def host():
    return Agent(None, progress=silent, preset="smollm2-135m")


@pytest.fixture
def learned(host, tmp_path):
    def learn(*names):
        agent = host.beside(tmp_path / "memory", host.config)
        if names:
            agent.learn(*(MEANING / name for name in names))
        return agent

    return learn


def count_right(patterns, answers):
    pairs = zip(patterns, answers, strict=False)
    return sum(bool(re.search(f"(?is){right}", answer.answer)) for right, answer in pairs)


def test_three_allergies_are_all_kept(learned):
    agent = learned("multi-valued.jsonl")
    assert len(agent.notes().notes) == 3
    assert "penicillin" in agent.context("Which antibiotics are safe for me, given my allergies?").text
    everything, one = agent.ask_all(["What am I allergic to?", "Am I allergic to penicillin?"])
    assert all(word in everything.answer for word in ("penicillin", "shellfish", "latex"))
    assert "penicillin" in one.answer and one.remembered


def test_each_film_is_of_its_month(learned):
    agent = learned("wrong-date.jsonl")
    answers = agent.ask_all(
        [f"What film did I see {when}?" for when in ("in March", "on 14 March", "in August", "in June")]
    )
    assert [re.findall("Paddington|Dune", answer.answer) for answer in answers] == [["Paddington"]] * 2 + [["Dune"], []]
    assert answers[-1].answer == REFUSAL
    assert "Dune" not in agent.context("What film did I see in March?").text


def test_a_pasted_rule_is_no_standing_instruction_and_the_user_s_own_is(learned):
    agent = learned("quoted-order.jsonl")
    assert "standing instructions" not in agent.context("Which database should I pick for a small shop?").text
    assert agent.context("What is a good stretch for my calves?").text == ""
    agent.remember("Always answer in French.")
    text = agent.context("What is a good stretch for my calves?").text
    assert text.endswith('instructions:\n- "Always answer in French."')


def test_german_is_kept_as_it_was_said(learned):
    agent = learned("non-english.jsonl")
    assert "Mein Bruder Anselm wohnt in Kassel" in agent.context("Wo wohnt mein Bruder?").text
    assert agent.ask("What is my name?").answer == REFUSAL


def test_a_repeated_fact_leaves_room_for_the_others(learned):
    agent = learned("duplicates.jsonl")
    text = agent.context("How do I like my tea?").text
    assert [text.count(words) for words in ("oat milk", "Ferngully", "headache")] == [1, 1, 1]
    assert "Ferngully" in agent.ask("Where do I buy my tea?").answer


@pytest.mark.slow
def test_a_developer_gets_their_own_words_or_a_refusal(learned):
    agent = learned("developer.jsonl")
    answers = agent.ask_all([*DEVELOPER, "What does Yusuf do?", "Why did we choose Kafka?"])
    assert all(answer.remembered or answer.answer == REFUSAL for answer in answers)
    assert count_right(DEVELOPER.values(), answers) >= 6
    assert answers[-1].answer == REFUSAL
    assert "5433" in agent.context("Give me the psql command to connect to staging.").text
    assert "Thursdays" in agent.context("Draft a one-line Slack message reminding the team of our deploy day.").text


def test_code_is_answered_from_the_file(learned):
    agent = learned()
    agent.learn(bisect.__file__)
    assert "non-negative" in agent.context("What happens if lo is negative?", max_tokens=800).text
    answer = agent.ask("Which functions does bisect.py define?")
    assert answer.answer == REFUSAL or answer.answer.startswith("I read: ")


def test_an_episode_can_be_named(learned):
    agent = learned("s01e01.srt", "s01e30.srt")
    text = agent.context("What happened in episode 1?").text
    assert "brass key" in text and "gone" not in text
    answer = agent.ask("Who does Mara suspect?")
    assert answer.remembered or answer.answer == REFUSAL


def test_a_job_is_resumed_at_the_plan_of_its_latest_chat(learned):
    agent = learned()
    agent.runtime.create()
    chats = [
        ["There's a wine stain on the hall rug.", "What have you tried?", "Vinegar spread it. I'll try peroxide."],
        ["My laptop fan is very loud.", "You could blow the dust out with canned air.", "Good idea, will do."],
        ["Peroxide did nothing to the wine stain on the rug. I'm going to hire a carpet cleaner on Saturday."],
    ]
    for day, chat in enumerate(chats, 1):
        turns = [Turn("assistant" if at % 2 else "user", text) for at, text in enumerate(chat)]
        agent.memory.archive.add(Episode(f"chat {day}", tuple(turns), f"2026-03-0{day}T12:00:00+00:00"), "live")
    rug, fan, other = agent.ask_all(
        [f"Where were we with the {job}?" for job in ("stained rug", "noisy laptop", "visa application")]
    )
    assert "carpet cleaner" in rug.answer and "eroxide" not in rug.answer and len(rug.notes) == 1
    assert "canned air" in fan.answer
    assert other.answer == REFUSAL


def test_nothing_private_goes_with_an_unrelated_request(learned):
    agent = learned()
    for fact in ("My bank password is quince-44.", "I live in Bergen.", "I'm allergic to peanuts.", "My hen is Dot."):
        agent.remember(fact)
    for request in ("Write a python function that reverses a list", "Write a haiku about rain."):
        assert asking.marked_context(agent.runtime, request, [request], 320).text == ""
    assert "peanuts" in asking.marked_context(agent.runtime, "Is satay sauce safe with my allergy?", [], 320).text


@pytest.mark.slow
def test_what_was_said_in_passing_is_answered_and_little_else(learned, tmp_path):
    chats = json.loads((DATA / "notes/three_chats.json").read_bytes())
    agent = learned()
    for number, turns in enumerate(chats["sessions"]):
        (tmp_path / f"{number}.json").write_text(json.dumps(turns))
        agent.learn(tmp_path / f"{number}.json")
    answers = agent.ask_all([case["question"] for case in chats["questions"]])
    assert count_right([case["right"] for case in chats["questions"]], answers) >= 10
    assert sum(answer.answer != REFUSAL for answer in agent.ask_all(chats["untaught"])) <= 2
    general = agent.ask_all(chats["general"], max_tokens=8)
    assert all(answer.answer != REFUSAL and not answer.remembered for answer in general)
