"""From an episode to its notes, and the data and loop that train the scribe and the judge."""

import json
import random
from datetime import datetime

import pytest
import torch

from hybridmem import HybridmemError, InputError
from hybridmem.host.progress import silent
from hybridmem.notes import dates, scribe, writing
from hybridmem.notes.judge import INTENTS
from hybridmem.notes.scribe import Draft, Line
from hybridmem.train import fitting
from hybridmem.train.notes import corpus, pairs
from support import DATA

pytestmark = pytest.mark.usefixtures("brief")


def write_always(agent, *texts):
    drafts = [Draft("fact", text, ("What?",)) for text in texts]
    agent._runtime.note_models.scribe.write = lambda excerpts, _: [drafts] * len(excerpts)


def test_a_note_that_its_source_does_not_support_is_dropped_and_the_passage_stays(agent, teach):
    write_always(agent, "My locker number is 7361.", "My sister keeps parrots.", "My kite is red.")
    episode = teach("My locker number is 7316. My kite is red.")
    assert [(note.text, note.quote, note.start) for note in agent.notes().notes] == [("My kite is red.",) * 2 + (26,)]
    answer = agent.ask("What is my locker number?")
    assert (answer.sources, answer.notes, "7316" in answer.answer) == ([episode], [], True)


@pytest.mark.parametrize(
    ("note", "copied"),
    [
        ("I see Ines on Tuesday at 3.", True),
        ("Ines's visit is {in 2 days}.", True),
        ("I see Inez on Tuesday.", False),
        ("I see Ines on Monday.", False),
        ("I see Ines at 30.", False),
        ("I see Ines B. on Tuesday.", False),
    ],
)
def test_names_and_numbers_must_be_spelled_as_in_the_source(note, copied):
    assert writing.is_copied(note, [Line("User", "seeing ines tues at 3")]) == copied


def test_today_is_the_speaker_s_day_and_stays_a_word_where_no_date_is_known(agent, teach):
    write_always(agent, "I repotted the fig tree {today}.")
    agent.learn(DATA / "notes/evening.json")
    teach("I repotted the fig tree again today.")
    dated, undated = agent.notes(all=True).notes
    assert (dated.text, dated.date) == ("I repotted the fig tree on 9 March 2026.", "2026-03-10T03:30:00+00:00")
    assert undated.text == "I repotted the fig tree today."
    assert (
        agent.remember("I repotted the fig tree today.", date="2026-05-01T00:30+09:00")
        .notes[0]
        .text.endswith("on 1 May 2026.")
    )


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        ("yesterday", "on 8 March 2026"),
        ("Next Friday", "on 13 March 2026"),
        ("last Friday", "on 6 March 2026"),
        ("last week", "in the week before 9 March 2026"),
        ("3 weeks ago", "in the week of 16 February 2026"),
        ("last month", "in February 2026"),
        ("2 years ago", "in 2024"),
        ("some day", "some day"),
        ("in 99999999999 days", "in 99999999999 days"),
    ],
)
def test_a_relative_time_becomes_a_date(words, wanted):
    assert dates.resolve(f"It was {{{words}}}.", datetime(2026, 3, 9, 20, 30)) == f"It was {wanted}."


def test_a_fact_to_remember_is_kept_even_if_the_scribe_makes_nothing_of_it(agent, tmp_path):
    for text, options, fault in [(" ", {}, "1 to 4,000"), ("A.", {"date": "soon"}, "not a date")]:
        with pytest.raises(InputError, match=fault):
            agent.remember(text, **options)
    with pytest.raises(InputError, match="no note"):
        agent.remember("A.", replaces="n12345")
    assert not (tmp_path / "memory").exists()
    write_always(agent)
    assert [note.text for note in agent.remember("gate\ncode 4410").notes] == ["gate code 4410"]


def test_a_scribe_reads_the_user_s_lines_with_what_came_before(agent, tmp_path):
    seen, said = [], [("user", "Hi."), ("assistant", "Which city?"), ("user", "leeds"), ("assistant", "Nice.")]
    agent._runtime.note_models.scribe.write = lambda excerpts, _: [seen.append(one) or [] for one in excerpts]
    (tmp_path / "chat.json").write_text(json.dumps([{"role": role, "content": text} for role, text in said]))
    agent.learn(tmp_path / "chat.json")
    assert [list(map(str, one)) for one in seen] == [
        ["User: Hi."],
        ["User: Hi.", "Assistant: Which city?", "User: leeds"],
    ]


def test_whatever_is_not_a_note_s_line_is_passed_over():
    written = "Sure!\nN no question\nZ odd|Why?\nP: I row.|What do I do?||\nN I row.|Again?\nN |Empty?\nNONE"
    assert scribe.parse_drafts(written) == [Draft("profile", "I row.", ("What do I do?",))]


def test_the_training_data_parses_and_a_scribe_could_write_it():
    lessons = [lesson for person in corpus.people(corpus.DATA) for lesson in corpus.lessons(person)]
    assert len(lessons) > 1000
    assert [
        one
        for one in lessons
        if [d.text for d in scribe.parse_drafts(scribe.format_draft(one.draft))] != [one.draft.text]
    ] == []
    assert {intent for intent, _ in corpus.table(corpus.DATA, "intents*.tsv")} == set(INTENTS)
    assert {len(row) for row in corpus.table(corpus.DATA, "replies.tsv")} == {2}
    assert {pair.holds for pair in pairs.build(corpus.DATA, random.Random(0))} == {True, False}


def test_a_bad_line_of_training_data_is_named(tmp_path):
    (tmp_path / "own.txt").write_text("U: hi\nN: a note without questions\n")
    with pytest.raises(InputError, match=r"own\.txt, line 2"):
        corpus.people(tmp_path)


def test_fitting_goes_on_from_its_checkpoint_to_the_same_result(tmp_path):
    batches, checkpoint, taken = list(torch.randn(70, 4, 3)), tmp_path / "scribe.checkpoint", []

    def fit(progress, batches=batches):
        (term,) = fitting.fresh_lora({"m": (2, 3)}, 2, torch.device("cpu"), 0).values()
        losses = fitting.fit(
            term, batches, lambda x: (x @ term.dense().T - x[:, :2]).square().mean(), 0.05, checkpoint, progress
        )
        return losses, term.dense().tolist()

    def interrupt(_, done, __):
        if done == 60:
            raise KeyboardInterrupt

    wanted = fit(silent)
    assert wanted[0][-1] < wanted[0][0] / 10
    with pytest.raises(KeyboardInterrupt):
        fit(interrupt)
    with pytest.raises(HybridmemError, match="other data or epochs"):
        fit(silent, batches[1:])
    assert fit(lambda _, done, __: taken.append(done)) == wanted
    assert (taken[0], checkpoint.exists()) == (50, False)


@pytest.mark.parametrize(
    ("span", "date"),
    [("Yesterday", "8 March 2026"), ("next month", "April 2026"), ("last chance", None), ("12 March", None)],
)
def test_an_answer_that_is_a_relative_time_is_dated(span, date):
    assert dates.resolve_span(span, datetime(2026, 3, 9, 20, 30)) == date
