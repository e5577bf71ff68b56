"""The model client against stand-ins that answer, and refuse, in real servers' own words."""

import re

import pytest

from anet_cli.backends.model.client import ModelClient
from anet_cli.backends.model.errors import ModelError
from anet_cli.backends.model.prompt import NO_IMAGE, text_part, tool_declaration
from tests.support.model_server import Choice, Failure, call, refusal

KEY = "a-very-secret-key"
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
FILE = "one two three " * 5000


def user(*parts):
    content = [text_part(part) if isinstance(part, str) else part for part in parts]
    return {"role": "user", "content": content}


def assistant(text):
    return {"role": "assistant", "content": text}


def sent_text(body):
    return " ".join(str(message["content"]) for message in body["messages"])


@pytest.fixture
async def ask(model):
    clients = {}

    async def ask(*messages, limits=(), **options):
        if limits not in clients:
            clients[limits] = ModelClient(model.url, KEY, **dict(limits))
        return await clients[limits].chat("m", messages or [user("hi")], **options)

    yield ask
    for client in clients.values():
        await client.close()


@pytest.mark.parametrize(
    ("answer", "text"),
    [
        ("<think>a</think>\n\nYes.", "Yes."),
        ("\n<think>a</think><think>b</think>Yes.", "Yes."),
        ("Let me see.\n</think>\nYes.", "Yes."),
        ("<think>a</think>Close it with </think>.", "Close it with </think>."),
        ("Write <think>this</think> there.", "Write <think>this</think> there."),
        (Choice("Yes.", more={"reasoning_content": "a"}), "Yes."),
        (
            Choice([{"type": "thinking", "thinking": [text_part("a")]}, text_part("Y"), text_part("es.")]),
            "Yes.",
        ),
        (Choice("Yes.", None), "Yes."),
        (Choice("Yes.", "eos"), "Yes."),
    ],
)
async def test_only_the_answer_is_taken(model, ask, answer, text):
    model.script(answer)
    assert (await ask()).text == text


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        *[(Choice("Half a", why), "cut off") for why in ("length", "content_filter", "error", "abort")],
        (Choice(None, "length", {"tool_calls": [call("add")]}), "cut off"),
        ("<think>I should", "empty answer"),
        (Choice(None, more={"reasoning_content": "Yes."}), "empty answer"),
        (Choice(None, more={"refusal": "No."}), "refused to answer"),
        (refusal(200, "upstream died"), "reported an error: upstream died"),
        (Failure(200, body=b'{"error": "model not loaded"}'), "model not loaded"),
        (
            Failure(200, body=b'{"choices": [{"message": {"content": "Ha"}, "error": {"code": 402}}]}'),
            "HTTP 402",
        ),
        (refusal(400, "bad\n\x1b[2Jschema"), r"answered HTTP 400: bad \\x1b\[2Jschema$"),
        (Failure(400, body=b'{"object": "error", "message": "no such role"}'), "400: no such role$"),
        (refusal(401, f"{KEY} or sk-abc***xyz is wrong"), r"\): \[key\] or \[key\] is wrong$"),
    ],
)
async def test_anything_else_is_a_named_failure(model, ask, answer, cause):
    model.script(answer)
    with pytest.raises(ModelError) as caught:
        await ask()
    assert re.search(cause, caught.value.for_the_owner())
    assert len(model.requests) == 1


async def test_an_error_sent_as_200_is_retried_by_the_status_that_it_gives(model, ask):
    model.script(Failure(200, body=b'{"error": {"code": 502, "message": "provider down"}}'), "Yes.")
    assert (await ask()).text == "Yes."


async def test_roles_alternate_and_nothing_is_lost(model, ask):
    system = {"role": "system", "content": "S"}
    await ask(system, assistant("a"), assistant("b"), user("c"), user("d"))
    contents = [message["content"] for message in model.requests[0].body["messages"]]
    assert (contents[0], contents[2:]) == ("S", ["a\n\nb", "c\n\nd"])

    model.script(refusal(400, "System role not supported"))
    assert (await ask(system, user("c"))).text == "echo: S\n\nc"


async def test_a_reasoning_model_gets_the_options_that_it_takes(model, ask):
    def reasoning_model(body):
        if "max_tokens" in body:
            advice = "Use 'max_completion_tokens' instead."
            return refusal(
                400, f"Unsupported parameter: 'max_tokens' is not supported with this model. {advice}"
            )
        if "temperature" in body:
            return refusal(400, "Unsupported value: 'temperature' does not support 0.7 with this model.")
        return str(body["max_completion_tokens"])

    model.default = reasoning_model
    assert [(await ask(temperature=0.7, max_tokens=99)).text for _ in range(2)] == ["99", "99"]
    assert len(model.requests) == 4

    model.default = refusal(400, "temperature is not supported")
    with pytest.raises(ModelError, match="HTTP 400"):
        await ask(temperature=0.7)


async def test_tool_calls_are_sent_back_in_the_standard_form(model, ask):
    calls = [
        {"function": {"name": "add", "arguments": {"a": "é"}}, "extra_content": {"signature": "s"}},
        {"id": "2", "function": {"name": "add", "arguments": '{"a": '}},
    ]
    model.script(Choice("<think>a</think>", "stop", {"tool_calls": calls}))
    tools = [tool_declaration("add", "", {"type": "object"})]
    completion = await ask(tools=tools)
    assert [each.arguments for each in completion.tool_calls] == ['{"a": "é"}', '{"a": ']
    results = [{"role": "tool", "tool_call_id": each.id, "content": "1"} for each in completion.tool_calls]
    await ask(user("hi"), completion.message, *results, tools=tools)
    first, second = model.requests[1].body["messages"][1]["tool_calls"]
    assert (first["extra_content"], second["function"]["arguments"]) == ({"signature": "s"}, "{}")


@pytest.mark.parametrize(
    "failure",
    [
        refusal(500, "image input is not supported - hint: if this is unexpected, provide the mmproj"),
        refusal(404, "No endpoints found that support image input"),
        refusal(400, "messages[1].content must be a string"),
    ],
)
async def test_a_text_only_model_is_told_of_the_image(model, ask, failure):
    model.script(failure)
    assert (await ask(user("look", IMAGE))).text == f"echo: look\n\n{NO_IMAGE}"
    await ask(user("look", IMAGE))
    assert IMAGE in model.requests[2].body["messages"][0]["content"]


def llama_cpp(body):
    if len(sent_text(body)) > 4000:
        return refusal(400, "request (3031 tokens) exceeds the available context size (512 tokens)")
    return "Yes."


def ollama(body):
    tokens = len(sent_text(body).split())
    return Choice(
        "Yes." if tokens < 4096 else "Nonsense.", usage=(min(tokens, 4096), 5), fingerprint="fp_ollama"
    )


def ollama_dropping_turns(body):
    answer = ollama(body)
    return answer if answer.content == "Yes." else answer._replace(usage=(17, 5))


def nearly_full(body):
    return Choice("Ye", "length", usage=(15_000, 1)) if FILE in sent_text(body) else "Yes."


@pytest.mark.parametrize("server", [llama_cpp, ollama, ollama_dropping_turns, nearly_full])
async def test_a_file_larger_than_the_context_is_cut_and_the_model_told(model, ask, server):
    model.default = server
    question = "Is it long? " * 100
    assert (await ask(user("Read this.", FILE), assistant("Done."), user(question))).text == "Yes."
    first, second, third = (message["content"] for message in model.requests[-1].body["messages"])
    assert re.fullmatch(r"Read this.\n\none two.*\n\[Only the first \d+ of these 70000 .*\]", first)
    assert (second, third) == ("Done.", question)


@pytest.mark.parametrize("server", [llama_cpp, ollama])
async def test_half_a_question_is_never_answered_and_the_next_one_is(model, ask, server):
    model.default = server
    with pytest.raises(ModelError, match=r"too long|OLLAMA_CONTEXT_LENGTH"):
        await ask(user(FILE))
    assert (await ask(user(FILE), assistant("Sorry."), user("And this?"))).text == "Yes."


async def test_limits_that_the_owner_set_need_no_refusal(model, ask):
    limits = ("text_only", True), ("max_input_chars", 2000)
    await ask(user("look", IMAGE, FILE), limits=limits)
    [request] = model.requests
    assert NO_IMAGE in sent_text(request.body)
    assert 1900 < len(sent_text(request.body)) < 2010
    with pytest.raises(ModelError, match="cannot be cut to 2000"):
        await ask(user(FILE), limits=limits)
