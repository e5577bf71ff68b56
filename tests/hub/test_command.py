import asyncio
import re
import signal
import socket
import subprocess
import sys

import pytest

from anet_cli.common.database import DatabaseError
from anet_cli.hub.client import HubClient, HubRefused, HubUnavailable
from anet_cli.hub.main import main
from anet_cli.hub.server.store import schema
from anet_cli.hub.server.store.folder import DATABASE_NAME, open_store
from tests.support import run
from tests.support.hub import ALICE, BOB, hub_process, letter


async def test_every_answered_send_survives_kill_9_and_ctrl_c_is_clean(tmp_path):
    answered = []

    async def keep_sending(name):
        for number in range(1000):
            await client.send(letter(interaction_id=f"{name}{number}"))
            answered.append(f"{name}{number}")
            if len(answered) == 200:
                process.kill()

    with hub_process(tmp_path) as (process, url):
        async with HubClient(url) as client:
            await client.register(BOB, name="", caps=None, card_seq=1)
            ends = await asyncio.gather(*map(keep_sending, "abcdefgh"), return_exceptions=True)
    assert {type(end) for end in ends} == {HubUnavailable}
    with hub_process(tmp_path) as (process, url):
        async with HubClient(url) as client:
            stored = [mail.interaction_id for mail in await client.poll(BOB, limit=1000)]
        second = run("anet-hub", "--addr", "127.0.0.1:0", "--data", tmp_path)
        with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as stranger:
            stranger.sendall(b"not HTTP\r\n\r\n")
            assert b" 400 " in stranger.recv(100)
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=60), process.returncode) == (("", ""), 0)
    assert set(answered) <= set(stored)
    assert len(stored) == len(set(stored))
    assert (second.returncode, "another hub is running" in second.stderr) == (1, True)


async def test_invites_are_managed_while_the_hub_runs(hub, capsys):
    def operate(*arguments):
        assert main(["-data", str(hub.folder), *arguments]) == 0
        return capsys.readouterr().out

    assert "invites are required" in operate("-invite-required", "true")
    made = operate("-invite-new", "-label", "team\x1b", "-invite-uses", "2", "--invite-days=7")
    [token] = re.findall(r"^anetinv_[a-z2-7]{32}$", made, re.M)
    await hub.client.register(ALICE, name="", caps=None, card_seq=1, invite=token)
    assert re.search(r"^1 +usable +1/2 +\d{4}-\S+Z +team\\x1b$", operate("--invite-list"), re.M)
    operate("-invite-revoke", "1")
    with pytest.raises(HubRefused, match=r"403: this invite is revoked .*--token"):
        await hub.client.register(BOB, name="", caps=None, card_seq=1, invite=token)
    operate("-invite-required=off")
    await hub.client.register(BOB, name="", caps=None, card_seq=1)


def test_what_stops_a_start_is_named(tmp_path, capsys):
    def error(folder, *arguments):
        assert main(["--addr", "127.0.0.1:0", "--data", str(tmp_path / folder), *arguments]) == 1
        return capsys.readouterr().err

    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use): choose another --addr" in error("a", "--addr", f"127.0.0.1:{taken.getsockname()[1]}")
    assert "there is no hub in" in error("a", "--invite-list")
    assert not (tmp_path / "a").exists()
    (tmp_path / "file").touch()
    assert "choose another with --data" in error("file")
    with open_store(tmp_path / "a") as db:
        assert "there is no invite 9" in error("a", "--invite-revoke", "9")
        db.execute("UPDATE settings SET value = x'00'")
    assert "identity is damaged" in error("a")
    (tmp_path / "a" / DATABASE_NAME).write_text("damaged" * 100)
    assert "restore it from a backup" in error("a")


@pytest.mark.parametrize(
    "arguments",
    ["--addr 8088", "--addr :99999", "--rate 0", "--label x", "--invite-required maybe", "--nope"],
)
def test_a_bad_flag_exits_2(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments.split())
    assert arguments.split()[0] in capsys.readouterr().err.splitlines()[-1]


def test_a_base_install_says_how_to_get_the_extra(tmp_path):
    script = "import sys; sys.modules.update(dict.fromkeys(['aiohttp', 'msgspec']))\n"
    script += "from anet_cli.hub.main import main; sys.exit(main(['--addr', '127.0.0.1:0']))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(r"anet-hub: error: .*pip install '\.\[node\]'.*\n", done.stderr)


async def test_a_later_schema_keeps_the_mail_and_an_older_release_then_refuses_it(hub, monkeypatch):
    await hub.register(BOB)
    await hub.send()
    with monkeypatch.context() as later:
        later.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, "ALTER TABLE agents ADD colour TEXT"])
        await hub.restart()
        assert [mail.payload for mail in await hub.client.poll(BOB)] == [b"hello"]
    with pytest.raises(DatabaseError, match="upgrade anet-evidence"):
        await hub.restart()
