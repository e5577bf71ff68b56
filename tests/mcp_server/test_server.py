"""`anet mcp`, driven by the SDK's own client, which holds every answer to its tool's output schema."""

import asyncio
import json
import signal
import subprocess
from base64 import b64encode

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from anet_cli.mcp.server import build
from anet_cli.node.home import DataDir
from anet_evidence import format_time
from anet_evidence.testing import NOW, make_evidence, make_identity, rotated
from tests.support import ROOT, program, run


async def use(client, tool, **arguments):
    answer = await client.call_tool(tool, arguments)
    assert not answer.is_error, answer.content
    assert json.loads(answer.content[0].text) == answer.structured_content
    return answer.structured_content


async def refusal(client, tool, **arguments):
    answer = await client.call_tool(tool, arguments)
    assert answer.is_error
    return answer.content[0].text


def over_stdio(env, **options):
    return Client(StdioServerParameters(command=program("anet"), args=["mcp"], env=env), **options)


async def test_a_delegation_between_two_agents_reaches_a_verified_receipt(network):
    alice, bob = network.node("alice"), network.node("bob", caps=["poems"])
    async with over_stdio(alice.env) as asker, Client(build(bob.directory)) as worker:
        assert (await use(asker, "node_status"))["aid"] == alice.aid
        [agent] = (await use(asker, "agents_find", capability="poems"))["agents"]
        ix = {
            "interaction_id": (await use(asker, "task_delegate", provider=agent["aid"], goal="[1]"))[
                "interaction_id"
            ]
        }
        assert (await use(asker, "task_wait", **ix, timeout_seconds=0))["event"] == "timeout"
        assert "no receipt" in await refusal(asker, "task_verify", **ix)

        waiting = asyncio.create_task(use(asker, "task_wait", **ix))
        [task] = (await use(worker, "task_inbox", pending_only=True))["inbox"]
        assert (task["goal"], task["requester"]) == ("[1]", alice.aid)
        await use(worker, "task_message", **ix, body='{"poem": "<é>"}')
        assert (await waiting)["thread"]["messages"][-1]["body"] == '{"poem": "<é>"}'
        await use(asker, "task_end", **ix)
        assert (await use(worker, "task_wait", **ix))["event"] == "end_request"
        await use(worker, "task_end", **ix)
        result = (await use(asker, "task_wait", **ix, until="end"))["result"]
        assert await use(asker, "task_results") == {"results": [result]}
        assert "receipt" not in result

        for side in asker, worker:
            verdict = await use(side, "task_verify", **ix)
            assert (verdict["ok"], verdict["items"][0]["provider"]) == (True, bob.aid)
            assert {"signature", "result", "request"} <= set(verdict["items"][0]["checked"])
        assert (await use(asker, "task_review", **ix, rating=4, comment="fine"))["uploaded"]
        [agent] = (await use(asker, "agents_find", query="bob"))["agents"]
        assert (agent["avg_rating"], agent["review_count"]) == (4, 1)
        assert (await use(asker, "task_thread", **ix))["thread"]["reviewed"]
        [entry] = (await use(asker, "evidence_read", event_type="anet.result.accepted"))["records"]
        assert entry["payload"]["result_cid"] == result["result_cid"]

        call = await use(asker, "task_delegate", provider=bob.aid, capability="poems", args={"lines": 3})
        inbox = await use(worker, "task_inbox", limit=1)
        assert (inbox["inbox"][0]["interaction_id"], inbox["omitted"]) == (call["interaction_id"], 1)
        assert "unknown interaction" in await refusal(asker, "task_thread", interaction_id="ix_none")

        record = (await use(asker, "task_evidence", **ix))["record"]
        alice.stop()
        assert "anet up alice" in await refusal(asker, "task_results")
        assert (await use(asker, "evidence_verify", records=[record], provider=bob.aid))["ok"]
        alice.start()
        assert (await use(asker, "task_results"))["results"][0]["reviewed"]


async def test_an_older_client_verifies_without_a_daemon_or_a_home(network):
    async with over_stdio(network.env, mode="legacy") as client:
        assert client.server_info.name == "anet"
        tools = (await client.list_tools()).tools
        assert all(tool.description and tool.output_schema["properties"] for tool in tools)
        sending = {tool.name for tool in tools if not tool.annotations.read_only_hint}
        assert sending == {"task_delegate", "task_message", "task_end", "task_cancel", "task_review"}
        assert (await use(client, "evidence_verify", records=[make_evidence().record()]))["ok"]
    assert not network.home.exists()


GOOD = make_evidence().record()
LATER_KEL = b64encode(rotated(make_identity()).kel).decode()


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"records": [GOOD], "provider": GOOD["provider"], "interaction_id": "ix_test"}, None),
        ({"records": [GOOD | {"result": GOOD["result"] + "\n"}]}, "RESULT_MISMATCH"),
        (
            {"records": [GOOD | {"receipt": make_evidence(make_identity("other")).record()["receipt"]}]},
            "UNKNOWN_AID",
        ),
        *[
            ({"records": [GOOD], name: ""}, "POLICY_MISMATCH")
            for name in ("provider", "requester", "interaction_id")
        ],
        ({"records": [GOOD], "kels": [LATER_KEL]}, "RETIRED_KEY"),
        ({"records": [GOOD], "kels": [LATER_KEL], "at": format_time(NOW + 1000)}, None),
        (
            {"records": [{key: GOOD[key] for key in ("receipt", "provider_kel")}], "require_content": True},
            "MISSING_INPUT",
        ),
        ({"records": []}, "MISSING_INPUT"),
    ],
)
async def test_verdicts(tmp_path, arguments, reason):
    async with Client(build(DataDir(tmp_path))) as client:
        verdict = await use(client, "evidence_verify", **arguments)
    assert (verdict["ok"], verdict["items"][0]["reason"]) == (reason is None, reason)


async def test_a_file_is_checked_whole_and_its_failures_come_first(tmp_path):
    records = [make_evidence(interaction_id=f"ix_{number}").record() for number in range(5)]
    records[-1]["result"] = "forged"
    (file := tmp_path / "results.json").write_text(json.dumps({"results": records}), "utf-16")
    async with Client(build(DataDir(tmp_path))) as client:
        verdict = await use(client, "evidence_verify", files=[str(file)], limit=2)
        assert [item["status"] for item in verdict["items"]] == ["refused", "verified"]
        assert (verdict["ok"], verdict["summary"]["verified"], verdict["omitted"]) == (False, 4, 3)
        assert "absolute path" in await refusal(client, "evidence_verify", files=["results.json"])
        assert "key history" in await refusal(client, "evidence_verify", records=[GOOD], kels=["nonsense"])
        assert "providers" in await refusal(client, "evidence_verify", records=[GOOD], providers=["someone"])
        assert "pay" in await refusal(client, "task_delegate", provider="a", goal="b", pay=True)


async def test_http_needs_the_token_and_a_local_host(network):
    command = [program("anet"), "mcp", "--http", "--port", "0"]
    with subprocess.Popen(
        command, env=network.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            url = server.stdout.readline().split()[-1]
            token_file = network.home / "mcp_token.txt"
            assert token_file.stat().st_mode & 0o777 == 0o600
            bearer = {"Authorization": f"Bearer {token_file.read_text().strip()}"}
            async with httpx2.AsyncClient(trust_env=False, timeout=60) as http:
                for headers, status in [
                    ({}, 401),
                    ({"Authorization": b"Bearer \xe9"}, 401),
                    (bearer | {"Host": "example.invalid"}, 421),
                    (bearer | {"Origin": "http://example.invalid"}, 403),
                ]:
                    assert (await http.post(url, json={}, headers=headers)).status_code == status
                http.headers.update(bearer)
                for mode in "auto", "legacy":
                    async with Client(streamable_http_client(url, http_client=http), mode=mode) as client:
                        assert (await use(client, "evidence_verify", records=[GOOD]))["ok"]
            second = run("anet", "mcp", "--port", httpx2.URL(url).port, env=network.env)
            assert (second.returncode, "choose another --port" in second.stderr) == (1, True)
        finally:
            server.send_signal(signal.SIGINT)
        assert "Traceback" not in server.communicate(timeout=60)[1]


def test_ctrl_c_ends_a_server_that_is_reading_stdin(network):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([program("anet"), "mcp"], env=network.env, text=True, **pipes) as server:
        print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}), file=server.stdin, flush=True)
        assert json.loads(server.stdout.readline())["id"] == 1
        server.send_signal(signal.SIGINT)
        assert server.wait(60) == -signal.SIGINT


async def test_the_tool_takes_the_commands_expectations(tmp_path):
    quarter = ROOT / "tests/verify/cases/audit"
    march, trust = str(quarter / "march.json"), str(quarter / "trust")
    async with Client(build(DataDir(tmp_path))) as client:

        async def reasons(*files, **arguments):
            verdict = await use(client, "evidence_verify", files=[march, *files], trust=trust, **arguments)
            assert any("attached files" in note for note in verdict["notes"])
            return {item["reason"] for item in verdict["items"]} - {None}

        assert await reasons(artifacts=[str(quarter / "delivered/app-2.tgz")]) == set()
        assert await reasons(artifacts=[str(quarter / "input.bin")]) == {"NOT_DELIVERED"}
        assert await reasons(provider="acme") == {"POLICY_MISMATCH"}
        assert await reasons(invoices=str(quarter / "invoices.csv")) == {"NO_RECEIPT"}
        assert await reasons(str(quarter / "client.ael.jsonl"), complete=True) == {"NO_RECEIPT"}
        assert await reasons(delivered=str(quarter / "delivered")) == {"NOT_DELIVERED"}
