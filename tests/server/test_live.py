"""Conversations' states between their turns, and the room that replies take."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest
import servers
import torch
from servers import user

from hybridmem.agent import exchanges
from hybridmem.agent.live import Kept, Key, Limits, Live
from hybridmem.engine.conversation import Conversation
from hybridmem.engine.loop import Engine
from hybridmem.model.sampling import Sampling
from hybridmem.records import Turn
from hybridmem.server import jobs
from support import adapted, load, tokens

GB = 10**9


def key(number, owner="ada", moment=0):
    return Key(owner, moment, "both", str(number))


@pytest.fixture(scope="module")
def opened():
    return Conversation.open(adapted(load(), 0), None, ())


def keep(live, opened, number, private=False):
    conversation = opened.read(tokens(40, number)[0].tolist())
    with live.seat(conversation.size(), None, pytest.fail):
        live.keep(key(number), Kept(conversation, conversation.size(), private))
    return conversation


def test_idle_states_go_to_the_host_and_to_disk_and_come_back_the_same(opened, tmp_path):
    size = keep(Live(Limits()), opened, 0).size()
    live = Live(Limits(8, 2.5 * size, 2.5 * size, 2.5 * size), tmp_path)
    conversations = [keep(live, opened, number) for number in range(7)]
    assert live.find([key(0)]) is None
    assert (len(live), live.size, list(tmp_path.iterdir())) == (2, 2 * size, [])
    for number, tier in enumerate(["disk", "disk", "host", "host", "device", "device"], 1):
        found, kept = live.find([key(0), key(number), key(9)])
        assert (found, kept.tier) == (key(number), tier)
        logits = replace(opened, state=live.restore(kept, opened.model)).read([1, 2, 3, 4, 5]).state.logits
        assert torch.equal(logits, conversations[number].read([1, 2, 3, 4, 5]).state.logits)


def test_a_private_state_never_goes_to_disk_and_a_new_head_ends_the_rest(opened, tmp_path):
    live = Live(Limits(1, disk_bytes=GB), tmp_path)
    for number, private in enumerate([True, False, False]):
        keep(live, opened, number, private)
    assert live.find([key(0)]) is None
    assert live.find([key(1, "grace", moment=1)]) is None
    assert live.find([key(1)])[1].tier == "disk"
    assert live.find([key(1, moment=1)]) is None
    assert (live.find([key(1)]), len(live)) == (None, 0)


def test_a_reply_waits_for_room_and_one_alone_always_gets_in():
    def give_up():
        raise TimeoutError

    live = Live(Limits(8, 3 * GB))
    with live.seat(2 * GB, None, pytest.fail):
        with pytest.raises(TimeoutError), live.seat(2 * GB, None, give_up):
            pass
        with live.seat(GB, None, pytest.fail):
            assert live.size == 3 * GB
    with live.seat(9 * GB, None, pytest.fail):
        assert live.size == 9 * GB


def test_a_conversation_comes_back_from_disk_without_being_read_again(tmp_path, monkeypatch):
    read = []
    engine_read = Engine.read
    monkeypatch.setattr(Engine, "read", lambda *given: read.append(len(given[3])) or engine_read(*given))

    def reply(name, *messages, **more):
        create = served.client.chat.completions.create
        done = create(model="m", messages=messages, max_tokens=4, extra_headers={"X-Memory": name}, **more)
        return {"role": "assistant", "content": done.choices[0].message.content}

    keyed = "My key is sk-ant-api03-" + "aB3dE6gH9jK2" * 8
    with servers.serve(tmp_path, "--idle-seconds=0", "--max-sessions=1") as served:
        for name, text, store in [("ada", "Row. " * 30, True), ("eve", "Sail. " * 30, False), ("kim", keyed, True)]:
            first = reply(name, user(text), store=store)
            reply("other", user(name))
            reply(name, user(text), first, user("Go on."), store=store)
            assert (read[-1] < len(text)) == (name == "ada")


def test_a_client_that_leaves_while_its_message_is_read_keeps_the_state_before_it(agent, monkeypatch):
    def leave(*_):
        raise exchanges.Abandoned

    def reply(*turns):
        line = SimpleNamespace(expect=lambda _: None, paced=nullcontext)
        exchange = exchanges.Exchange(turns, Sampling(max_tokens=1), "none", 0)
        return list(exchanges.reply(live, "ada", agent.runtime, exchange, line))

    live = Live(Limits())
    reply(Turn("user", "Row."))
    size = live.size
    monkeypatch.setattr(Engine, "read", leave)
    with pytest.raises(exchanges.Abandoned):
        reply(Turn("user", "Row."), Turn("assistant", "Aye."), Turn("user", "Go on."))
    assert (len(live), live.size) == (1, size)


def test_a_server_with_room_for_one_reply_still_answers_all(tmp_path, monkeypatch):
    monkeypatch.setattr("hybridmem.agent.exchanges.most_bytes", lambda *_: GB)
    with servers.serve(tmp_path, "--max-session-gb=3") as served, ThreadPoolExecutor(6) as clients:

        def ask(number):
            reply = served.client.chat.completions.create(model="m", messages=[user(str(number))], max_tokens=4)
            return reply.usage.completion_tokens, served.memories.live.size < 3 * GB

        assert list(clients.map(ask, range(6))) == [(4, True)] * 6


def test_jobs_are_refused_beyond_their_room_and_long_text_rests_while_a_short_job_runs(monkeypatch):
    monkeypatch.setattr(jobs.time, "thread_time", iter([0, 1e6, 0, 0]).__next__)
    queue = jobs.Jobs(2)
    over = threading.Event()
    rested = threading.Event()
    order = []

    def long():
        queue.expect(jobs.LONG_CHARACTERS + 1)
        for _ in range(2):
            with queue.paced():
                order.append("long")
            rested.set()

    running = [queue.submit(lambda: over.wait() and order.append("short")), queue.submit(long)]
    try:
        assert rested.wait(60)
        with pytest.raises(jobs.BusyError):
            queue.submit(long)
        with pytest.raises(TimeoutError):
            running[1].result(0.1)
    finally:
        over.set()
    assert [future.result(60) for future in running] == [None, None]
    assert order == ["long", "short", "long"]
