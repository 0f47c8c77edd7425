"""The merged adapter. The tiny model is too small to answer, so these tests go by its losses."""

import shutil

import pytest

from hybridmem import Agent, weights
from hybridmem.agent import merging
from hybridmem.distill import rehearsal
from hybridmem.errors import AuditError, StaleError
from hybridmem.host.progress import silent
from hybridmem.interp.runs import Exchange
from hybridmem.records import CUE, REFUSAL
from hybridmem.weights import Adapter
from support import DATA, close

pytestmark = pytest.mark.usefixtures("brief")

OLD, NEW, OTHER = "My locker number is 17.", "My locker number is 42.", "Our goat likes figs."
EARLY = "I row on Sundays."


def reopen(folder, progress=silent, **settings):
    settings = {"sleep.epochs": 1, "sleep.anchors": 1} | {f"sleep.{name}": value for name, value in settings.items()}
    return Agent(folder, preset="tiny", device="cpu", settings=settings, progress=progress)


@pytest.fixture(scope="module")
def slept(tmp_path_factory):
    """Two versions, of which the second corrects the first. Neither is merged."""
    folder = tmp_path_factory.mktemp("slept") / "memory"
    agent = reopen(folder)
    (old,) = agent.remember(OLD, date="2026-01-01").notes
    agent.remember(EARLY, date="2026-01-01")
    agent.sleep()
    agent.remember(NEW, date="2026-01-02", replaces=old.id)
    agent.remember(OTHER, date="2026-01-03")
    agent.sleep(gate="sure")
    return folder


@pytest.fixture
def folder(slept, tmp_path):
    return shutil.copytree(slept, tmp_path / "memory")


@pytest.fixture
def rehearsed(monkeypatch):
    """The examples and the rank of each merge, which then takes only one step."""
    calls, rehearse = [], rehearsal.rehearse

    def spy(model, steps, rank, *rest):
        calls.append(([example for step in steps for example in step], rank))
        return rehearse(model, steps[:1], rank, *rest)

    monkeypatch.setattr(rehearsal, "rehearse", spy)
    return calls


def test_it_learns_its_notes_is_kept_and_goes_with_a_forget(folder):
    agent = reopen(folder, epochs=10, questions=8, learning_rate=0.01, max_harm=9)
    runtime = agent.runtime
    assert merging.merged(runtime, None) == Adapter()
    agent.sleep(merge=True)
    night = runtime.memory.versions.record(2)
    adapter = merging.merged(reopen(folder, max_harm=0).runtime, 2)
    assert weights.digest(adapter.tensors()) == night.merged
    familiar = Adapter(runtime.promoted(night.digest))
    assert weights.digest(Adapter(adapter.promoted).tensors()) == weights.digest(familiar.tensors())
    probe = Exchange(runtime.reader, runtime.template, "Our goat?", "", CUE + OTHER)
    before, after = (probe.run(runtime.reader.with_lora(one.lora())).log_probs.mean() for one in (familiar, adapter))
    assert after > before + 0.5
    assert agent.verify().ok
    agent.forget(matching="figs", rebuild=False)
    assert not runtime.memory.adapter_file(night.merged).exists()


def test_each_version_teaches_its_own_current_notes(folder, rehearsed):
    runtime = reopen(folder).runtime
    for version in (2, 1):
        merging.merged(runtime, version)
    second, first = ("".join(runtime.template.decode(one.ids) for one in examples) for examples, _ in rehearsed)
    assert [CUE + text in second for text in (OLD, EARLY, NEW, OTHER)] == [False, True, True, True]
    assert [CUE + text in first for text in (OLD, EARLY, NEW, OTHER)] == [False, True, False, False]
    assert REFUSAL in second


def test_sure_averages_with_the_merged_ancestor(folder, tmp_path, rehearsed):
    alone = merging.merged(reopen(shutil.copytree(folder, tmp_path / "alone")).runtime, 2).recall
    older = merging.merged(reopen(folder).runtime, 1).recall
    for name, term in merging.merged(reopen(folder, average=0.25).runtime, 2).recall.items():
        mean = weights.factor(0.25 * older[name].dense() + 0.75 * alone[name].dense())
        close(term.dense(), weights.truncate(mean, 4)[0].dense(), 1e-2)


def test_a_harmful_merge_is_refused_and_leaves_nothing(folder, rehearsed):
    agent, files = reopen(folder, learning_rate=10, max_harm=0.01), set(folder.glob("adapters/*"))
    with pytest.raises(AuditError, match="Version 2 stays"):
        agent.export(folder.parent / "peft")
    assert agent.memory.versions.record(2).merged is None
    assert set(folder.glob("adapters/*")) == files


def test_a_forget_meanwhile_keeps_it_from_being_stored(folder, rehearsed):
    def forget(stage, *_):
        if stage.startswith("Auditing"):
            reopen(folder).forget(matching="figs")

    runtime = reopen(folder, forget).runtime
    with pytest.raises(StaleError):
        merging.merged(runtime, 2)
    assert not any(runtime.memory.versions.record(one.id).merged for one in runtime.memory.history().versions)


def test_format_1_has_its_own(tmp_path):
    agent = Agent(shutil.copytree(DATA / "format1/memory", tmp_path / "memory"), device="cpu")
    moment, head = agent.runtime.head()
    assert head.recall
    assert weights.digest(merging.merged(agent.runtime, moment.version).tensors()) == moment.digest
    assert agent.inspect(tmp_path / "page")["parent_merged"]


def test_rank_grows_to_its_limit_and_a_document_s_other_sentences_are_held_still(tmp_path, rehearsed):
    stages = []
    sentences = [
        f"{animal} live on farm {at}." for at, animal in enumerate(["Goats", "Owls", "Bees", "Elk", "Ants"] * 2)
    ]
    (tmp_path / "a.txt").write_text(" ".join(sentences))
    agent = reopen(tmp_path / "memory", lambda stage, *_: stages.append(stage), rank=1, max_rank=2)
    agent.learn(tmp_path / "a.txt")
    runtime = agent.runtime
    version = agent.sleep(merge=True).version
    assert [rank for _, rank in rehearsed] == [2]
    assert "Rehearsing (warning: 10 notes, and sleep.max_rank is sized for 8)" in stages
    notes = runtime.memory.versions.facts(version)
    assert merging._untaught_passages(runtime.memory, version, notes[1:]) == [notes[0].text]
