"""Selecting an identity, starting its daemon, and the guards of the control API."""

import asyncio
import json
import shutil
import socket
import subprocess
import sys

import pytest
from aiohttp import ClientSession

from anet_cli.node import home
from anet_cli.node.client import Client
from anet_cli.node.daemon import running
from anet_cli.node.errors import NodeError, NotRunning, Refused
from tests.support.embedded import failure_to_start
from tests.support.network import until


async def test_the_first_selector_wins(network, monkeypatch):
    assert home.select() == home.DataDir(network.home, "default") and not network.home.exists()
    with pytest.raises(NodeError, match="no identity"):
        home.use("saved")
    async with network.embedded("saved", register=False):
        home.use("saved")
        with pytest.raises(NodeError, match="still running"):
            home.remove(home.select())
    assert home.identities() == [home.select()] == [home.DataDir(network.home / "ids" / "saved", "saved")]
    monkeypatch.setenv("ANET_DATA_DIR", str(network.folder))
    assert home.select().path == network.folder
    monkeypatch.setenv("ANET_ID", "variable")
    assert (home.select().name, home.select("flag").name) == ("variable", "flag")
    for name in "", "ids", "..", "a/b", "-a", "a\n", "a" * 65:
        with pytest.raises(NodeError, match="not an identity name"):
            home.select(name)
    with pytest.raises(NodeError, match="only a named"):
        home.remove(home.named("default"))
    home.remove(home.named("saved"))
    assert (home.identities(), home.current()) == ([], "default")


async def test_a_new_directory_is_private_and_keeps_its_port_and_token(network):
    first, second = home.named("default"), home.named("second")
    async with running(first) as node:
        assert "already running" in await failure_to_start(first)
        assert first.listening() == node.address and len(node.token) == 48
        for path in (
            first.identity_file,
            first.config_file,
            first.token_file,
            first.ledger_file,
            first.path / "node.db",
        ):
            assert path.stat().st_mode & 0o777 == 0o600
    assert first.path.stat().st_mode & 0o777 == 0o700 and not first.is_running()
    async with running(second) as other:
        assert first.control_addr() == node.address != other.address
    first.config_file.write_text('{"control_addr": "localhost:0"}')
    async with running(first) as again:
        assert (again.aid, again.token) == (node.aid, node.token)


async def test_only_the_selected_identitys_daemon_is_contacted(network):
    async with network.embedded("alice", register=False) as alice:
        copy = home.named("copy")
        shutil.copytree(alice.directory.path, copy.path)
        copy.config_file.write_text(json.dumps({"control_addr": alice.address}))
        with pytest.raises(NotRunning, match=f"{alice.address}.*anet up copy.*alice"):
            Client(copy).call("stop")
        assert "remove control_addr" in await failure_to_start(copy)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"name": "a",}', "not valid JSON"),
        ("", "not valid JSON"),
        ("[]", "not a JSON object"),
        ('{"accept_delegations": "no"}', "accept_delegations"),
        ('{"control_addr": "0.0.0.0:0"}', "loopback"),
        ('{"control_addr": "127.0.0.1"}', "loopback"),
        ('{"control_addr": "127.0.0.1:0", "hub_url": "hub"}', "hub_url"),
    ],
)
async def test_a_bad_config_is_named_and_kept(network, content, cause):
    directory = network.directory("node")
    directory.config_file.write_text(content)
    failure = await failure_to_start(directory)
    assert cause in failure and "config.json" in failure
    assert directory.config_file.read_text() == content


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_config_saved_on_windows_is_read(network, encoding):
    directory = network.directory("node")
    directory.config_file.write_text('{"control_addr": "127.0.0.1:0",\r\n"name": "译者"}\r\n', encoding)
    async with running(directory) as node:
        assert (await node.status())["name"] == "译者"


async def test_a_damaged_store_or_unusable_folder_is_named(network):
    directory = network.directory("node")
    (directory.path / "node.db").write_bytes(b"not a database" * 100)
    assert "restore it from a backup" in await failure_to_start(directory)
    assert "writable folder" in await failure_to_start(home.DataDir(directory.config_file / "below"))


async def test_the_control_api_checks_host_token_and_body(network):
    async with (
        network.embedded("node", register=False) as node,
        ClientSession(f"http://{node.address}") as session,
    ):
        token = {"Authorization": f"Bearer {node.token}"}
        for headers, body, status in [
            (token, "", 200),
            (token | {"Host": node.address.replace("127.0.0.1", "localhost")}, "{}", 200),
            (token | {"Host": node.address.replace("127.0.0.1", "rebound.example")}, "{}", 403),
            ({}, "{}", 401),
            ({"Authorization": "Bearer é"}, "{}", 401),
            (token, "[]", 400),
            (token, "[" * 100_000, 400),
            (token, '{"self": 1}', 400),
        ]:
            async with session.post("/status", headers=headers, data=body) as answer:
                assert (answer.status, "error" in await answer.json()) == (status, status != 200)


async def test_stop_answers_those_who_wait_and_frees_the_directory(network):
    alice = network.node("alice")
    async with network.embedded("bob") as bob:
        ix = alice.call("delegate", provider=bob.aid, goal="never answered")["interaction_id"]
    host, port = alice.directory.listening().split(":")
    with socket.create_connection((host, int(port))) as waiting:
        body = json.dumps({"interaction_id": ix})
        token = alice.directory.token_file.read_text().strip()
        headers = f"Host: {host}:{port}\r\nAuthorization: Bearer {token}\r\nContent-Length: {len(body)}"
        waiting.sendall(f"POST /wait HTTP/1.0\r\n{headers}\r\n\r\n{body}".encode())
        with pytest.raises(Refused) as refused:
            alice.call("thread", interaction_id="unknown")
        assert refused.value.status == 404
        assert alice.call("stop") == {"status": "stopping"}
        assert b"the daemon stopped during `wait`" in await asyncio.to_thread(waiting.makefile("rb").read)
    assert alice.process.wait(60) == 0
    await until(lambda: not alice.directory.is_running())
    assert "Traceback" not in alice.directory.log_file.read_text()


def test_the_client_imports_nothing_heavy():
    code = "import sys, anet_cli.node.client; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "anet_cli.node.client" in loaded
    assert not {"aiohttp", "asyncio", "pydantic", "cbor2", "nacl", "sqlite3"} & set(loaded)
