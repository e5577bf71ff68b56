"""A stand-in for the coding agents: it records each call, then runs a test's own lines."""

import json
import sys

import psutil

SOURCE = """#!{python} -S
import json, os, sys
prompt = max(sys.argv[1:], key=len, default="")
call = dict(argv=sys.argv[1:], cwd=os.getcwd(), env=dict(os.environ), pid=os.getpid())
with open({calls!r}, "a") as calls:
    print(json.dumps(call), file=calls)
{body}
"""


class Agent:
    def __init__(self, folder, body="print('done')", name="stand-in"):
        self.path, self._calls = folder / name, folder / f"{name}.calls"
        self._calls.touch()
        self.path.write_text(SOURCE.format(python=sys.executable, calls=str(self._calls), body=body))
        self.path.chmod(0o700)

    @property
    def calls(self):
        return [json.loads(line) for line in self._calls.read_text().split("\n")[:-1]]


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
