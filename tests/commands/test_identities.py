"""Daemons in the background, and choosing between identities."""

import json
import os
import re
import socket
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.commands import answer


def test_the_life_of_the_default_identity(anet, network):
    assert "anet up" in anet().stdout
    assert not network.home.exists()
    news, _, status = anet("up").stdout.partition("\n\n")
    pid = int(
        re.fullmatch(
            r"anet daemon started \(pid (\d+), data dir .+\) — stop it anytime with `anet stop`", news
        )[1]
    )
    assert os.getsid(pid) == pid
    assert json.loads(status)["data_dir"] == str(network.home)
    assert stat.S_IMODE(network.home.stat().st_mode) == 0o700
    assert (
        anet("daemon", "--detach").stdout
        == f"anet daemon already running (data dir {network.home})\n{status}"
    )
    assert "anet hub-register" in anet().stdout
    assert (
        anet("stop").stdout
        == f"anet daemon stopping (data dir {network.home} preserved). Restart with `anet up`.\n"
    )
    assert [line.split()[-1] for line in anet("logs", "1").stdout.splitlines()] == ["stopping"]
    stopped = anet("status")
    assert (stopped.returncode, stopped.stdout) == (1, "")
    assert json.loads(status)["console_url"].split("/")[2] in stopped.stderr


def test_named_identities(anet, network):
    for name in ("ann", "ben"):
        network.directory(name)
    assert anet("id", "new", "ann").stdout.splitlines()[0].endswith("`anet stop ann`")
    ben = json.loads(anet("up", "ben", "--json").stdout)
    assert "exists already" in anet("id", "new", "ann").stderr
    assert "--id: ann, ben" in anet("status").stderr

    assert anet("id", "use", "ben").returncode == 0
    folder = {"ANET_DATA_DIR": str(network.home / "ids/ann")}
    for arguments, env, name in [
        ([], {}, "ben"),
        ([], folder, "ann"),
        ([], folder | {"ANET_ID": "ben"}, "ben"),
        (["--id", "ann"], {"ANET_ID": "ben"}, "ann"),
    ]:
        assert answer(anet("status", *arguments, env=env))["data_dir"].endswith(name)

    assert anet("stop", "ann").returncode == 0
    heading, first, second = (line.split() for line in anet("id", "ls").stdout.splitlines())
    assert heading == ["NAME", "STATE", "CONTROL", "AID", "DATA", "DIR"]
    assert first[:2] == ["ann", "stopped"]
    assert second[:3] + second[4:] == ["★", "ben", "running", ben["aid"][:20], ben["data_dir"]]
    assert anet("up", "--all").stdout.count("anet daemon ") == 2

    assert ben["data_dir"] in anet("id", "rm", "ben", "--purge=no").stdout
    assert answer(anet("status"))["aid"] == ben["aid"]
    assert anet("id", "rm", "ben", "--purge").returncode == 0
    assert not os.path.exists(ben["data_dir"])
    (left,) = answer(anet("id", "ls", "--json"))["identities"]
    assert (left["name"], left["state"]) == ("ann", "running")


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["id", "new", "default"], 1),
        (["id", "new", "../out"], 1),
        (["id", "rm", "default", "--purge"], 1),
        (["id", "rm", "nobody", "--purge"], 1),
        (["id", "use", "nobody"], 1),
        (["up", "--id", ""], 1),
        (["up", "ann", "--id", "ben"], 2),
        (["up", "ann", "--all"], 2),
        (["up", "--port", "1"], 2),
    ],
)
def test_a_refused_command_creates_nothing(anet, network, arguments, status):
    result = anet(*arguments)
    assert (result.returncode, result.stdout, result.stderr[:7]) == (status, "", "error: ")
    assert not network.home.exists()


def test_two_starts_at_once_make_one_daemon(anet, network):
    network.directory("ann")
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: anet("up", "ann"), range(2)))
    assert sorted((result.returncode, result.stdout.split()[2]) for result in results) == [
        (0, "already"),
        (0, "started"),
    ]


def test_up_says_why_the_daemon_cannot_start(anet, network):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        directory = network.directory("ann", {"control_addr": address})
        result = anet("up", "ann")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("error: the daemon did not start: ")
    assert address in result.stderr

    directory.config_file.write_text("{broken")
    assert "config.json: it is not valid JSON" in anet("up", "ann").stderr
    assert directory.config_file.read_text() == "{broken"


def test_a_home_that_is_no_folder(anet, tmp_path):
    (tmp_path / "file").touch()
    result = anet("up", env={"ANET_HOME": str(tmp_path / "file")})
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"error: cannot use {tmp_path / 'file'} as a folder")


def test_the_daemon_takes_nothing_from_the_current_folder(anet, network, tmp_path):
    (tmp_path / "typer.py").write_text("raise SystemExit('a pulled attachment ran')")
    directory = network.directory("ann")
    started = anet("up", "--json", env={"ANET_DATA_DIR": str(directory.path.relative_to(tmp_path))})
    assert json.loads(started.stdout)["data_dir"] == str(directory.path)


@pytest.mark.parametrize("variable", ["ANET_HOME", "ANET_DATA_DIR"])
def test_a_folder_in_the_home_of_an_unknown_user_is_named(anet, variable):
    failed = anet("status", env={variable: "~.anet-typo"})
    assert (failed.returncode, failed.stdout) == (1, "")
    assert failed.stderr.startswith("error: cannot tell whose home folder ~.anet-typo is in")


def test_the_identities_that_exist_are_named_when_the_selected_one_does_not(anet, network):
    network.node("alice", register=False).stop()
    assert "There is no identity called default. Pick one with --id: alice" in anet().stdout
    slip = anet("--id", "alcie", "status")
    assert (slip.returncode, slip.stdout) == (1, "")
    assert slip.stderr.endswith("pick one with --id: alice\n") and "anet up" not in slip.stderr
