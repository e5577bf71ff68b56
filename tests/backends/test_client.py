"""The model client, side by side with the official package."""

import socket
import time
import traceback
from contextlib import suppress
from email.utils import formatdate

import openai
import pytest

from anet_cli.backends.base import BackendError
from anet_cli.backends.model.client import ModelClient
from anet_cli.backends.model.errors import ModelError
from tests.support.model_server import ERROR_TEXT, Failure, Gate, call, embedding

KEY = "sk-very-secret"
HELLO = [{"role": "user", "content": "héllo"}]
SOON = {"retry-after-ms": "1"}


@pytest.fixture
async def client(model):
    client = ModelClient(model.url + "/", KEY)
    yield client
    await client.close()


@pytest.fixture
def official(model):
    with openai.OpenAI(base_url=model.url, api_key=KEY) as official:
        yield official


async def test_requests_and_answers_match_the_official_package(model, client, official):
    tools = [{"type": "function", "function": {"name": "add", "parameters": {"properties": {}}}}]
    model.default = call("add", a=1)
    ours = await client.chat("m", HELLO, tools=tools, temperature=0, max_tokens=None)
    theirs = official.chat.completions.create(model="m", messages=HELLO, tools=tools, temperature=0)
    first, second = model.requests
    assert (first.path, first.body) == (second.path, second.body)
    for header in "authorization", "content-type", "accept":
        assert first.headers[header] == second.headers[header]
    [tool_call] = theirs.choices[0].message.tool_calls
    assert ours.tool_calls == ((tool_call.id, "add", '{"a": 1}'),)
    assert (ours.prompt_tokens, ours.completion_tokens) == (10, 5)

    model.script(" two\n")
    result = {"role": "tool", "tool_call_id": tool_call.id, "content": "2"}
    assert (await client.chat("m", [*HELLO, ours.message, result])).text == "two"


async def test_embeddings_are_passed_through(client):
    answer = await client.embeddings("e", ["a", "b"])
    assert [item["embedding"] for item in answer["data"]] == [embedding("a"), embedding("b")]


@pytest.mark.parametrize(
    ("failure", "attempts"),
    [
        *[(Failure(status, SOON), 3) for status in (408, 409, 429, 500, 503)],
        *[(Failure(status, SOON), 1) for status in (400, 401, 404, 422)],
        (Failure(500, {"x-should-retry": "false"}), 1),
        (Failure(400, {"x-should-retry": "true", **SOON}), 3),
        (Failure(429, {"retry-after": "121"}), 1),
        (Failure(429, {"retry-after": "121", **SOON}), 3),
        (Failure(503, {"retry-after": "0.001", "retry-after-ms": "soon"}), 3),
        (Failure(503, {"retry-after": formatdate(time.time() + 9000, usegmt=True)}), 1),
    ],
    ids=lambda value: f"{value.status}{list(value.headers)}" if isinstance(value, Failure) else None,
)
async def test_retries_match_the_official_package(model, client, official, failure, attempts):
    model.default = failure
    with pytest.raises(ModelError, match=f"HTTP {failure.status}"):
        await client.chat("m", HELLO)
    assert len(model.requests) == attempts
    with suppress(openai.APIStatusError):
        official.chat.completions.create(model="m", messages=HELLO)
    assert len(model.requests) == 2 * attempts


async def test_backs_off_after_a_dropped_connection(model, client):
    model.script(Failure(0), "there")
    assert (await client.chat("m", HELLO)).text == "there"


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Failure(401), "check the API key"),
        (Failure(200, body=f"<html>{ERROR_TEXT}".encode()), "JSON"),
        (Failure(200), "reported an error"),
        (Failure(200, body=b'{"choices": []}'), "chat completion"),
        (Failure(200, body=b"[" * 100_000), "JSON"),
        (lambda body: Failure(200, body=b" " * (33 << 20)), "more than 32 MiB"),
    ],
    ids=range(6),
)
async def test_errors_name_the_cause_and_nothing_private(model, client, answer, cause):
    model.script(answer)
    with pytest.raises(BackendError, match=cause) as caught:
        await client.chat("m", HELLO)
    logged = "".join(traceback.format_exception(caught.value))
    assert not any(private in logged for private in (ERROR_TEXT, KEY, "127.0.0.1"))


async def test_unreachable_and_silent_services(model, monkeypatch):
    monkeypatch.setattr("anet_cli.backends.model.transport.ATTEMPTS", 1)
    model.script(gate := Gate("late"))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for url, timeout, cause in (
            (f"http://127.0.0.1:{closed.getsockname()[1]}", 60, "could not be reached"),
            (model.url, 0.1, "within 0.1 s"),
        ):
            client = ModelClient(url, timeout=timeout)
            with pytest.raises(ModelError, match=cause):
                await client.chat("m", HELLO)
            await client.close()
    gate.open()


async def test_a_query_in_the_base_is_kept(model):
    client = ModelClient(model.url + "?api-version=1")
    await client.chat("m", HELLO)
    await client.close()
    assert model.requests[0].path == "/v1/chat/completions?api-version=1"
    assert "authorization" not in model.requests[0].headers


@pytest.mark.parametrize(("base", "key"), [("localhost:11434", ""), ("http://[", ""), ("http://a", "sk\nx")])
def test_unusable_settings_are_refused_at_once(base, key):
    with pytest.raises(BackendError):
        ModelClient(base, key)
