"""The program as a whole: help, completion, start-up cost, a base install and bad days."""

import os
import re
import signal
import subprocess
import sys

import pytest

from anet_cli import __version__
from anet_cli.commands.app import SECTIONS, root_context
from tests.support import ROOT, program, run
from tests.support.commands import answer, seen
from tests.support.network import eventually

# As the installed script, in a Python where the packages in argv[1] are missing.
WITHOUT = """
import sys
sys.modules.update(dict.fromkeys(sys.argv.pop(1).split()))
from anet_cli.main import main
sys.exit(main())
"""


def without(packages, *arguments, **options):
    command = [sys.executable, "-c", WITHOUT, packages, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", **options)


def leaves(command, path=()):
    if not hasattr(command, "commands"):
        yield " ".join(path), command
        return
    for name in command.list_commands(None):
        yield from leaves(command.get_command(None, name), (*path, name))


def test_help_explains_every_command(anet):
    overview, everything = anet("help").stdout, anet("help", "--all").stdout
    assert overview == anet("--help").stdout
    assert "...\n" not in overview
    for path, _ in leaves(root_context().command):
        assert f"\n  {path.split()[0]} " in overview
        assert f"Usage: anet {path} " in everything
    assert anet("help", "id", "rm").stdout == anet("id", "rm", "-h").stdout
    assert "rotate" in anet("id", "-h").stdout
    assert not re.search(r"^Usage: .*[{}]|^  [A-Z]+ <", everything, re.MULTILINE)
    assert "--receipt" in anet("help", "verify").stdout


def test_the_manual_has_every_command_and_flag():
    rows = re.findall(
        r"^\| `(.+?)` \|", (ROOT / "docs/reference/anet.md").read_text(encoding="utf-8"), re.MULTILINE
    )
    for path, command in leaves(root_context().command):
        if path.split()[0] not in (*SECTIONS["Agents"], "demo", "help"):
            usage = " ".join(row for row in rows if f"{row} ".startswith(f"{path} "))
            flags = {flag for param in command.params for flag in param.opts if flag.startswith("--")}
            assert usage, path
            assert set(re.findall(r"--[a-z-]+", usage)) == flags - {"--id", "--json"}, path


def test_version(anet):
    assert (
        anet("version").stdout == f"anet {__version__} (commit unknown, built unknown)\nmodules: mcp, hands\n"
    )
    assert anet("-v").stdout == anet("version").stdout
    assert without("mcp anet_cli.hands", "--version").stdout.endswith("\nmodules: (none)\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["inbox", "--x"], "anet inbox: unknown flag --x (it accepts: --pending, --id, --json)"),
        (["id", "ls", "-v"], "anet id ls: unknown flag -v (it accepts: --id, --json)"),
        (["inbx"], "anet: unknown command 'inbx' (did you mean inbox?)"),
        (["thread"], "anet thread: Missing argument 'IX' (see `anet thread --help`)"),
        (["accept", "maybe"], "anet accept: 'maybe' is neither on nor off"),
        (["review", "ix", "6"], "anet review: Invalid value for '1-5'"),
    ],
)
def test_wrong_usage(pair, arguments, message):
    result = pair.alice.run(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith(f"error: {message}")


def test_completion_in_bash(pair):
    ix = pair.task()
    pair.alice.call("delegate", provider=pair.bob.aid, goal="x", interaction_id="ix_$(b)")
    pair.bob.call("inbox")
    script = """
        eval "$(_ANET_COMPLETE=source_bash anet)"
        for line in "$@"; do
            read -ra COMP_WORDS <<< "$line"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _anet_completion anet; echo "${COMPREPLY[*]}"
        done
    """
    lines = ["anet hub-", "anet id ro", "anet delegate --ca", "anet --id b", "anet --id bob thread ix_"]
    env = pair.network.env | {"PATH": f"{os.path.dirname(program('anet'))}:{os.environ['PATH']}"}
    *fixed, ids = subprocess.check_output(
        ["bash", "-c", script, "-", *lines], env=env, text=True
    ).splitlines()
    assert fixed == ["hub-register hub-leave", "rotate", "--capability", "bob"]
    assert ix in ids.split()
    assert "$" not in ids


def test_talking_to_the_daemon_needs_nothing_heavy(pair, tmp_path):
    ix = pair.finished()
    for arguments in (
        ["status"],
        ["review", ix, "5", "fine"],
        ["pull", ix, "--out", tmp_path],
        ["wait", ix, "--timeout=9"],
    ):
        # Typer needs Pydantic only for a command that takes values.
        heavy = "aiohttp asyncio rich cbor2 nacl" + (" pydantic" if arguments == ["status"] else "")
        result = without(heavy, *arguments, "--id", "alice", env=pair.network.env)
        assert (result.returncode, result.stderr) == (0, "")


def test_a_base_install_verifies_and_explains_the_rest(pair, tmp_path):
    (tmp_path / "export.json").write_text(pair.alice.run("export", pair.finished()).stdout)
    extra, env = "aiohttp pydantic rich typer", pair.alice.env
    assert without(extra, "verify", tmp_path / "export.json", env=env).returncode == 0
    result = without(extra, "status", env=env)
    assert (result.returncode, result.stdout) == (1, "")
    assert "pip install '.[node]'" in result.stderr
    assert "pip install 'WHEEL[node]'" in result.stderr


@pytest.mark.parametrize("missing", ["fcntl", "fcntl typer aiohttp"])
def test_off_posix_the_system_is_named_and_files_still_verify(pair, tmp_path, missing):
    (tmp_path / "export.json").write_text(pair.alice.run("export", pair.finished()).stdout)
    assert without(missing, "verify", tmp_path / "export.json").returncode == 0
    result = without(missing, "status", env=pair.alice.env)
    assert (result.returncode, "POSIX" in result.stderr, "extra" in result.stderr) == (1, True, False)


def test_gos_spellings_of_tasks_and_settings(pair, tmp_path):
    alice = pair.alice
    (file := tmp_path / "notes.txt").write_text("notes")
    ix = answer(alice.run("delegate", pair.bob.aid, "read", "this", "-a", file))["interaction_id"]
    answer(alice.run("msg", ix, "-a", file, "and this"))
    thread = answer(pair.bob.run("thread", ix))["thread"]
    sent = [(each["body"], each["attachments"][0]["name"]) for each in thread["messages"]]
    assert (thread["goal"], sent) == ("read this", [("read this", "notes.txt"), ("and this", "notes.txt")])

    assert answer(alice.run("profile"))["aid"] == alice.aid
    assert alice.run("auto-reply").stdout == alice.run("autoreply", "show").stdout == "auto-reply: off\n"
    assert "Usage: anet autoreply set" in alice.run("help", "auto-reply", "set").stdout


def test_gos_spellings_of_daemons_and_identities(anet, network):
    log = network.directory("carol").log_file
    assert "daemon started [carol]" in anet("daemon", "-d", "--id", "carol").stdout
    assert anet("id", "switch", "carol").stdout == "the default identity is now carol\n"
    for spelling in ["id"], ["ids"], ["identity", "list"]:
        assert re.search(r"★ +carol +running", anet(*spelling).stdout)
    assert "daemon stopping" in anet("down").stdout
    log.write_text("line\n" * 100)
    assert [anet("logs", *flags).stdout.count("line") for flags in ([], ["--all"])] == [80, 100]


def test_output_that_cannot_be_written(pair):
    reader, writer = os.pipe()
    os.close(reader)
    options = {"capture_output": False, "stderr": subprocess.PIPE}
    closed = pair.alice.run("status", stdout=writer, **options)
    os.close(writer)
    assert (closed.returncode, closed.stderr) == (1, "")
    with open("/dev/full", "wb") as full:
        result = pair.alice.run("status", stdout=full, **options)
    assert (result.returncode, result.stderr) == (1, "error: No space left on device\n")


def test_an_ascii_locale_is_no_error(pair, monkeypatch):
    ix = pair.task("翻译")
    monkeypatch.setitem(pair.alice.env, "PYTHONIOENCODING", "ascii")
    assert "翻译" in pair.alice.run("thread", ix).stdout
    assert r"\u7ffb\u8bd1" in seen(pair.alice, "thread", ix)


def test_demo(network, tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    result = run("anet", "demo", env=network.env | {"TMPDIR": str(scratch)})
    assert (result.returncode, result.stderr) == (0, "")
    assert re.search(
        r"✓ and it covers exactly.*one byte changed.*✗ but it does NOT cover", result.stdout, re.DOTALL
    )
    assert not network.home.exists()
    assert not list(scratch.iterdir())


def test_an_interrupted_demo_cleans_up(network, tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    env = network.env | {"TMPDIR": str(scratch)}
    with subprocess.Popen(
        [program("anet"), "demo"], env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as demo:
        eventually(lambda: list(scratch.glob("*/hub")) or demo.poll() is not None)
        demo.send_signal(signal.SIGTERM)
        assert demo.communicate()[1] == b""
    assert not list(scratch.iterdir())


def test_an_interrupted_delegate_says_that_the_task_may_still_go(network):
    alice, bob = network.node("alice"), network.node("bob")
    network.hub.process.send_signal(signal.SIGSTOP)
    command = [program("anet"), "delegate", bob.aid, "once"]
    with subprocess.Popen(command, env=alice.env, stderr=subprocess.PIPE, text=True) as delegate:
        eventually(lambda: alice.call("threads")["threads"])
        delegate.send_signal(signal.SIGINT)
        assert "check `anet threads` before you repeat it" in delegate.communicate()[1]
    assert delegate.returncode == 130
    network.hub.process.send_signal(signal.SIGCONT)
    assert [task["goal"] for task in eventually(lambda: bob.call("inbox")["inbox"])] == ["once"]
