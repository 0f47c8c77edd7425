"""From a draft and the archive to an answer with its sources. None of it needs a model."""

from dataclasses import replace

import pytest

from hybridmem.english import times
from hybridmem.recall.answering import Recall
from hybridmem.recall.attribution import Known
from hybridmem.records import CUE, REFUSAL, Fact, Hit

OLD = Fact("My gate code is 4410.", "a", (), ("number",), 1, "2024-01")
NEW = Fact("My gate code is now 1903.", "b", (), ("number",), 1, "2024-02")
HEN = Fact("My hen is called Dot.", "c", (), ("bird", "pet"), 2, "2024-01")
KNOWN = Known([OLD, NEW, HEN])


def recall(*archive, reply="Hmm.", prompts=None):
    hits = [Hit(fact.episode, "", "user", fact.text, 1.0, fact.date, at) for at, fact in enumerate(archive)]

    def read(prompt):
        (prompts if prompts is not None else []).append(prompt)
        return reply

    return Recall(KNOWN, (lambda _: hits) if archive else None, read, lambda text: len(text.split()), 12)


def test_the_weights_alone_never_see_the_archive_and_an_invention_is_withdrawn():
    answer = recall().settle("Which bird is mine?", CUE + HEN.text, False)
    assert (answer.answer, answer.remembered, answer.sources, answer.evidence) == (CUE + HEN.text, True, ["c"], [])
    for draft in (CUE + "My hen is called Pip.", CUE + OLD.text):
        answer = recall().settle("What is it?", draft, False)
        assert (answer.answer, answer.remembered) == (REFUSAL, False)


@pytest.mark.parametrize(
    ("question", "fact", "opening"),
    [
        ("What is my cat called?", HEN, REFUSAL),
        ("What is the code for the safe?", NEW, REFUSAL),
        ("What is my door code?", NEW, REFUSAL),
        ("Where is the library?", HEN, "I don't know. Nearest: My hen is called Dot."),
        ("What is my favorite bird?", HEN, "I don't know. Nearest: My hen is called Dot."),
        ("Which bus is my number for?", NEW, "I don't know. Nearest: My gate code is now 1903."),
        ("How old is my hen?", HEN, "I don't know. Nearest: My hen is called Dot."),
        ("When did I get the hen?", HEN, "I don't know. Nearest: My hen is called Dot."),
        ("Which number is on my jersey?", NEW, "I don't know. Nearest: My gate code is now 1903."),
        ("Which pet does Ada have?", HEN, "I don't know. Nearest: My hen is called Dot."),
    ],
)
def test_a_neighbour_s_fact_is_not_claimed(question, fact, opening):
    answer = recall().settle(question, CUE + fact.text, False)
    assert (answer.answer, answer.remembered) == (opening, False)


def test_the_archive_fills_a_gap_with_the_latest_value():
    answer = recall(OLD, NEW, HEN, reply="It is 1903.").settle("What is my gate code?", REFUSAL, False)
    assert (answer.answer, answer.sources, answer.evidence) == ("It is 1903.", ["b"], [NEW.text])
    assert recall(OLD, NEW, reply="It is 77.").settle("What is my gate code?", REFUSAL, False).answer == CUE + NEW.text


def test_the_question_s_own_word_for_a_topic_is_no_invention():
    using = replace(recall(), known=Known([Fact("Our startup is called Zed.", "a", (), ("company", "company"))]))
    assert using.settle("What is our company called?", CUE + "Our company is called Zed.", False).remembered
    assert not using.settle("What is our startup called?", CUE + "Our company is called Zed.", False).remembered


def test_the_archive_is_also_searched_by_topic_and_its_fact_must_have_the_form_of_an_answer():
    fact = Fact("Our startup is called Zed.", "a", (), ("company", "company"))
    hit = Hit("a", "", "user", fact.text, 1.0, "", 0)
    using = replace(recall(), known=Known([fact]), search=lambda text: [hit] if "startup" in text else [])
    assert using.settle("What is our company called?", REFUSAL, False).sources == ["a"]
    assert not using.settle("How old is our startup?", REFUSAL, False).remembered


def test_a_number_that_the_evidence_lacks_is_not_passed_on():
    answer = recall(HEN, reply="It is Dot, the 3rd.").settle("What is my hen called?", REFUSAL, False)
    assert answer.answer == CUE + HEN.text


def test_a_guessed_topic_does_not_overrule_the_weights():
    hers, mine = Fact("Ada is in Oslo.", "a", (), (), 1), Fact("I am in Rome.", "b", (), ("city", "home"), 2)
    using = replace(recall(hers, mine), known=Known([hers, mine]), rarity=lambda word: 1 if word == "Ada" else 3)
    assert using.settle("Ada has a home in which city?", CUE + hers.text, False).sources == ["a"]


def test_what_was_said_since_the_last_sleep_overrules_the_weights():
    later = Fact("My gate code is 5555.", "d", (), (), date="2024-03")
    assert recall(NEW, later).settle("What is my gate code?", CUE + NEW.text, False).sources == ["d"]


def test_untaught_and_general_questions_are_left_alone():
    using = recall(NEW, HEN)
    assert not using.settle("What is the code for the safe?", REFUSAL, False).remembered
    assert using.settle("What is the capital of France?", "Paris.", False).answer == "Paris."
    assert list(using.stream("Tell me a story.", iter(["Once", " upon"]), lambda: False, lambda _: None)) == [
        "Once",
        " upon",
    ]


def test_when_is_answered_from_the_day_on_which_it_was_said():
    said = times.day("2023-05-08T10:00:00+00:00")
    assert times.when("When did Ann swim?", "Ann: I swam last week.", said) == "Last week, as of 8 May 2023."
    assert times.when("When did Ann swim?", "Ann: I swam in June.", said) is None
    assert times.when("When is my birthday?", "My birthday is on a Monday.", said) is None


SWIM = Fact("Ann: I swam last week.", "e", (), (), 3, "2023-05-08T10:00:00+00:00", dated=True)


@pytest.mark.parametrize(
    ("question", "ending", "reply"),
    [
        ("When did Ann swim, if she swam?", " (8 May 2023)", "Last week, as of 8 May 2023."),
        ("Who swam?", " (8 May 2023)", f"{CUE}{SWIM.text} (8 May 2023)"),
        ("When did Ann swim, if she swam?", " (9 May 2023)", CUE + SWIM.text),
        ("Who swam?", " (8 M", CUE + SWIM.text),
    ],
)
def test_the_weights_give_the_day_only_if_they_have_it_right(question, ending, reply):
    answer = replace(recall(), known=Known([SWIM])).settle(question, CUE + SWIM.text + ending, False)
    assert (answer.answer, answer.sources) == (reply, ["e"])


def test_the_archive_adds_the_day_to_what_the_weights_recall():
    hit = Hit("e", "", "user", SWIM.text, 1.0, SWIM.date, 0, dated=True)
    using = replace(recall(), known=Known([SWIM]), search=lambda _: [hit])
    assert using.settle("When was it that Ann swam?", CUE + SWIM.text, False).answer == "Last week, as of 8 May 2023."


@pytest.mark.parametrize(
    ("reply", "kept"),
    [("Ann rows for the calm water.", True), ("Ann rows with Bo.", False), ("Ann rows to lose weight.", False)],
)
def test_a_narrative_is_read_for_its_answer_unless_the_reading_strays(reply, kept):
    fact, prompts = Fact("Ann: I row at dawn, when the water is calm and nobody is about.", "a", (), ()), []
    weights = replace(recall(reply=reply, prompts=prompts), known=Known([fact]))
    recalled = "Ann: I row at dawn when the water is calm."
    assert weights.settle("Why does Ann row?", CUE + recalled, False).answer == (reply if kept else CUE + recalled)
    assert recalled in prompts[0]
    assert "nobody" not in prompts[0]
    archive = replace(recall(fact, reply=reply), budget=50)
    assert archive.settle("Why does Ann row?", REFUSAL, False).answer == (reply if kept else fact.text)


def test_the_named_speaker_s_words_come_first():
    own, other = Fact("Ann: Rowing calms me.", "a", (), ()), Fact("Bo: Rowing calms you, Ann.", "b", (), ())
    assert recall(own, other).settle("What calms Ann?", REFUSAL, False).sources == ["a"]


def test_evidence_keeps_to_its_budget():
    prompts = []
    hens = [Fact(f"The hen laid {count} eggs.", "e", (), ()) for count in range(9)]
    assert len(recall(*hens, prompts=prompts).settle("What has the hen laid?", REFUSAL, False).evidence) == 2
    assert prompts[0].count("eggs") == 2


@pytest.mark.parametrize("draft", [REFUSAL, CUE + "My hen is called Pip."])
def test_a_question_about_the_world_that_the_weights_disown_goes_to_the_base(draft):
    prompts, question = [], "Which bird lays the largest egg?"
    asking = replace(recall(reply="The ostrich.", prompts=prompts), is_general=lambda text: text == question)
    answer = asking.settle(question, draft, False)
    assert (answer.answer, answer.remembered, prompts) == ("The ostrich.", False, [question])
    assert asking.settle("Which egg is for Ada?", draft, False).answer == REFUSAL


UNCLE = Fact("My uncle is Tomas Berg.", "a", (), ("family",), 1, "2024-01")
TRADE = Fact("Tomas Berg repairs clocks.", "b", (), ("job", "job"), 2, "2024-02")


def hopping(*archive, says=TRADE.text, asked=None):
    def ask_weights(question):
        (asked if asked is not None else []).append(question)
        return CUE + says, False

    return replace(recall(*archive), known=Known([UNCLE, TRADE, HEN]), ask_weights=ask_weights)


@pytest.mark.parametrize("question", ["What does {} repair?", "What is {}'s job?"])
@pytest.mark.parametrize("archive", [(), (UNCLE, TRADE)])
def test_the_weights_are_asked_again_with_the_name_that_they_recalled(question, archive):
    answer = hopping(*archive, asked=(asked := [])).settle(question.format("my uncle"), CUE + UNCLE.text, False)
    assert asked == [question.format("Tomas Berg")]
    assert (answer.answer, answer.sources, answer.evidence) == (f"{CUE}{UNCLE.text} {TRADE.text}", ["a", "b"], [])


def test_there_is_no_second_hop_to_a_fact_that_does_not_follow_or_from_one_that_has_changed():
    later = Fact("My uncle is now Piet.", "new", (), (), 0, "2024-03")
    for using, question in [
        (hopping(), "Who is my uncle?"),
        (hopping(), "What does my uncle eat?"),
        (hopping(says=HEN.text), "What does my uncle repair?"),
        (hopping(says="Tomas Berg repairs boats."), "What does my uncle repair?"),
        (hopping(UNCLE, later), "What does my uncle repair?"),
    ]:
        assert "b" not in using.settle(question, CUE + UNCLE.text, False).sources
