"""The real server on loopback, on the tiny model, through the official client."""

import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from hybridmem.agent.exchanges import _until
from hybridmem.conversation import Usage

KEY = "open-sesame"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("memories")
    command = [sys.executable, "-m", "hybridmem", "serve", "--preset", "tiny", "--memory", folder, "--port", "0"]
    command += ["--json", "--api-key", KEY, "--max-sessions", "3", "--idle-seconds", "3600"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = json.loads("".join(server.stdout.readline() for _ in range(3)))["url"]
            yield openai.OpenAI(base_url=url, api_key=KEY, max_retries=0), folder
        finally:
            server.send_signal(signal.SIGINT)


def user(text):
    return {"role": "user", "content": text}


def chat(client, messages, memory=None, **options):
    headers = {} if memory is None else {"X-Memory": memory}
    return client.chat.completions.create(
        model="any", messages=messages, extra_headers=headers, **{"max_tokens": 8} | options
    )


def text(response):
    return response.choices[0].message.content


def route(client, name, memory, body=None):
    options = {"cast_to": object, "options": {"headers": {"X-Memory": memory}}}
    return (
        client.get(f"/memory/{name}", **options)
        if body is None
        else client.post(f"/memory/{name}", body=body, **options)
    )


def stored(client, memory):
    shown = [route(client, f"show/{episode['id']}", memory) for episode in route(client, "log", memory)["episodes"]]
    return [turn["content"] for episode in shown for turn in episode["turns"] if turn["role"] == "user"]


def test_a_reply_is_the_same_whole_streamed_and_in_parts_and_nothing_is_stored(served):
    client, folder = served
    before, whole = list(folder.iterdir()), chat(client, [user("Hello\nthere")], max_tokens=30)
    assert (whole.choices[0].finish_reason, whole.usage.completion_tokens) == ("length", 30)
    parts = [user([{"type": "text", "text": word} for word in ("Hello", "there")])]
    chunks = list(chat(client, parts, max_tokens=30, stream=True, stream_options={"include_usage": True}))
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks[:-1]) == text(whole)
    assert chunks[-1].usage == whole.usage
    stopped = chat(client, parts, max_tokens=30, stop=[stop := text(whole)[5:8]])
    assert (text(stopped), stopped.choices[0].finish_reason) == (text(whole).partition(stop)[0], "stop")
    assert [model.id for model in client.models.list()] == ["tiny"]
    assert list(folder.iterdir()) == before


def test_a_stop_may_span_pieces():
    assert list(_until(iter(["ab", "c#", "d#", "#e"]), ["##"], Usage())) == ["ab", "c", "#d"]


def test_history_and_retries_are_learned_once_and_an_edit_branches(served):
    client, history = served[0], [{"role": "system", "content": "Be brief."}, user("One.")]
    history.append({"role": "assistant", "content": text(chat(client, history, "ada"))})
    for last in ("Two.", "Two.", "Deux."):
        chat(client, [*history, user(last)], "ada", temperature=1.0)
    assert stored(client, "ada") == ["One.", "Two.", "Deux."]
    route(client, "forget", "ada", {"matching": "one.", "rebuild": False})
    chat(client, [*history, user("Three.")], "ada")
    assert stored(client, "ada") == ["Two.", "Deux.", "Three."]


def test_concurrent_users_get_what_they_would_alone(served):
    client = served[0]
    for name in ("kite", "hen"):
        route(client, "learn", name, {"text": f"My {name} is red, and the {name} is old."})
        assert route(client, "sleep", name, {"rehearse": False})["version"] == 1

    def converse(number, abandon=False):
        messages, options = [user(f"Hello {number // 2}.")], {"temperature": 1.0, "seed": 1, "max_tokens": 6}
        memory = ("kite", "hen")[number % 2]
        if abandon:
            with chat(
                client, [user("Go on and on.")], memory, stream=True, max_tokens=100_000, temperature=0
            ) as stream:
                next(stream)
        first = text(chat(client, messages, memory, **options))
        return first, text(
            chat(client, [*messages, {"role": "assistant", "content": first}, user("More.")], memory, **options)
        )

    with ThreadPoolExecutor(16) as clients:
        together = list(clients.map(lambda number: converse(number, number % 4 == 0), range(16)))
    assert together == list(map(converse, range(16)))
    assert together[::2] != together[1::2]
    assert client.get("/health", cast_to=object)["live_sessions"] == 3
    assert route(client, "rollback", "hen", {"version": 0})["version"] is None


@pytest.mark.parametrize("name", ["", "..", "a/b", "a\\b", ".hidden", "x" * 200])
def test_a_name_that_is_empty_or_a_path_is_refused(served, name):
    with pytest.raises(openai.BadRequestError, match="not a path"):
        chat(served[0], [user("Hi")], name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "assistant", "content": "Hi"}]}, "must be the user's"),
        ({"messages": [user([{"type": "image_url", "image_url": {"url": "x"}}])]}, "has no text"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"n": 2, "stream": True}, "n: "),
    ],
)
def test_a_bad_request_gets_openai_s_error(served, options, message):
    with pytest.raises(openai.BadRequestError, match=message) as refused:
        chat(served[0], **{"messages": [user("Hi")]} | options)
    assert refused.value.type == "invalid_request_error"


def test_the_key_is_checked_and_another_address_needs_one(served, run):
    with pytest.raises(openai.AuthenticationError):
        served[0].with_options(api_key="wrong").models.list()
    assert "needs an API key" in run("serve", "--host", "0.0.0.0", "--preset", "tiny", status=2)


def test_an_idle_memory_sleeps_by_itself_but_not_on_what_was_rolled_back(tmp_path, agent, chat_file):
    from hybridmem.server.memories import Memories

    agent.learn(chat_file("My kite is red."))
    agent.sleep(rehearse=False)
    agent.rollback(0)
    agent.learn(chat_file("Our hen is Dot."))
    plain = agent._runtime.beside(None, agent._runtime.config)
    memories = Memories(tmp_path, plain, lambda _: plain.config, 0.05, 2)
    deadline = time.monotonic() + 300
    while agent.log().head is None and time.monotonic() < deadline:
        time.sleep(0.1)
    memories.stop()
    assert [episode.status for episode in agent.log().episodes] == ["pending", "consolidated"]
