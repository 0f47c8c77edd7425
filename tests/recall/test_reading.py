"""A chat model as the reader: the base, another local model, and an endpoint on this machine."""

import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hybridmem import Agent
from hybridmem.agent import asking, exchanges
from hybridmem.errors import InputError
from hybridmem.model import llama
from hybridmem.recall import downloads, endpoint, prompt, reader
from hybridmem.recall.endpoint import EndpointError
from hybridmem.recall.judge import Verdict
from hybridmem.records import DOCUMENT, REFUSAL, Note
from hybridmem.server.jobs import Jobs

ALLERGIES = [f"I'm allergic to {thing}." for thing in ("penicillin", "shellfish", "latex")]
QUESTION = "What am I allergic to?"
ALL_THREE = "You are allergic to penicillin, shellfish and latex."


def completion(content, finish="stop", **more):
    message = {"role": "assistant", "content": content, **more}
    return 200, {"choices": [{"index": 0, "finish_reason": finish, "message": message}]}


def failure(status, message):
    return status, {"error": {"message": message}}


@pytest.fixture
def server():
    """Its `reply` takes a request's body, and gives a status and a document."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            served.requests.append((self.path, self.headers, body))
            status, document = served.reply(body)
            text = json.dumps(document)
            if body["stream"] and status == 200:
                (choice,) = document["choices"]
                chunk = {"choices": [choice | {"delta": choice["message"]}]}
                text = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.requests = []
        served.reply = lambda body: completion(ALL_THREE)
        served.url = f"http://127.0.0.1:{served.server_port}/v1"
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


@pytest.fixture
def told(server, tmp_path):
    agent = Agent(tmp_path / "memory", preset="tiny", reader=server.url)
    for day, text in reversed(list(enumerate(ALLERGIES, 1))):
        agent.remember(text, date=f"2026-10-0{day}T12:00")
    agent.remember("My bank password is quince-44.")
    return agent


def sent(server):
    return "\n".join(message["content"] for message in server.requests[-1][2]["messages"])


def test_the_reader_gets_the_relevant_lines_oldest_first_and_those_that_it_used_are_cited(told, server):
    answer = told.ask(QUESTION)
    assert (answer.answer, answer.remembered, answer.evidence) == (ALL_THREE, True, ALLERGIES)
    assert answer.notes == [note.id for note in told.notes().notes[:3]]
    assert "[1 October 2026]\nUser: I'm allergic to penicillin.\n[2 October" in sent(server)
    assert "quince" not in sent(server)
    assert not told.runtime._bases


@pytest.mark.parametrize(
    "reply", ["Thunderstorms brought everything down.", "I don\u2019t know.", "<think>penicillin</think>I don't know"]
)
def test_what_the_lines_do_not_say_is_refused(told, server, reply):
    server.reply = lambda body: completion(reply)
    answer = told.ask(QUESTION)
    assert (answer.answer, answer.remembered, answer.notes) == (REFUSAL, False, [])


def test_with_no_evidence_the_reader_is_not_asked(told, server):
    assert told.ask("Where does my uncle live?").answer == REFUSAL
    assert not server.requests


def test_ordinary_chat_gets_the_evidence_and_is_marked_as_no_memory(told, server):
    server.reply = lambda body: completion("Try a risotto.")
    chat = told.session()
    assert chat.say("Plan a dinner with no shellfish.") == "Try a risotto."
    assert "allergic to shellfish" in sent(server) and "quince" not in sent(server)
    assert (chat.last.remembered, chat.last.evidence) == (False, [ALLERGIES[1]])
    assert "allergic" not in chat.turns[0].content
    server.reply = lambda body: completion("Try a", finish=None)
    with pytest.raises(EndpointError, match="broke off"):
        chat.say("Plan another.")


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (completion(""), "an empty reply"),
        (completion("You are", "length"), "unfinished reply .*length"),
        (completion(None, refusal="Not medical."), "refused: Not medical"),
        (failure(400, "The content filter fired."), "content filter fired"),
        (failure(401, "Bad key sk-own-17."), r"401.*Bad key \[key\]"),
        ((200, {"choices": []}), "did not answer with a chat completion"),
    ],
)
def test_an_endpoint_s_fault_is_quoted_without_the_key(told, server, monkeypatch, reply, cause):
    monkeypatch.setenv(endpoint.KEY, "sk-own-17")
    server.reply = lambda body: reply
    with pytest.raises(EndpointError, match=cause):
        told.ask(QUESTION)


def test_a_filtered_question_fails_alone(told, server):
    reply = server.reply
    server.reply = lambda body: failure(400, "Filtered.") if "password" in str(body) else reply(body)
    filtered, other = told.ask_all(["What is my bank password?", QUESTION])
    assert filtered.answer.startswith(REFUSAL) and "Filtered." in filtered.answer
    assert other.answer == ALL_THREE


def test_a_rate_limit_is_retried_and_a_reasoning_model_gets_only_what_it_takes(told, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-this-server")

    def reply(body):
        if len(server.requests) == 1:
            return failure(429, "Slow down.")
        for name in body.keys() & {"temperature", "max_tokens"}:
            return failure(400, f"Unsupported parameter: '{name}'")
        return completion(ALL_THREE)

    server.reply = reply
    assert told.ask(QUESTION).answer == ALL_THREE
    assert "sk-not" not in str([dict(headers) for _, headers, _ in server.requests])


def test_an_azure_url_keeps_its_version_and_gets_its_header(told, server, tmp_path, monkeypatch):
    monkeypatch.setenv(endpoint.KEY, "azure-key")
    path = "/openai/deployments/mine/chat/completions?api-version=2024-10-21"
    assert Agent(tmp_path / "memory", reader=server.url.removesuffix("/v1") + path).ask(QUESTION).remembered
    ((asked, headers, _),) = server.requests
    assert (asked, headers["api-key"]) == (path, "azure-key")


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"notes.reader": "http://me:secret@127.0.0.1/v1"}, "no password"),
        ({"notes.reader": "http://"}, "no valid host"),
        ({"notes.judge": "nobody"}, "no judge"),
        ({"notes.fits": "nowhere"}, "fit-recall"),
    ],
)
def test_no_memory_is_made_with_settings_that_cannot_work(tmp_path, settings, fault):
    with pytest.raises(InputError, match=fault):
        Agent(tmp_path / "memory", preset="tiny", settings=settings).remember(ALLERGIES[0])
    assert not (tmp_path / "memory").exists()


@pytest.fixture
def short_prompt(monkeypatch):
    monkeypatch.setattr(prompt, "INSTRUCTIONS", "Answer.")
    monkeypatch.setattr(prompt, "EXAMPLES", ())


@pytest.mark.usefixtures("brief", "short_prompt")
@pytest.mark.parametrize("message", [QUESTION, "Say hello."])
def test_every_reply_is_written_with_the_promoted_lora_on(tmp_path, chat_file, monkeypatch, message):
    from hybridmem.agent.exchanges import Exchange
    from hybridmem.agent.live import Limits, Live
    from hybridmem.model.sampling import Sampling
    from hybridmem.records import Turn

    agent = Agent(tmp_path / "memory", progress=lambda *_: None, preset="tiny", reader="base")
    agent.learn(chat_file(*ALLERGIES))
    agent.sleep(rehearse=False)
    promoted = agent.runtime.promoted(agent.memory.moment().digest)
    assert any(term.dense().abs().max() > 0 for term in promoted.values())
    line = Jobs(1)
    exchange = Exchange([Turn("user", message)], Sampling(max_tokens=2), "both", 0)
    seen = []
    blocks = llama.blocks
    monkeypatch.setattr(
        llama, "blocks", lambda model, *rest: seen.append({*model.adapter, *model.row_terms}) or blocks(model, *rest)
    )
    for reply in (
        lambda: agent.ask(message, max_tokens=2),
        lambda: agent.session().say(message, max_tokens=2),
        lambda: list(exchanges.reply(Live(Limits()), "me", agent.runtime, exchange, line)),
    ):
        seen.clear()
        reply()
        assert seen and all(names >= set(promoted) for names in seen)


@pytest.mark.usefixtures("short_prompt")
def test_a_local_reader_reads_a_small_memory_once_and_replies_as_if_it_read_all(tmp_path, monkeypatch):
    agent = Agent(tmp_path, preset="tiny", reader="base")
    notes = [agent.remember(text).notes[0] for text in ALLERGIES[:2]]
    runtime = agent.runtime
    prompts = [prompt.turns("Why?", notes), prompt.turns("Since when?", notes), prompt.turns("Why?", notes[:1])]

    def read(own, batch):
        return own.read(batch, 4, lambda *_: None)

    def fresh():
        return reader.LocalReader("tiny", runtime.reader, runtime.template, runtime.base.stops, runtime.engine)

    alone = [read(fresh(), [turns])[0] for turns in prompts]
    assert read(fresh(), prompts) == alone
    own = fresh()
    logits = [own._read_prompt(turns, lambda *_: None).logits for turns in prompts]
    assert len({tuple(row.flatten().tolist()) for row in logits}) == 3
    for turns, cached in zip(prompts, logits, strict=True):
        assert cached == pytest.approx(fresh()._read_prompt(turns, lambda *_: None).logits, abs=1e-3)

    agent.ask(QUESTION, max_tokens=2)
    lengths = []
    engine_read = runtime.engine.read
    monkeypatch.setattr(runtime.engine, "read", lambda *given: lengths.append(len(given[2])) or engine_read(*given))
    assert agent.ask("Is penicillin safe?", max_tokens=2).evidence == ALLERGIES[:2]
    assert len(lengths) == 1
    monkeypatch.undo()
    agent.forget(notes[0].id, rebuild=False)
    after = asking.answerer_for(runtime, runtime.memory.moment(), "both").reader
    assert after._evidence[0] == [] and after._instructions[0]


@pytest.mark.parametrize(("subject", "is_named"), [("staging", True), ("production", False)])
def test_where_no_date_orders_two_values_the_reader_is_told_which_is_the_later(server, tmp_path, subject, is_named):
    later = f"The database of {subject} listens on 6432."
    (tmp_path / "log.txt").write_text(f"The database of staging listens on 5433.\n\n{later}")
    agent = Agent(tmp_path / "memory", preset="tiny", reader=server.url)
    agent.learn(tmp_path / "log.txt")
    assert len(agent.ask("Which port does the database of staging listen on?").evidence) == 2
    assert (f"latest line on this is: {later}" in sent(server)) == is_named


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("You are allergic to **penicillin** and **shellfish**.", "penicillin and shellfish"),
        ("You are **allergic** to shellfish.", "You are allergic to shellfish."),
        ("You are allergic to **shellfish, and", "You are allergic to shellfish, and"),
    ],
)
def test_the_answer_is_what_the_sentence_has_in_bold_if_that_tells_something(told, server, reply, answer):
    server.reply = lambda body: completion(reply)
    assert told.ask(QUESTION).answer == answer


def test_the_verifier_gets_the_whole_sentence_in_the_user_s_person_and_can_refuse_it(told, server):
    asked = []
    told.runtime.note_models.verify = lambda *pair: asked.append(pair) or -1.0
    server.reply = lambda body: completion("You are allergic to **latex**, your doctor says.")
    assert told.ask(QUESTION).answer == REFUSAL
    # The line that answers best by itself comes with the cited one.
    premise = "[1 October 2026]\nUser: I'm allergic to penicillin.\n[3 October 2026]\nUser: I'm allergic to latex."
    assert asked == [(premise, "I am allergic to latex, my doctor says.")]


@pytest.mark.parametrize(
    ("said", "meaning"),
    [
        ("Yesterday", "29 February 2024"),
        ("last month", "February 2024"),
        ("next year", "2025"),
        ("last Friday", "the Friday before 1 March 2024"),
        ("three days ago", "27 February 2024"),
        ("the day before yesterday", None),
        ("the last week of term", None),
        ("2.5 years ago", None),
        ("99999 years ago", None),
    ],
)
def test_a_reader_is_told_the_date_of_a_relative_time(said, meaning):
    note = Note("n", said, said, "e", "2024-03-01T10:00:00+00:00")
    assert prompt.listing([note]).endswith(f"{said} ({meaning})" if meaning else said)
    # A file that bears no date was not written on the day that it was stored.
    assert prompt.listing([replace(note, role=DOCUMENT)]).endswith(said)


def test_a_bare_weekday_comes_with_the_day_on_which_it_was_said(told, server):
    told.remember("The tubas arrived on Friday.", date="2026-06-08T12:00")
    server.reply = lambda body: completion("The tubas arrived **on Friday**.")
    assert told.ask("When have the tubas arrived?").answer == "on Friday (said on 8 June 2026)"


def test_a_line_that_was_read_and_not_used_is_not_cited(told, server):
    server.reply = lambda body: completion("You are allergic to shellfish.")
    answer = told.ask(QUESTION)
    assert (answer.evidence, answer.notes) == (ALLERGIES, [told.notes().notes[1].id])


@given(st.lists(st.text(alphabet="a[2]: \n\r\u2028", min_size=1), min_size=1, max_size=3))
def test_no_stored_text_can_pass_for_a_heading(texts):
    notes = [Note("n", text, text, "e", "2026-01-01T00:00:00+00:00", before=f"User: {text}") for text in texts]
    listing = prompt.listing(notes)
    assert sum(line.startswith("[") for line in listing.splitlines()) == 1


def test_a_model_that_cannot_be_downloaded_is_named_with_the_remedy(monkeypatch):
    def fail(*_, **__):
        raise OSError("No route.")

    monkeypatch.setattr(downloads, "snapshot_download", fail)
    with pytest.raises(InputError, match=r"No route.*hf download"):
        downloads.fetch(downloads.JUDGE._replace(revision="0" * 40), lambda *_: None)


def test_an_answer_from_code_needs_only_the_verifier(server, tmp_path):
    (tmp_path / "kiln.py").write_text("def fire(cone=6):\n    return cone\n")
    agent = Agent(tmp_path / "memory", preset="tiny", reader=server.url)
    agent.learn(tmp_path / "kiln.py")
    models = agent.runtime.note_models
    models.judge.answers = lambda pairs: [Verdict(-30.0, "")] * len(pairs)
    server.reply = lambda body: completion("The default cone of fire is **6**.")
    models.verify = lambda *pair: 8.0
    assert agent.ask("def fire: what is my cone?").answer == "6"
    models.verify = lambda *pair: -8.0
    assert agent.ask("def fire: what is my cone?").answer == REFUSAL
