"""Running `anet` as a script or a person does, against daemons."""

import json
import os
import pty
import re
import subprocess
import termios
from contextlib import suppress

from tests.support import program
from tests.support.network import eventually

STYLE = re.compile(r"\x1b\[[0-9;]*m")


def answer(process):
    assert (process.returncode, process.stderr) == (0, ""), process.stdout
    return json.loads(process.stdout)


def on_terminal(command, env, columns=100, cwd=None):
    """Run with a real terminal as stdout and stderr. Returns the exit status and what the screen got."""
    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (24, columns))
    env = {name: value for name, value in env.items() if name not in ("COLUMNS", "NO_COLOR")} | {
        "TERM": "xterm"
    }
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=device, stderr=device, env=env, cwd=cwd
    ) as child:
        os.close(device)
        shown = b""
        with suppress(OSError):  # how Linux reports that the other end has closed
            while chunk := os.read(screen, 65536):
                shown += chunk
    os.close(screen)
    return child.returncode, shown.decode().replace("\r\n", "\n")


def seen(node, *arguments, status=0, **options):
    """What a person sees, without the colours."""
    actual, shown = on_terminal([program("anet"), *map(str, arguments)], node.env, **options)
    assert actual == status, shown
    return STYLE.sub("", shown)


def finish(requester, provider, ix):
    """End a task in which no end is proposed yet, and return its record."""
    requester.call("end", interaction_id=ix)
    eventually(lambda: provider.thread(ix)["status"] == "ending")
    provider.call("accept_end", interaction_id=ix)
    return requester.call("wait", interaction_id=ix, until="end")["result"]


class Pair:
    def __init__(self, started):
        self.network = started
        self.alice, self.bob = started.node("alice"), started.node("bob", caps=["text.translate"])

    def task(self, goal="Translate this"):
        ix = self.alice.call("delegate", provider=self.bob.aid, goal=goal)["interaction_id"]
        self.bob.call("wait", interaction_id=ix)
        return ix

    def finished(self, goal="Translate this"):
        ix = self.task(goal)
        self.bob.call("message", interaction_id=ix, body="Traduis ceci")
        self.alice.call("wait", interaction_id=ix)
        self.alice.call("end", interaction_id=ix)
        self.bob.call("wait", interaction_id=ix)
        self.bob.call("end", interaction_id=ix)
        self.alice.call("wait", interaction_id=ix, until="end")
        return ix

    def said(self, ix):
        return [
            message["body"] for message in self.bob.call("thread", interaction_id=ix)["thread"]["messages"]
        ]
