import asyncio
import json
import socket
from contextlib import asynccontextmanager

import aiohttp
import openai
import pytest

from anet_cli.hands.channels.gateway import server
from anet_cli.hands.errors import HandError
from anet_cli.hands.extension import HandsExtension
from anet_evidence import Policy, read_transcript, verify_receipt
from anet_evidence.signing import Identity
from tests.support import run
from tests.support.hands import records, tools
from tests.support.model_server import ERROR_TEXT, Failure, Gate, call, embedding
from tests.support.network import (
    network,  # noqa: F401
    until,
)

KEY = "the-gateway-key"
SERVER = f'[server]\nport = 0\napi_key = "{KEY}"\n'
HELLO = [{"role": "user", "content": "héllo"}]


def client_of(hands, key=KEY, **options):
    return openai.AsyncOpenAI(
        base_url=f"http://127.0.0.1:{hands.ports['gateway']}/v1", api_key=key, **options
    )


@pytest.fixture
async def gateway(start_hands):
    """The official client, with the `hands` behind it."""
    manifest = tools("file_read") + '[metrics]\nn = { type = "counter", label = "Pages" }'
    hands = await start_hands(SERVER + '[taint.files]\nprivate = "Confidential"', {"a": manifest})
    async with client_of(hands) as client:
        client.hands = hands
        yield client


@asynccontextmanager
async def raw(client, method, path, headers={"X-API-Key": KEY}, **options):  # noqa: B006
    async with aiohttp.request(method, f"{client.base_url}{path}", headers=headers, **options) as response:
        yield response


def signed(record, provider):
    """The result, once the record has verified as the provider's."""
    policy = Policy(providers={provider})
    verify_receipt(record["receipt"], record["provider_kel"], result=record["result"].encode(), policy=policy)
    return record["result"]


async def test_a_hand_answers_a_conversation_with_evidence(gateway, model, tmp_path):
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "one"},
        {"role": "assistant", "content": "two"},
        {"role": "user", "content": [{"type": "text", "text": "three"}, {"type": "text", "text": "🌍"}]},
    ]
    answer = await gateway.chat.completions.create(model="openfang:a", messages=messages, temperature=0)
    [choice] = answer.choices
    assert (choice.message.content, choice.finish_reason) == ("echo: three\n🌍", "stop")
    assert (answer.model, answer.usage.total_tokens) == ("openfang:a", 15)
    roles = [message["role"] for message in model.requests[0].body["messages"]]
    assert roles == ["system", "user", "assistant", "user"]
    assert json.loads(signed(answer.evidence, gateway.hands.node.aid))["reply"] == choice.message.content
    (file := tmp_path / "record.json").write_text(json.dumps(answer.evidence))
    verdict = await asyncio.to_thread(run, "anet-verify", file)
    assert verdict.returncode == 0, verdict


async def test_a_stream_has_the_role_the_text_the_evidence_and_the_usage(gateway):
    stream = await gateway.chat.completions.create(
        model="a", messages=HELLO, stream=True, stream_options={"include_usage": True}
    )
    role, text, stop, usage = chunks = [chunk async for chunk in stream]
    assert len({(chunk.id, chunk.created, chunk.object) for chunk in chunks}) == 1
    assert (role.choices[0].delta.role, text.choices[0].delta.content) == ("assistant", "echo: héllo")
    assert [chunk.choices[0].finish_reason for chunk in chunks[:3]] == [None, None, "stop"]
    assert json.loads(signed(stop.evidence, gateway.hands.node.aid))["reply"] == "echo: héllo"
    assert (usage.choices, usage.usage.total_tokens) == ([], 15)
    async with gateway.chat.completions.stream(model="a", messages=HELLO) as helper:
        assert (await helper.get_final_completion()).choices[0].message.content == "echo: héllo"


async def test_a_slow_stream_is_kept_alive_and_ends_in_done(gateway, model, monkeypatch):
    monkeypatch.setattr(server, "KEEPALIVE_SECONDS", 0.01)
    model.script(gate := Gate("late"))
    body = {"model": "a", "messages": HELLO, "stream": True}
    async with raw(gateway, "POST", "chat/completions", json=body) as response:
        await response.content.readuntil(b"\n\n: waiting\n\n")
        gate.open()
        assert (await response.content.read()).endswith(b"}\n\ndata: [DONE]\n\n")


async def test_a_failure_midway_is_an_error_and_not_stop(gateway, model, monkeypatch):
    monkeypatch.setattr(server, "KEEPALIVE_SECONDS", 0.01)
    model.script(call("file_read", path="absent"), gate := Gate(Failure(400)))
    reasons = []
    with pytest.raises(openai.APIError, match="HTTP 400") as caught:
        async for chunk in await gateway.chat.completions.create(model="a", messages=HELLO, stream=True):
            reasons.append(chunk.choices[0].finish_reason)
            gate.open()
    assert reasons == [None] and caught.value.code == "run_failed"
    assert json.loads(signed(caught.value.body["evidence"], gateway.hands.node.aid))["status"] == "failed"


async def test_a_failed_run_is_not_repeated_by_the_client(gateway, model):
    model.script(Failure(400))
    with pytest.raises(openai.InternalServerError) as caught:
        await gateway.chat.completions.create(model="a", messages=HELLO)
    assert (caught.value.status_code, caught.value.code, len(model.requests)) == (502, "run_failed", 1)
    assert ERROR_TEXT not in caught.value.response.text


async def test_a_run_outlives_its_caller(gateway, model, caplog):
    model.script(gate := Gate("late"))
    await (await gateway.chat.completions.create(model="a", messages=HELLO, stream=True)).close()
    gate.open()
    [ended] = await until(lambda: records(gateway.hands.node.directory, "run_ended"))
    assert ended["outcome"] == "ok" and "ERROR" not in caplog.text


@pytest.mark.parametrize("stream", [False, True])
async def test_labelled_data_does_not_leave(gateway, model, stream):
    (folder := gateway.hands.runs.folder("a")).mkdir(parents=True)
    (folder / "private").write_text("swordfish")
    model.script(call("file_read", path="private"), "swordfish")
    body = {"model": "a", "messages": HELLO, "stream": stream}
    async with raw(gateway, "POST", "chat/completions", json=body) as response:
        text = await response.text()
    assert "DataExfiltration" in text and "swordfish" not in text


async def test_bad_requests_are_refused_before_any_run(gateway, model):
    image = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]
    for request, status, code in [
        ({"model": "b"}, 404, "model_not_found"),
        ({"model": "b", "stream": True}, 404, "model_not_found"),
        ({"messages": [{"role": "user", "content": " "}]}, 400, "missing_message"),
        ({"messages": []}, 400, "missing_message"),
        ({"messages": image}, 400, "invalid_request"),
        ({"n": 2}, 400, "invalid_request"),
        ({"messages": [{"role": "user", "content": "x" * (4 << 20)}]}, 413, "request_too_large"),
    ]:
        with pytest.raises(openai.APIStatusError) as caught:
            await gateway.chat.completions.create(**{"model": "a", "messages": HELLO, **request})
        assert (caught.value.status_code, caught.value.code) == (status, code)
    for method, path, data, status in [
        ("POST", "chat/completions", b"{", 400),
        ("POST", "chat/completions", b"[" * 100_000, 400),
        ("POST", "agents/a/run", b'{"mesage": "typo"}', 400),
        ("GET", "chat/completions", None, 405),
        ("GET", "absent", None, 404),
    ]:
        async with raw(gateway, method, path, data=data) as response:
            assert response.status == status and (await response.json())["error"]["message"]
    with pytest.raises(openai.NotFoundError, match="POST /v1/responses is not served; there are") as caught:
        await gateway.responses.create(model="a", input="hello")
    assert (caught.value.type, caught.value.code) == ("invalid_request_error", "not_found")
    await gateway.hands.pause("a")
    with pytest.raises(openai.ConflictError, match="paused"):
        await gateway.chat.completions.create(model="a", messages=HELLO, stream=True)
    assert not model.requests


async def test_models_hands_and_run(gateway):
    assert [each.id async for each in gateway.models.list()] == ["a"]
    assert (await gateway.models.retrieve("a")).object == "model"
    answer = await gateway.post("/agents/a/run", body={"message": "go"}, cast_to=object)
    assert (
        answer["reply"]
        == json.loads(signed(answer["evidence"], gateway.hands.node.aid))["reply"]
        == "echo: go"
    )
    assert (await gateway.post("/agents/a/run", cast_to=object))["reply"].startswith("echo: Do your job")
    await gateway.hands.pause("a")
    assert (await gateway.models.list()).data == []
    [hand] = (await gateway.get("/hands", cast_to=object))["data"]
    assert (hand["state"], hand["last_outcome"], hand["metrics"]) == ("PAUSED", "ok", {"Pages": 0})


async def test_embeddings_are_passed_to_the_provider(gateway, model):
    answer = await gateway.embeddings.create(model="embedder", input=["a", "b"], dimensions=8)
    assert [item.embedding for item in answer.data] == [embedding("a"), embedding("b")]
    assert model.requests[0].body["dimensions"] == 8 and KEY not in str(model.requests)
    with pytest.raises(openai.PermissionDeniedError):
        await gateway.embeddings.create(model="embedder", input=KEY)
    model.script(Failure(404))
    with pytest.raises(openai.InternalServerError, match="HTTP 404"):
        await gateway.embeddings.create(model="absent", input="a")


async def test_the_key_is_required_and_only_its_holder_uses_up_the_rate(start_hands):
    hands = await start_hands(SERVER + "[security]\nrate_limit_rpm = 2")
    async with client_of(hands, max_retries=0) as client:
        with pytest.raises(openai.AuthenticationError):
            await client.with_options(api_key=KEY + "x").models.list()
        for headers in {}, {"Authorization": f"Basic {KEY}"}, {"X-API-Key": "é"}:
            async with raw(client, "GET", "hands", headers) as response:
                assert response.status == 401
        await client.models.list()
        await client.models.list()
        with pytest.raises(openai.RateLimitError) as caught:
            await client.models.list()
    assert caught.value.response.headers["Retry-After"] == "30"


async def test_it_listens_only_with_a_key_on_a_free_loopback_port(start_hands):
    assert (await start_hands("[server]\nport = 0")).ports == {}
    with pytest.raises(HandError, match="loopback"):
        await start_hands(SERVER + 'host = "0.0.0.0"')
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(HandError, match=r"server\.port.*in use"),
    ):
        await start_hands(SERVER.replace("= 0", f"= {taken.getsockname()[1]}"))


@asynccontextmanager
async def remote(network, config=""):  # noqa: F811
    """A client of one node's gateway, and another node behind the hub."""
    (network.directory("near").path / "hands.toml").write_text(SERVER + config)
    extension = HandsExtension()
    async with (
        network.embedded("far") as far,
        network.embedded("near", extensions=[extension]),
        client_of(extension.hands) as client,
    ):
        yield client, far


async def asked(client, far, messages=HELLO, **options):
    request = asyncio.create_task(client.chat.completions.create(model=far.aid, messages=messages, **options))
    [ix] = await until(far.store.open_ids)
    return request, ix


async def test_an_aid_as_the_model_is_a_delegation(network):  # noqa: F811
    async with remote(network) as (client, far):
        request, ix = await asked(client, far)
        assert far.store.interaction(ix).goal == "héllo"
        await far.message(ix, "working on it")
        assert (await far.wait(ix))["event"] == "end_request"
        await far.message(ix, "42")
        await far.accept_end(ix)
        answer = await request
        assert answer.choices[0].message.content == "working on it\n\n42"
        assert read_transcript(signed(answer.evidence, far.aid)).messages[-1].body == "42"

        request, ix = await asked(
            client, far, [{"role": "system", "content": "Be brief."}, *HELLO], stream=True
        )
        assert far.store.interaction(ix).goal == "system: Be brief.\n\nuser: héllo"
        await far.reply(ix, answers=1, body="hi", end=True)
        _, text, stop = [chunk async for chunk in await request]
        assert text.choices[0].delta.content == "hi" and stop.evidence["interaction_id"] == ix


async def test_a_delegation_without_a_signed_answer_is_an_error(network):  # noqa: F811
    async with remote(network) as (client, far):
        request, ix = await asked(client, far, stream=True)
        await far.decline(ix, "not today")
        with pytest.raises(openai.APIError, match="not today"):
            [chunk async for chunk in await request]

        request, ix = await asked(client, far)
        await far.end(ix)
        with pytest.raises(openai.InternalServerError, match="signed no answer"):
            await request

        with pytest.raises(openai.PermissionDeniedError, match="DataExfiltration"):
            await client.chat.completions.create(model=far.aid, messages=[{"role": "user", "content": KEY}])
        with pytest.raises(openai.InternalServerError, match="not registered"):
            await client.chat.completions.create(model=Identity.incept().aid, messages=HELLO)


async def test_a_silent_agent_times_out_and_is_asked_once(network):  # noqa: F811
    async with remote(network, "delegation_timeout_secs = 0.1") as (client, far):
        request, ix = await asked(client, far)
        with pytest.raises(openai.InternalServerError, match=f"anet thread {ix}") as caught:
            await request
        assert (caught.value.status_code, far.store.open_ids()) == (504, [ix])
