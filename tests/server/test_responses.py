"""`/v1/responses` through the official client and the Agents SDK: on our model, and through a proxy in front of it."""

import asyncio
import json

import openai
import pytest
import servers
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter
from servers import CALL, KEY, said, user

from hybridmem.engine import loop

TOOLS = [{"type": "function", "name": "book", "parameters": {"type": "object"}, "strict": False}]


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with servers.serve_with_tools(tmp_path_factory) as server:
        yield server


@pytest.fixture(scope="module")
def proxy(own, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HYBRIDMEM_UPSTREAM_KEY", KEY)
        with servers.serve(tmp_path_factory.mktemp("proxied"), f"--upstream={own.url}/v1") as server:
            yield server


@pytest.fixture(params=["own", "proxy"])
def served(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def script(monkeypatch):
    return lambda *replies: servers.script(monkeypatch, *replies)


def respond(served, memory, given, **options):
    return served.client.responses.create(model="m", input=given, extra_headers={"X-Memory": memory}, **options)


def test_a_reply_is_that_of_a_chat_completion_whole_and_streamed(served):
    messages = [{"role": "system", "content": "Be brief."}, user("Hello.")]
    wanted = served.client.chat.completions.create(model="m", messages=messages, max_tokens=12)
    options = {"model": "m", "instructions": "Be brief.", "max_output_tokens": 12}
    whole = Response.model_validate(served.client.responses.with_raw_response.create(input="Hello.", **options).parse())
    assert whole.output_text == wanted.choices[0].message.content
    assert (whole.status, whole.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert (whole.usage.input_tokens, whole.usage.output_tokens) == (wanted.usage.prompt_tokens, 12)
    parts = [user([{"type": "input_text", "text": "Hello."}])]
    events = list(served.client.responses.create(input=parts, stream=True, **options))
    assert "".join(event.delta for event in events if event.type.endswith(".delta")) == whole.output_text
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert events[-1].type == "response.incomplete"


def test_a_streamed_call_has_the_official_shape_and_its_loop_is_stored_once(served, script):
    script(CALL, "Booked.")
    options = {"model": "m", "tools": TOOLS, "extra_headers": {"X-Memory": "ada"}}
    raw = served.client.responses.with_raw_response.create(input="Book a table.", stream=True, **options)
    lines = [line[6:] for line in raw.http_response.iter_lines() if line.startswith("data: ")]
    *_, last = map(TypeAdapter(ResponseStreamEvent).validate_json, lines)
    (call,) = last.response.output
    assert (call.name, json.loads(call.arguments)) == ("book", {"at": "8 {pm}"})
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "Code QX7R."}
    with served.client.responses.stream(input=[result], previous_response_id=last.response.id, **options) as stream:
        assert stream.get_final_response().output_text == "Booked."
    assert said(served.folder / "ada") == ["Book a table.", "Booked."]


@pytest.mark.parametrize("stream", [False, True])
def test_an_agent_of_the_sdk_calls_its_tool_and_goes_on(served, script, stream):
    import agents

    agents.set_tracing_disabled(True)
    script(CALL, "Booked.", "Goodbye.")
    booked = []
    memory = f"agent-{stream}"

    @agents.function_tool
    def book(at: str) -> str:
        booked.append(at)
        return "Code QX7R."

    async def converse():
        headers = {"X-Memory": memory}
        async with openai.AsyncOpenAI(base_url=f"{served.url}/v1", api_key=KEY, default_headers=headers) as client:
            model = agents.OpenAIResponsesModel("m", client)
            agent = agents.Agent(name="Host", instructions="Be brief.", model=model, tools=[book])
            first = await run(agent, "Book a table.")
            second = await run(agent, [*first.to_input_list(), user("Thanks.")])
            return first.final_output, second.final_output

    async def run(agent, given):
        if not stream:
            return await agents.Runner.run(agent, given)
        result = agents.Runner.run_streamed(agent, given)
        async for _ in result.stream_events():
            pass
        return result

    assert asyncio.run(converse()) == ("Booked.", "Goodbye.")
    assert booked == ["8 {pm}"]
    assert said(served.folder / memory) == ["Book a table.", "Booked.", "Thanks.", "Goodbye."]


def test_a_previous_response_stands_for_its_conversation_in_its_own_memory_until_a_forget(own, script):
    script("One.", "Two.", "Two.", "Three.")
    first = respond(own, "bo", "I keep bees.", instructions="These do not carry over.")
    chained = respond(own, "bo", "Go on.", previous_response_id=first.id)
    resent = respond(own, "bo", [user("I keep bees."), *first.output, user("Go on.")], store=False)
    assert chained.usage == resent.usage
    for memory, response in (("cy", first), ("bo", resent)):
        with pytest.raises(openai.NotFoundError, match="previous_response_id"):
            respond(own, memory, "Go on.", previous_response_id=response.id)
    servers.post(own, "memory/forget", "bo", {"matching": "bees", "rebuild": False})
    with pytest.raises(openai.NotFoundError, match="previous_response_id"):
        respond(own, "bo", "Go on.", previous_response_id=chained.id)


def test_a_failure_in_mid_stream_raises_in_the_client(served, monkeypatch):
    tokens = iter([[40], [41]])
    monkeypatch.setattr(loop, "choose", lambda *_: next(tokens))
    with pytest.raises(openai.APIError, match="server failed"):
        list(respond(served, "di", "Go on.", stream=True))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input": ""}, "input"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "item_reference"),
        ({"text": {"format": {"type": "json_object"}}}, "text"),
        ({"background": True}, "background"),
        ({"tools": TOOLS, "tool_choice": {"type": "function", "name": "pay"}}, "not among the tools"),
    ],
)
def test_what_our_model_cannot_do_is_refused(own, options, message):
    with pytest.raises(openai.BadRequestError, match=message):
        own.client.responses.create(**{"model": "m", "input": "Hi."} | options)
