"""The step loop, on the tiny model: window 16, chunk 4."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest import mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hybridmem import Agent
from hybridmem.engine import loop
from hybridmem.engine.conversation import Conversation, most_bytes
from hybridmem.engine.loop import Engine, Request
from hybridmem.errors import InputError
from hybridmem.model import decode
from hybridmem.model import state as states
from hybridmem.model.read import finish, read
from hybridmem.model.sampling import Sampling
from hybridmem.model.state import Factored, Fast, start
from support import adapted, close, delta, load, tokens, whole


@pytest.fixture(scope="module")
def model():
    return replace(load(), compact=True)


def request(model, length, seed=0, most=None, **sampling):
    ids = tokens(length, seed)[0].tolist()
    return Request(model, start(model), ids, most and Sampling(max_tokens=most, **sampling))


# When it joins, its prompt, its reply, when its client hangs up, and whether its memory has slept.
SESSION = st.tuples(st.integers(0, 8), st.integers(1, 40), st.integers(1, 10), st.integers(2, 30), st.booleans())


@settings(max_examples=12)
@given(st.lists(SESSION, min_size=2, max_size=5))
def test_a_reply_and_a_delta_do_not_depend_on_who_shares_the_batch(model, sessions):
    engine = Engine()
    engine._piece = lambda request: 8 - request.state.pending[0] % 4
    models = [adapted(model, seed) if session[4] else model for seed, session in enumerate(sessions)]
    replies = [request(models[seed], session[1], seed, session[2]) for seed, session in enumerate(sessions)]
    readings = [request(models[seed], session[1], seed) for seed, session in enumerate(sessions)]
    seen = {reply: [] for reply in replies}
    write = loop._write_tokens

    def watched(requests, logits):
        for one, row in zip(requests, logits, strict=True):
            seen[one].append(row)
        write(requests, logits)

    step = 0
    while not all(one.done for one in replies + readings):
        for (joins, _, _, stays, _), reply, reading in zip(sessions, replies, readings, strict=True):
            if step == joins:
                engine._waiting.extend([reply, reading])
            reply.done |= step == joins + stays
        with mock.patch.object(loop, "_write_tokens", watched):
            engine.step()
        step += 1

    for own, reply, reading in zip(models, replies, readings, strict=True):
        assert (reply.error, reading.error) == (None, None)
        alone = replace(own, compact=False)
        logits = whole(alone, torch.tensor([[*reply.ids, *reply.tokens]]))[0][len(reply.ids) - 1 : -1]
        if reply.tokens:
            assert reply.tokens == logits.argmax(-1).tolist()
            close(torch.stack(seen[reply]), logits)
        if len(reading.ids) > 1:
            close(delta(finish(own, reading.state)[1]), delta(whole(alone, torch.tensor([reading.ids]))[2]))


def test_sessions_share_steps_and_only_one_learns_in_each(model, monkeypatch):
    steps = []
    step = decode.step
    monkeypatch.setattr(decode, "step", lambda rows, ids: steps.append([row.room for row in rows]) or step(rows, ids))
    Engine().run([request(adapted(model, seed), 6, seed, 9) for seed in range(4)])
    assert max(map(len, steps)) == 4
    assert [rooms for rooms in steps if 0 in rooms] == [[0]] * 8
    assert sum(any(rooms) for rooms in steps) < 2 * 9


def test_endless_replies_cannot_keep_a_later_one_from_its_inner_steps(model):
    """With chunks of 4, four replies that are out of step want every inner step between them."""
    engine = Engine()
    late = request(model, 6, most=6)
    engine._waiting.extend([*(request(model, 5 + seed, seed, 10**6) for seed in range(4)), late])
    for _ in range(30):
        engine.step()
    assert len(late.tokens) == 6


def test_a_short_opening_is_decoded_in_the_shared_steps(model, monkeypatch):
    state = read(model, start(model), tokens(21))[1]
    alone = Request(model, state, [1, 2, 3], Sampling(max_tokens=6))
    Engine().run([alone])
    monkeypatch.setattr(loop, "read", pytest.fail)
    together = [Request(model, state, [1, 2, 3], Sampling(max_tokens=6)) for _ in range(3)]
    Engine().run(together)
    assert [request.tokens for request in together] == [alone.tokens] * 3


def test_a_long_prompt_is_read_in_pieces_and_gets_one_session_s_share(model, monkeypatch):
    """The clock ticks once for each piece and once for each decoding step."""
    work = []
    monkeypatch.setattr(loop.time, "monotonic", lambda: len(work))
    monkeypatch.setattr(loop, "read", lambda *given, stop=None: work.append(stop) or read(*given, stop=stop))
    monkeypatch.setattr(decode, "step", lambda rows, _: rows and work.append("decode"))
    engine = Engine()
    long = request(model, 2000)
    engine._waiting.append(long)
    engine.run([request(model, 5, seed, 13) for seed in range(3)])
    assert work[3:] == [128, "decode", "decode", "decode"] * 4
    assert long.read == 4 * 128


def test_a_sampled_reply_goes_by_its_own_seed_and_settings(model):
    def sampled(seed, *others):
        own = request(model, 7, most=12, temperature=2.0)
        own.generator.manual_seed(seed)
        Engine().run([*others, own])
        return own.tokens

    assert sampled(1) == sampled(1, request(model, 9, 1, 5, temperature=0.5), request(model, 3, 2, 20)) != sampled(2)


def test_a_request_that_fails_or_is_given_up_leaves_the_others_their_replies(model):
    engine = Engine()
    alone, beside, endless = (request(model, 7, most=most) for most in (10, 10, 10**6))
    engine.run([alone])
    with engine.running(), ThreadPoolExecutor(2) as pool:
        stream = engine.stream(endless)
        next(stream)
        broken = pool.submit(engine.run, [Request(model, start(model), [10**6], Sampling())])
        assert list(engine.stream(beside)) == alone.tokens
        with pytest.raises(IndexError):
            broken.result()
        stream.close()
    engine.step()
    assert not engine._active


@pytest.mark.parametrize("count", [3, 4, 5, 9, 23, 64, 200])
def test_a_state_holds_what_it_has_read_and_little_more(model, count):
    conversation = Conversation.open(model, None, ()).read(tokens(count)[0].tolist())
    assert conversation.size() <= most_bytes(model, count) < 1.1 * conversation.size()
    kinds = {type(fast) for fast in conversation.state.fast.values()}
    assert kinds == (set() if count <= 4 else {Factored} if count <= 23 else {Fast})
    restored = states.restore(model, states.stored(model, conversation.state))
    more = tokens(9, 1)
    assert torch.equal(read(model, restored, more)[1].logits, read(model, conversation.state, more)[1].logits)


def test_a_compact_model_reads_long_chunks_as_a_plain_one_does():
    plain = load(window=64, chunk=64)
    logits, _, state = whole(replace(plain, compact=True), tokens(200))
    wanted_logits, _, wanted = whole(plain, tokens(200))
    close(logits, wanted_logits)
    close(delta(state), delta(wanted))


def test_sessions_of_several_memories_say_together_what_they_would_alone(tmp_path):
    texts = ["My kite is red.", "I row a skiff on Sundays.", "Hm."]

    def converse(folder, together):
        first = Agent(folder / "0", preset="tiny")
        agents = [first, first.beside(folder / "1"), first.beside(folder / "2")]
        sessions = [agent.session(recall="none") for agent in agents]
        if together:
            replies = first.say_all(sessions, texts, max_tokens=6)
        else:
            replies = [session.say(text, max_tokens=6) for session, text in zip(sessions, texts, strict=True)]
        with pytest.raises(InputError, match="different sessions"):
            first.say_all(sessions[:1] * 3, texts)
        for session in sessions:
            session.close()
        assert [agent.notes().notes[0].text for agent in agents] == texts
        return replies, agents[1].sleep(rehearse=False).digest

    assert converse(tmp_path / "a", True) == converse(tmp_path / "b", False)
