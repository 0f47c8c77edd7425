"""The real server on loopback, on the tiny model, through the official client."""

import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection

import openai
import pytest

from hybridmem.agent import Agent
from hybridmem.agent.exchanges import _until
from hybridmem.engine.conversation import Usage
from hybridmem.store.memory import Memory
from support import slow

KEY = "open-sesame"
# Reading the first takes far longer than any test waits. Learning only stores a text, so it needs a longer one.
LARGE = "The river rose all night. " * 2000
LARGER = 6 * LARGE


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("memories")
    (folder / "keys.yaml").write_text("key-of-ann: [ann, team-*]\n007: no\n")
    # A client has chosen the name that a memory's own database has, and the server must start all the same.
    (folder / "memory.db").mkdir()
    command = [sys.executable, "-m", "hybridmem", "serve", "--preset", "tiny", "--memory", folder, "--port", "0"]
    command += ["--json", "--api-key", KEY, "--max-sessions", "3", "--idle-seconds", "3600"]
    command += ["--keys", folder / "keys.yaml", "--max-queue", "20", "--set", "chunk=16"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = json.loads("".join(server.stdout.readline() for _ in range(3)))["url"]
            yield openai.OpenAI(base_url=url, api_key=KEY, max_retries=0, timeout=120), folder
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


def post(client, path, body, memory, kind="application/json"):
    """A request whose reply is left to be read, or not."""
    connection = HTTPConnection(client.base_url.host, client.base_url.port, 120)
    headers = {"Authorization": f"Bearer {KEY}", "Content-Type": kind, "X-Memory": memory}
    connection.request("POST", f"/v1/{path}", body if isinstance(body, str) else json.dumps(body), headers)
    return closing(connection)


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def wait_for_requests(client, count):
    wait_until(lambda: client.get("/health", cast_to=object)["requests"] == count)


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
    # A token that completes no character is still a chance to hang up.
    assert list(_until(iter(["", "#", ""]), ["##"], Usage())) == ["", "", "#"]


def test_history_and_retries_are_learned_once_and_an_edit_branches(served):
    client, history = served[0], [{"role": "system", "content": "Be brief."}, user("One.")]
    history.append({"role": "assistant", "content": text(chat(client, history, "ada"))})
    for last in ("Two.", "Two.", "Deux."):
        chat(client, [*history, user(last)], "ada", temperature=1.0)
    assert stored(client, "ada") == ["One.", "Two.", "Deux."]
    route(client, "forget", "ada", {"matching": "one.", "rebuild": False})
    chat(client, [*history, user("Three.")], "ada")
    assert stored(client, "ada") == ["Two.", "Deux.", "Three."]


@pytest.mark.parametrize("users", [4, slow(16)])
def test_concurrent_users_get_what_they_would_alone(served, users):
    client, kite, hen = served[0], f"kite-{users}", f"hen-{users}"
    for name in (kite, hen):
        route(client, "learn", name, {"text": f"My {name} is red, and the {name} is old."})
        assert route(client, "sleep", name, {"rehearse": False})["version"] == 1

    def converse(number, abandon=False):
        messages, options = [user(f"Hello {number // 2}.")], {"temperature": 1.0, "seed": 1, "max_tokens": 6}
        # With the archive, the second round would be shown what the first had stored.
        options["extra_body"] = {"recall": "weights"}
        memory = (kite, hen)[number % 2]
        if abandon:
            with chat(
                client, [user("Go on and on.")], memory, stream=True, max_tokens=100_000, temperature=0
            ) as stream:
                next(stream)
        first = text(chat(client, messages, memory, **options))
        return first, text(
            chat(client, [*messages, {"role": "assistant", "content": first}, user("More.")], memory, **options)
        )

    with ThreadPoolExecutor(users) as clients:
        together = list(clients.map(lambda number: converse(number, number % 4 == 0), range(users)))
    assert together == list(map(converse, range(users)))
    assert together[::2] != together[1::2]
    assert client.get("/health", cast_to=object)["live_sessions"] == 3
    assert route(client, "rollback", hen, {"version": 0})["version"] is None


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


def test_a_key_opens_only_its_own_memories(served):
    ann, agent = (served[0].with_options(api_key=key) for key in ("key-of-ann", "007"))
    for client, memory in ((ann, "ann"), (ann, "team-red"), (ann, None), (agent, "no"), (served[0], "ann")):
        chat(client, [user("Hi.")], memory, max_tokens=1)
    for memory in ("no", "Ann", "anna", "my-team-red", ""):
        with pytest.raises(openai.PermissionDeniedError):
            chat(ann, [user("Let me in.")], memory)
    with pytest.raises(openai.PermissionDeniedError):
        route(agent, "forget", "ann", {"matching": "Hi"})
    assert "Hi." in stored(ann, "ann")
    assert stored(agent, "no") == ["Hi."]


@pytest.mark.parametrize("content", ["{}", "- s3cret", "s3cret: [", "s3cret:", "s3cret: a\ns3cret: b", "s3cret x: a"])
def test_a_bad_file_of_keys_is_refused_and_not_quoted(run, tmp_path, content):
    (tmp_path / "keys.yaml").write_text(content)
    error = run("serve", "--keys", tmp_path / "keys.yaml", "--preset", "tiny", status=2)
    assert "keys.yaml" in error
    assert "s3cret" not in error


def test_notes_are_remembered_corrected_given_as_context_and_forgotten(served):
    client = served[0]
    (old,) = route(client, "remember", "cy", {"text": "My locker number is 7316.", "date": "2026-03-09"})["notes"]
    (new,) = route(client, "remember", "cy", {"text": "My locker number is 2958.", "replaces": old["id"]})["notes"]
    assert route(client, "notes?text=locker", "cy")["notes"] == [new]
    assert [note["current"] for note in route(client, "notes?all=true", "cy")["notes"]] == [False, True]
    assert route(client, f"show/{new['id']}", "cy")["quote"] == new["quote"]
    assert route(client, "context", "cy", {"text": "Which locker?"})["notes"] == [new["id"]]
    assert chat(client, [user("My locker number?")], "cy", store=False).memory == {
        "remembered": True,
        "sources": [new["episode"]],
        "notes": [new["id"]],
        "from": "archive",
    }
    assert route(client, "forget", "cy", {"ids": [new["id"]], "rebuild": False})["forgotten"] == [new["id"]]
    assert stored(client, "cy") == [old["text"]]


def test_only_the_new_turns_are_dated_and_on_the_speaker_s_clock(served):
    client, folder = served
    history = [user("Long ago."), {"role": "assistant", "content": "Yes."}]
    chat(client, [*history, user("Today.") | {"timestamp": "2026-03-09T20:30-07:00"}], "di")
    chat(client, [user("Now.")], "di")
    archive = Memory(folder / "di").archive
    far, near = (archive.episode(one.id) for one in archive.summaries())
    assert (far.local_time(0), far.local_time(2).isoformat()) == (None, "2026-03-09T20:30:00-07:00")
    assert abs(near.local_time(0) - datetime.now(UTC)) < timedelta(minutes=10)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("chat/completions", {"messages": [user(LARGE)]}),
        ("chat/completions", {"messages": [user(LARGE)], "stream": True}),
        ("chat/completions", {"messages": [user("Go on and on.")], "max_tokens": 100_000}),
        ("memory/learn", {"text": LARGER}),
    ],
    ids=["read", "streamed read", "endless reply", "learn"],
)
def test_long_work_lets_others_by_and_stops_when_its_client_has_gone(served, path, body):
    client, memory = served[0], f"gone-{len(str(body))}"
    with ExitStack() as waiting:
        for number in range(4):
            waiting.enter_context(post(client, path, body, f"{memory}-{number}"))
        wait_for_requests(client, 4)
        assert chat(client, [user("Hello.")]).usage.completion_tokens == 8
        wait_for_requests(client, 4)
    wait_for_requests(client, 0)
    if "messages" in body:
        assert stored(client, f"{memory}-3") == [body["messages"][0]["content"].strip()]


def test_a_full_queue_answers_429_and_long_requests_cannot_fill_it(served):
    client, large = served[0], {"messages": [user(LARGE)], "store": False}
    with ExitStack() as waiting:
        for _ in range(5):
            waiting.enter_context(post(client, "chat/completions", large, "full"))
        wait_for_requests(client, 5)
        # This is served after each of them has found its line.
        chat(client, [user("Hello.")])
        with pytest.raises(openai.RateLimitError, match="long requests") as refused:
            chat(client, [user(LARGE)], "full", stream=True)
        assert int(refused.value.response.headers["Retry-After"]) > 0
        with pytest.raises(openai.RateLimitError):
            route(client, "learn", "full", {"text": LARGE})
    wait_for_requests(client, 0)
    assert stored(client, "full") == []


@pytest.mark.parametrize("name", ["memory.db", "memory.db-journal", "adapters"])
def test_a_memory_may_be_named_like_a_file_of_ours(served, name):
    chat(served[0], [user(f"This is {name}.")], name, max_tokens=1)
    assert stored(served[0], name) == [f"This is {name}."]
    with pytest.raises(openai.BadRequestError, match="taken by a file"):
        chat(served[0], [user("Hi.")], "keys.yaml")


def test_store_false_stores_nothing_whole_streamed_or_in_a_memory_that_exists(served):
    client, folder = served
    chat(client, [user("A secret.")], "eve", store=False)
    list(chat(client, [user("A streamed secret.")], "eve", store=False, stream=True))
    assert not (folder / "eve").exists()
    chat(client, [user("No secret.")], "eve", store=True)
    chat(client, [user("A later secret.")], "eve", store=False)
    assert stored(client, "eve") == ["No secret."]


@pytest.mark.parametrize("kind", ["image_url", "input_audio", "file"])
def test_an_earlier_message_with_no_text_is_passed_over(served, kind):
    rest = [{"role": "assistant", "content": "I cannot see it."}, user("Never mind.")]
    assert text(chat(served[0], [user([{"type": kind, kind: {}}]), *rest], kind)) == text(chat(served[0], rest))
    assert stored(served[0], kind) == ["Never mind."]


@pytest.mark.parametrize("result", ["Code QX7R.", [{"type": "text", "text": "Code QX7R."}], {"code": "QX7R"}])
def test_a_tool_s_result_is_read_as_context_and_not_stored(served, result):
    client, memory = served[0], f"tool-{type(result).__name__}"
    asked = [user("Book it."), {"role": "assistant", "content": None, "tool_calls": []}]
    told = [*asked, {"role": "tool", "tool_call_id": "1", "content": result}]
    for rest in ([], [{"role": "assistant", "content": "Booked."}, user("Thanks.")]):
        read, unread = (chat(client, [*one, *rest], memory).usage.prompt_tokens for one in (told, asked))
        assert read > unread + len("QX7R")
    assert set(stored(client, memory)) == {"Book it.", "Thanks."}
    assert route(client, "search?text=QX7R", memory)["results"] == []


@pytest.mark.parametrize(
    ("path", "body", "kind"),
    [
        ("chat/completions", {"messages": [user("Hi")]}, "application/x-www-form-urlencoded"),
        ("memory/remember", "text=Hi", "application/x-www-form-urlencoded"),
        ("memory/sleep", {"rehearse": False}, "text/plain"),
    ],
)
def test_a_body_that_is_not_sent_as_json_names_its_content_type(served, path, body, kind):
    with post(served[0], path, body, "form", kind) as connection:
        response = connection.getresponse()
        assert response.status == 400
        assert "Content-Type" in json.load(response)["error"]["message"]


@pytest.mark.parametrize("source", ["a\0b", "~$notes.txt", "half \ud800 a pair", "x" * 5000], ids=range(4))
def test_a_source_that_is_no_path_matches_nothing_and_leaves_the_memory_open(served, source):
    client, memory = served[0], f"odd-{len(source)}"
    chat(client, [user("Before.")], memory, max_tokens=1)
    with post(client, "memory/forget", {"source": source}, memory) as connection:
        assert json.load(connection.getresponse()).get("forgotten") == []
    chat(client, [user("After.")], memory, max_tokens=1)
    assert stored(client, memory) == ["Before.", "After."]


def test_an_idle_memory_sleeps_by_itself_but_not_on_what_was_rolled_back(tmp_path, agent, chat_file):
    from hybridmem.server.memories import Memories

    agent.learn(chat_file("My kite is red."))
    agent.sleep(rehearse=False)
    agent.rollback(0)
    agent.learn(chat_file("Our hen is Dot."))
    plain = Agent.on(agent.runtime.beside(None, agent.runtime.config))
    memories = Memories(tmp_path, plain, lambda _: plain.config, 0.05, 2, 4)
    deadline = time.monotonic() + 300
    while agent.log().head is None and time.monotonic() < deadline:
        time.sleep(0.1)
    memories.stop()
    assert [episode.status for episode in agent.log().episodes] == ["pending", "consolidated"]
