"""A real hub and real nodes on loopback, in a temporary ANET_HOME. Benchmarks use it too."""

import asyncio
import json
import os
import subprocess
import time
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path

import pytest

from anet_cli.node.client import Client
from anet_cli.node.errors import Refused
from anet_cli.node.home import DataDir
from tests.support import program, run

PATIENCE = 60


def eventually(condition, timeout=PATIENCE):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


async def until(condition, timeout=PATIENCE):
    """`eventually` for a test whose nodes share its event loop."""
    async with asyncio.timeout(timeout):
        while not (value := condition()):
            await asyncio.sleep(0.005)
    return value


class Process:
    process = None

    def kill(self):
        self._end(subprocess.Popen.kill)

    def stop(self):
        self._end(subprocess.Popen.terminate)

    def _end(self, how):
        if self.process:
            how(self.process)
            self.process.communicate(timeout=PATIENCE)
        self.process = None


class Hub(Process):
    """Comes back on the same port after `kill` or `stop`."""

    def __init__(self, data, env):
        self.data, self.env, self.url = data, env, "http://127.0.0.1:0"

    def start(self):
        return eventually(self._try_to_start)

    def _try_to_start(self):
        command = [program("anet-hub"), "--addr", self.url.removeprefix("http://"), "--data", str(self.data)]
        with open(f"{self.data}.log", "ab") as log:
            self.process = subprocess.Popen(
                command, env=self.env, stdout=subprocess.PIPE, stderr=log, text=True
            )
        if greeting := self.process.stdout.readline():
            self.url = greeting.split()[-1]
            return self
        # While the hub was away, some connection may have been given its port.
        assert not self.url.endswith(":0"), Path(f"{self.data}.log").read_text()
        return self.kill()


class Daemon(Process):
    def __init__(self, directory, env):
        self.directory, self.env = directory, {**env, "ANET_ID": directory.name}
        self.call = Client(directory).call

    @cached_property
    def aid(self):
        return self.directory.aid()

    def start(self):
        output = self.directory.path.with_name(f"{self.directory.name}.stderr")
        with output.open("wb") as log:
            self.process = subprocess.Popen([program("anet"), "daemon"], env=self.env, stdout=log, stderr=log)
        eventually(lambda: self.directory.listening() or self.process.poll() is not None)
        assert self.directory.listening(), output.read_text()
        return self

    def run(self, *arguments, **options):
        return run("anet", *arguments, **{"env": self.env, **options})

    def refusal_to_start(self):
        started = self.run("daemon")
        assert started.returncode == 1
        return started.stderr

    def thread(self, ix):
        """As it is stored now, or None if the task has not arrived."""
        try:
            return self.call("thread", interaction_id=ix, refresh=False)["thread"]
        except Refused as refusal:
            assert refusal.status == 404
            return None

    def texts(self, ix):
        messages = (self.thread(ix) or {}).get("messages", ())
        return [message["body"] for message in messages if message["kind"] == "text"]

    def await_log(self, text):
        eventually(lambda: text in self.directory.log_file.read_text())


class Embedded:
    """A node in the test's own loop, with its commands and the parts of its state under their own names."""

    def __init__(self, node):
        self.node = node
        self.require, self.reply, self.refresh = (
            node.tasks.require,
            node.conversations.reply,
            node.link.refresh,
        )

    def __getattr__(self, name):
        if name in self.node.commands:
            return self.node.commands[name]
        return getattr(self.node if hasattr(self.node, name) else self.node.state, name)


class Network:
    def __init__(self, folder):
        self.folder, self.home = folder, folder / "home"
        unrelated = {
            name: value for name, value in os.environ.items() if name not in ("ANET_ID", "ANET_DATA_DIR")
        }
        self.env = {**unrelated, "ANET_HOME": str(self.home)}
        self._processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self._processes):
            process.kill()

    @cached_property
    def hub(self):
        """Started on first use."""
        self._processes.append(hub := Hub(self.folder / "hub", self.env))
        return hub.start()

    def directory(self, name, config=None):
        """An identity's folder, on any free port, with `config` added to its config.json."""
        directory = DataDir(self.home / "ids" / name, name)
        directory.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        saved = json.loads(directory.config_file.read_bytes()) if directory.config_file.exists() else {}
        directory.config_file.write_text(
            json.dumps({"control_addr": "127.0.0.1:0", **saved, **(config or {})})
        )
        return directory

    def stopped_node(self, name, *, config=None, env=None):
        self._processes.append(daemon := Daemon(self.directory(name, config), {**self.env, **(env or {})}))
        return daemon

    def node(self, name, *, caps=None, config=None, env=None, register=True):
        """An `anet daemon` process."""
        daemon = self.stopped_node(name, config=config, env=env).start()
        if register:
            daemon.call("hub_register", url=self.hub.url, name=name, caps=caps)
        return daemon

    @asynccontextmanager
    async def embedded(self, name, *, extensions=(), caps=None, config=None, register=True):
        """A node in the caller's event loop. The same name gives the same directory again."""
        from anet_cli.node.daemon import running

        async with running(self.directory(name, config), extensions) as started:
            node = Embedded(started)
            if register:
                await node.hub_register(self.hub.url, name=name, caps=caps)
            yield node


@pytest.fixture
def network(tmp_path, monkeypatch):
    (folder := tmp_path / "network").mkdir()
    with Network(folder) as started:
        monkeypatch.setenv("ANET_HOME", str(started.home))
        monkeypatch.delenv("ANET_ID", raising=False)
        monkeypatch.delenv("ANET_DATA_DIR", raising=False)
        yield started
