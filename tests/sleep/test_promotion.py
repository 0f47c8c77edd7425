"""The algebra of promotion, and how sessions are chosen for it."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hybridmem.config import SleepConfig
from hybridmem.host.progress import silent
from hybridmem.model.deltas import Factors
from hybridmem.model.trace import Trace
from hybridmem.records import Episode, Turn
from hybridmem.sleep import promotion, replay, selection, stretches
from hybridmem.sleep.promotion import Sums
from hybridmem.weights import LowRank
from support import close

OUTPUTS, INPUTS, RANK = 6, 40, 3
seeds = st.integers(0, 2**16)


def session(seed, features=slice(None)):
    generator = torch.Generator().manual_seed(seed)
    a = torch.zeros(RANK, INPUTS, dtype=torch.int8)
    a[:, features] = torch.randint(-127, 128, a.shape, generator=generator, dtype=torch.int8)[:, features]
    b = torch.randint(-127, 128, (OUTPUTS, RANK), generator=generator, dtype=torch.int8)
    return Factors(a, b, torch.tensor(2.0 ** -(7 + seed % 12)))


def summed(sessions):
    sums = Sums.empty(OUTPUTS, INPUTS)
    for factors, weight in sessions:
        sums.add(factors, weight)
    return sums


def promoted(sessions, sums=None):
    sums = sums or summed(sessions)
    rank = RANK * sum(weight for _, weight in sessions)
    return promotion.promote(sums.delta.float(), sums.keys.float(), sums.factored, rank)


@given(st.lists(st.tuples(seeds, st.sampled_from([0.25, 0.5, 1.0])), min_size=2, max_size=8), st.randoms())
def test_sums_are_the_same_to_the_bit_in_any_order_and_after_a_subtraction(drawn, rng):
    (forgotten, weight), *kept = [(session(seed), weight) for seed, weight in drawn]
    sums = summed(rng.sample([(forgotten, weight), *kept], len(drawn)))
    sums.add(forgotten, -weight)
    never_told = summed(kept)
    assert torch.equal(sums.delta, never_told.delta)
    assert torch.equal(sums.keys, never_told.keys)


@given(st.lists(st.tuples(seeds, st.sampled_from([0.25, 1.0])), min_size=1, max_size=6))
def test_stacked_factors_promote_as_the_dense_sums_do(drawn):
    sessions = [(session(seed), weight) for seed, weight in drawn]
    close(promoted(sessions, Sums.stacked(sessions)), promoted(sessions), 1e-3)


def test_what_many_sessions_share_is_averaged_and_what_one_has_alone_keeps_its_strength():
    common, rare = session(0, slice(20)), session(12, slice(20, None))
    once, often = (promoted([(common, 1.0)] * times + [(rare, 1.0)]) for times in (1, 10))
    assert often[:, :20].norm() < 3.5 * once[:, :20].norm()
    assert often[:, 20:].norm() > 0.9 * once[:, 20:].norm()
    assert (often * rare.term().dense()).sum() > 0


def scale_found(best, harm, room=1.0):
    def loss(function):
        return lambda lora: function(float(lora["m"].dense().float()) if lora else 0.0)

    lora = {"m": LowRank(torch.ones(1, 1), torch.ones(1, 1))}
    held_out = loss(lambda scale: (scale - best) ** 2) if best is not None else None
    return promotion.ScaleSearch(held_out, loss(harm), silent).add({}, lora, 0.75, room)[1]


def test_the_scale_is_the_best_on_held_out_text_that_general_text_allows():
    assert scale_found(2.2, lambda scale: 0.0) == pytest.approx(2.2, abs=0.05)
    assert scale_found(0.3, lambda scale: 0.0) == pytest.approx(0.3, abs=0.05)
    assert scale_found(2.2, lambda scale: scale**2 / 2) == pytest.approx(2**0.5, abs=0.06)
    assert scale_found(None, lambda scale: 0.0) == 0.75
    assert scale_found(-1.0, lambda scale: 0.0) == 0
    assert scale_found(2.2, lambda scale: 5.0 * bool(scale)) == 0


def trace(seed, level=2.0, loss=(0.5, 5.0), tokens=200):
    ids = torch.randint(1000, (tokens,), generator=torch.Generator().manual_seed(seed))
    losses = torch.tensor(loss).repeat(tokens // len(loss))
    return Trace({}, ids, torch.full([tokens], level), losses, torch.zeros(tokens, 2))


def reading(name, trace):
    return selection.summarise(name, trace)._replace(rank=1)


def test_surprise_promotes_news_merges_a_repeat_and_lets_noise_and_dullness_decay():
    news = trace(0)
    again = Trace({}, news.ids[30:], 0.9 * news.surprise[30:], news.loss[30:], news.places[30:])
    sessions = {
        "news": news,
        "again": again,
        "noise": trace(1, level=9.0, loss=(6.0,)),
        "dull": trace(2, level=0.1),
        "milder": trace(3, level=1.0, tokens=400),
    }
    readings = [reading(name, one) for name, one in sessions.items()]
    verdicts = selection.select(readings, SleepConfig())
    assert [verdict.action for verdict in verdicts] == ["promote", "merge", "drop", "drop", "promote"]
    assert [verdict.weight for verdict in verdicts] == [1, 0, 0, 0, 1]
    assert selection.select(readings[::-1], SleepConfig()) == verdicts[::-1]
    assert [verdict.weight for verdict in selection.select(readings, SleepConfig(sessions=1))] == [1, 0, 0, 0, 0]


def test_a_session_with_no_delta_does_not_make_its_repeat_known():
    healthy = reading("healthy", trace(0, tokens=400))
    broken = healthy._replace(digest="broken", rank=0)
    assert [verdict.weight for verdict in selection.select([broken, healthy], SleepConfig())] == [0, 1]


def test_replay_takes_the_most_surprising_passages_and_none_of_the_held_out_text():
    dull, news, noise = trace(0, 0.5, tokens=300), trace(1, tokens=300), trace(2, 9.0, (6.0,), 300)
    assert replay.most_surprising([dull, news, noise], 100) == [news.ids[:-64].tolist()]


@given(st.integers(0, 599), st.booleans())
def test_losing_a_line_changes_few_stretches_and_they_cover_the_text(lost, is_document):
    lines = [f"Line {number} says that {number * 7919} hens were counted on the hill. " * 3 for number in range(600)]

    def cut(kept):
        turns = [Turn("document", "\n".join(kept))] if is_document else [Turn("user", line) for line in kept]
        parts = stretches.cut(Episode("x", tuple(turns)))
        assert "".join(turn.content for part in parts for turn in part.text.turns) == "".join(t.content for t in turns)
        return {part.digest for part in parts}

    whole = cut(lines)
    assert len(whole) >= 8
    assert len(cut(lines[:lost] + lines[lost + 1 :]) - whole) <= 3
