import asyncio
import json
import logging
import threading
import time
from base64 import b64decode
from types import SimpleNamespace

import pytest
import wasmtime
from aiohttp import web

from anet_cli.hands.config import WasmConfig
from anet_cli.hands.errors import HandError, Refused, ToolError
from anet_cli.hands.guards.taint import Guard, Label
from anet_cli.hands.tools.context import RunContext
from anet_cli.hands.tools.wasm.signature import sign_file
from anet_cli.hands.tools.wasm.tool import load_tools
from anet_evidence import Envelope, cid, verify_signature
from anet_evidence.signing import Identity
from tests.support.wasm_modules import (
    ECHO,
    FORWARD_INPUT,
    HOARD,
    LOOP,
    PROXY,
    RETURN_INPUT,
    calls,
    module,
    write_module,
)

AUTHOR = Identity.incept()
ENDLESS_FUEL = 1 << 62
NODE_SECRET = "a-key-of-the-node"
TIME = {"method": "time_now"}
LOG_INPUT = "(call $host_log (i32.const 3) (local.get $at) (local.get $size))"


class Bench:
    def __init__(self, folder):
        self.folder, self.records, self.known, self.count = folder, [], {}, 0
        (folder / "hand").mkdir()
        self.context = RunContext(
            "hand", folder / "hand", Guard([NODE_SECRET]), {}, lambda *record: self.records.append(record)
        )

    def load(self, wat, signer=AUTHOR, **options):
        self.count += 1
        self.path = write_module(self.folder / f"{self.count}.wat", wat, signer)
        config = WasmConfig(trusted_signers=[AUTHOR.aid], modules={"tool": {"path": self.path, **options}})
        [tool] = load_tools(config, self.known.get)
        return tool

    async def run(self, wat, arguments=None, **options):
        return await self.load(wat, **options).call(arguments or {}, self.context)

    async def ask(self, method, params, **grants):
        return json.loads(await self.run(PROXY, {"method": method, "params": params}, capabilities=grants))

    def outcomes(self):
        return [(name, outcome) for kind, name, _, _, outcome in self.records if kind == "host_call"]


@pytest.fixture
async def bench(tmp_path):
    yield Bench(tmp_path)
    for thread in threading.enumerate():
        if thread.name.startswith("wasm"):
            thread.join(30)
            assert not thread.is_alive(), "a module is still running"


@pytest.fixture
async def site():
    """`/held` answers once `release` is set."""
    site = SimpleNamespace(bodies=[], entered=asyncio.Event(), release=asyncio.Event())

    async def answer(request):
        site.bodies.append(await request.text())
        site.entered.set()
        if request.path == "/held":
            await site.release.wait()
        return web.Response(text=request.method)

    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    site.host = f"127.0.0.1:{runner.addresses[0][1]}"
    site.held = {"method": "net_fetch", "params": {"url": f"http://{site.host}/held"}}
    yield site
    site.release.set()
    await runner.cleanup()


@pytest.mark.parametrize(
    ("output", "reply"),
    [
        ({"response": "héllo 🌍", "text": "no"}, "héllo 🌍"),
        ({"response": 1, "text": ""}, ""),
        ({"sum": [3, "é"]}, '{"sum": [3, "é"]}'),
    ],
)
async def test_the_reply_is_response_else_text_else_the_output(bench, output, reply):
    assert await bench.run(ECHO, output) == reply


@pytest.mark.parametrize(
    "code",
    [bytes(wasmtime.wat2wasm(ECHO)), ECHO.replace("\n", "\r\n").encode("utf-8-sig")],
    ids=["wasm", "bom"],
)
async def test_binary_and_text_modules_run_and_the_ledger_names_their_bytes(bench, code):
    assert await bench.run(code, {"text": "hi"}) == "hi"
    assert bench.records == [("module", cid(code, raw=True), AUTHOR.aid, "", "ok")]


async def test_each_call_gets_a_fresh_instance(bench):
    count_up = "(i32.store8 (i32.const 0) (i32.add (i32.load8_u (i32.const 0)) (i32.const 1))) (i64.const 1)"
    tool = bench.load(module(count_up, extra='(data (i32.const 0) "0")'))
    assert [await tool.call({}, bench.context) for _ in range(2)] == ["1", "1"]


SPIN_AT_START = "(func $spin (loop $again (br $again))) (start $spin)"
ENDS_IN_JSON = '(data (i32.const 131070) "{}")'
FAILURES = {
    "not a module": ("hello", "compilation failed"),
    "empty file": ("", "compilation failed"),
    "WASI": (module(RETURN_INPUT, extra='(import "wasi" "exit" (func))'), "instantiation failed: .*wasi"),
    "no memory": (ECHO.replace('(export "memory")', ""), "ABI violation: .*`memory`"),
    "no alloc": (ECHO.replace('(export "alloc")', ""), "ABI violation: .*`alloc"),
    "wrong type": (
        module("(i32.const 0)").replace("$size i32) (result i64)", "$size i32) (result i32)"),
        "ABI violation: .*`execute",
    ),
    "output not JSON": (module("(i64.const 4)"), "ABI violation: the output is not JSON"),
    "range cut short": (
        module("(call $pack (i32.const 131070) (i32.const 9))", extra=ENDS_IN_JSON),
        "ABI violation: .*outside",
    ),
    "negative address": (
        module("(call $pack (i32.const -2) (i32.const 2))", extra=ENDS_IN_JSON),
        "ABI violation: .*outside",
    ),
    "bad buffer": (module(RETURN_INPUT, alloc="(i32.const -100)"), "ABI violation: .*outside"),
    "huge output": (module("(i64.const 5000000)", pages=100), "ABI violation: .*4 MiB"),
    "host call not JSON": (
        module(f"(drop (call $host_call (i32.const 0) (i32.const 4))) {RETURN_INPUT}"),
        "ABI violation: a host call is not JSON",
    ),
    "log outside memory": (
        module(f"(call $host_log (i32.const 2) (i32.const 0) (i32.const -1)) {RETURN_INPUT}"),
        "ABI violation: .*outside",
    ),
    "alloc calls the host": (
        module(
            RETURN_INPUT,
            alloc="(drop (call $host_call (i32.const 131070) (i32.const 2))) (i32.const 0)",
            extra=ENDS_IN_JSON,
        ),
        "ABI violation: `alloc` made a host call",
    ),
    "trap": (module("unreachable"), "execution failed: trap unreachable"),
    "recursion": (
        module("(call $execute (i32.const 0) (i32.const 0))"),
        "execution failed: trap stack_overflow",
    ),
    "loop": (LOOP, "fuel exhausted: .*10,000,000"),
    "loop at start": (module(RETURN_INPUT, extra=SPIN_AT_START), "fuel exhausted"),
    "hoard": (HOARD, "execution failed: .*16,777,216 of 16,777,216 bytes"),
    "large at start": (module(RETURN_INPUT, pages=257), "instantiation failed: .*memory"),
    "second memory": (module(RETURN_INPUT, extra="(memory 1)"), "compilation failed: .*multiple memories"),
    "shared memory": (module(RETURN_INPUT, pages="1 1 shared"), "compilation failed: .*threads"),
    "collected heap": (module(RETURN_INPUT, extra="(type (array i8))"), "compilation failed: .*gc"),
    "huge table": (module(RETURN_INPUT, extra="(table 100001 funcref)"), "instantiation failed: .*table"),
    "many tables": (module(RETURN_INPUT, extra="(table 1 funcref)" * 5), "instantiation failed: .*table"),
    "flood of host calls": (
        module(f"(loop $again (drop {FORWARD_INPUT}) (br $again)) unreachable"),
        "execution failed: more than 1000 host calls",
    ),
}


@pytest.mark.parametrize("case", FAILURES)
async def test_failures_are_told_apart(bench, case):
    wat, message = FAILURES[case]
    with pytest.raises(ToolError, match="^" + message):
        await bench.run(wat)


async def test_nothing_reaches_the_host_after_a_violation(bench):
    with pytest.raises(ToolError, match="not JSON"):
        await bench.run(module(f"(drop (call $host_call (i32.const 0) (i32.const 4))) {FORWARD_INPUT}"), TIME)
    assert bench.outcomes() == []


async def test_the_deadline_stops_a_loop_and_spares_another_call_of_the_same_module(bench, site):
    # With an input of two bytes it spins; otherwise it waits in a host call.
    wat = module(f"(loop $again (br_if $again (i32.eq (local.get $size) (i32.const 2)))) {FORWARD_INPUT}")
    tool = bench.load(wat, fuel=ENDLESS_FUEL, capabilities={"network": [site.host]})
    waiting = asyncio.create_task(tool.call(site.held, bench.context))
    await site.entered.wait()
    with pytest.raises(ToolError, match=r"deadline of 0\.05 s"):
        await bench.run(wat, fuel=ENDLESS_FUEL, timeout_secs=0.05)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(tool.call({}, bench.context), 0.1)
    site.release.set()
    assert json.loads(await waiting) == {"ok": {"status": 200, "body": "GET"}}


async def test_the_deadline_ends_a_blocked_host_call(bench, site):
    with pytest.raises(ToolError, match="deadline"):
        await bench.run(calls(site.held, TIME), timeout_secs=1, capabilities={"network": [site.host]})
    assert bench.outcomes() == [("net_fetch", "cancelled")]


async def test_concurrent_calls_keep_their_own_failures(bench):
    tools = [bench.load(FAILURES[case][0]) for case in ("trap", "host call not JSON")] * 50
    errors = await asyncio.gather(*(tool.call({}, bench.context) for tool in tools), return_exceptions=True)
    assert [str(error).split(":")[0] for error in errors] == ["execution failed", "ABI violation"] * 50


async def test_only_a_trusted_signature_over_these_bytes_lets_a_module_run(bench):
    with pytest.raises(Refused, match="unsigned"):
        await bench.run(calls(TIME), signer=None)
    with pytest.raises(Refused, match="trusted_signers"):
        await bench.run(calls(TIME), signer=Identity.incept())
    tool = bench.load(ECHO)
    assert await tool.call({}, bench.context) == "{}"
    write_module(bench.path, calls(TIME))
    with pytest.raises(Refused, match="INVALID_SIGNATURE"):
        await tool.call({}, bench.context)
    assert bench.outcomes() == []
    sign_file(AUTHOR, bench.path)
    assert json.loads(await tool.call({}, bench.context))["ok"] == pytest.approx(time.time(), abs=600)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"signer_aid": AUTHOR.aid}, "UNKNOWN_AID"),
        ({"signer_aid": AUTHOR.aid, "kel": "AAAA"}, "signature is refused"),
        ({"signer_aid": AUTHOR.aid, "kel": ""}, "signature is refused"),
        ({"sig": None}, "not a module signature"),
    ],
)
async def test_a_doctored_signature_file_is_refused(bench, change, message):
    tool = bench.load(ECHO, signer=Identity.incept())
    file = bench.folder / "1.wat.sig"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(Refused, match=message):
        await tool.call({}, bench.context)


@pytest.mark.parametrize("dated", [1_700_000_000_000, 9_000_000_000_000], ids=["past", "ahead of our clock"])
async def test_a_key_known_to_be_retired_no_longer_signs(bench, dated):
    tool = bench.load(ECHO)
    rotated = AUTHOR.rotate(at=dated)
    bench.known[AUTHOR.aid] = rotated.history
    with pytest.raises(Refused, match=r"REVOKED_KEY.*sign it again"):
        await tool.call({}, bench.context)
    sign_file(rotated, bench.path)
    assert await tool.call({}, bench.context) == "{}"


def test_the_signature_file_has_the_documented_form(tmp_path):
    file = json.loads(sign_file(AUTHOR, write_module(tmp_path / "m.wasm", b"bytes")).read_text())
    envelope = Envelope(file["signer_aid"], file["key_state_seq"], b64decode(file["sig"]))
    statement = b"anet.wasm.module.v1\n" + cid(b"bytes", raw=True).encode()
    assert verify_signature(statement, envelope, file["kel"], at=1).seq == 0
    for path, message in (tmp_path / "absent", "cannot read"), (tmp_path, "not a regular file"):
        with pytest.raises(HandError, match=message):
            sign_file(AUTHOR, path)


async def test_whatever_is_not_granted_is_denied(bench, site):
    (bench.context.folder / "a").write_text("private")
    params = {
        "path": "a",
        "content": "",
        "url": f"http://{site.host}/",
        "name": "PATH",
        "key": "k",
        "value": 1,
    }
    methods = "fs_read fs_list fs_write net_fetch env_read kv_get kv_set shell_exec agent_send agent_spawn"
    for method in methods.split():
        assert "grant" in (await bench.ask(method, params))["error"]
    assert bench.outcomes() == [(method, "refused") for method in methods.split()]
    assert (site.bodies, bench.context.memory) == ([], {})
    assert (bench.context.folder / "a").read_text() == "private"


async def test_granted_calls_work(bench, site):
    grants = {"file_read": ["notes/*"], "file_write": ["*.md"], "memory_read": ["k*"], "memory_write": ["k1"]}
    post = {"url": f"http://{site.host}/", "method": "POST", "body": "hello"}
    for method, params, value in [
        ("fs_write", {"path": "notes/a.md", "content": "é"}, True),
        ("fs_read", {"path": "notes/a.md"}, "é"),
        ("fs_list", {"path": "notes"}, ["a.md"]),
        ("kv_set", {"key": "k1", "value": [1]}, True),
        ("kv_get", {"key": "k1"}, [1]),
        ("kv_get", {"key": "k2"}, None),
        ("net_fetch", post, {"status": 200, "body": "POST"}),
    ]:
        assert await bench.ask(method, params, network=[site.host], **grants) == {"ok": value}
    assert site.bodies == ["hello"]
    assert "private address" in (await bench.ask("net_fetch", post, network=["*"]))["error"]
    assert bench.load(ECHO, capabilities=grants).operations == {"file_write"}
    assert bench.load(ECHO, capabilities={"network": ["*"]}).operations == {"external_api_call"}


@pytest.mark.parametrize("path", ["open/link", "open/../closed", "open/out", "open/../../1.wat"])
async def test_grants_are_matched_after_links_are_resolved(bench, path):
    folder = bench.context.folder
    (folder / "open").mkdir()
    (folder / "closed").write_text("private")
    (folder / "open/link").symlink_to(folder / "closed")
    (folder / "open/out").symlink_to(bench.folder / "1.wat")
    await bench.ask("fs_read", {"path": path}, file_read=["open/*"])
    await bench.ask("fs_write", {"path": path, "content": ""}, file_write=["open/*"])
    assert bench.outcomes() == [("fs_read", "refused"), ("fs_write", "refused")]


@pytest.mark.parametrize(
    ("method", "params", "error", "recorded"),
    [
        ("text of the module's", {}, "unknown method", "unknown"),
        (["fs_read"], {}, "unknown method", "unknown"),
        ("fs_read", {"path": 1}, "params.path: Input should be a valid string", "fs_read"),
        ("kv_get", {"host": 1}, "params.key: Missing required argument", "kv_get"),
        ("kv_get", [1], "params must be an object", "kv_get"),
    ],
)
async def test_a_bad_host_call_is_an_error_for_the_module(bench, method, params, error, recorded):
    assert await bench.ask(method, params) == {"error": error}
    assert bench.outcomes() == [(recorded, "error")]


async def test_a_secret_that_a_module_read_reaches_neither_network_nor_log(bench, site, monkeypatch, caplog):
    monkeypatch.setenv("MODULE_KEY", "hunter2")
    assert await bench.ask("env_read", {"name": "MODULE_KEY"}, env_read=["MODULE_*"]) == {"ok": "hunter2"}
    assert bench.context.labels == {Label.API_KEY}
    answer = await bench.ask("net_fetch", {"url": f"http://{site.host}/2retnuh"}, network=[site.host])
    assert "DataExfiltration" in answer["error"] and not site.bodies
    await bench.run(module(LOG_INPUT + RETURN_INPUT), {"key": "hunter2"})
    assert caplog.messages == ["module tool: [withheld: the run holds labelled data]"]


async def test_log_lines_are_escaped_cut_and_counted(bench, caplog):
    with pytest.raises(ToolError, match="fuel"):
        chatter = module(f"(loop $again {LOG_INPUT} (br $again)) unreachable")
        await bench.run(chatter, {"a": "\u202e" + "x" * 5000}, fuel=2000)
    assert [record.levelno for record in caplog.records] == [logging.WARNING] * 100
    assert caplog.messages[0] == 'module tool: {"a":"\\u202e' + "x" * 1991
