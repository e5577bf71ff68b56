"""A stand-in for the coding agents: it records each call, then runs a test's own lines."""

import json
import sys

import psutil

from anet_cli.backends.base import Conversation, Turn

SOURCE = """#!{python} -S
import json, os, sys
prompt = sys.stdin.buffer.read().decode()
call = dict(argv=sys.argv[1:], cwd=os.getcwd(), env=dict(os.environ), prompt=prompt)
with open({calls!r}, "a") as calls:
    print(json.dumps(call), file=calls)
{body}
"""


class Agent:
    def __init__(self, folder, body="print('done')", name="stand-in"):
        self.path, self.calls_file = folder / name, folder / f"{name}.calls"
        self.calls_file.touch()
        source = SOURCE.format(python=sys.executable, calls=str(self.calls_file), body=body)
        self.path.write_text(source)
        self.path.chmod(0o700)
        # The record of calls is all that it may change outside its sandbox.
        self.settings = {"command": str(self.path), "share_writable": [str(self.calls_file)]}

    @property
    def calls(self):
        return [json.loads(line) for line in self.calls_file.read_text().split("\n")[:-1]]

    def command_lines(self):
        """Of its live processes and their sandboxes, as any user of the machine sees them."""
        lines = (process.info["cmdline"] or () for process in psutil.process_iter(["cmdline"]))
        return [" ".join(words) for words in lines if str(self.path) in words]


def chat(*bodies, ix="ix_1", peer="peer", files=()):
    turns = tuple(Turn(index % 2 == 1, body, files) for index, body in enumerate(bodies or ["hello"]))
    return Conversation(ix, peer, True, "the goal", turns)
