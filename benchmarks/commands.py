"""`anet status` against importing Typer, and every command on a small node and on one ten times as large.

    python benchmarks/commands.py [INTERACTIONS]

Times are whole processes with piped output: the best of several runs, as other load only adds to them.
"""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.network import Network
from tests.support import program

STATUS_TARGET = 2
RUNS = 5
# These print or check every interaction, so they may grow with the node. The rest may not.
WHOLE_NODE = ("inbox", "results", "export", "audit", "audit --export")
GROWTH_TARGETS = {False: 1.5, True: 10}


def milliseconds(command, env):
    start = time.perf_counter()
    subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return (time.perf_counter() - start) * 1000


class Nodes:
    def __init__(self, network):
        self.network = network
        self.alice, self.bob = network.node("alice"), network.node("bob", caps=["text.translate"])
        self.finished = 0

    def grow_to(self, interactions):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: self.done(), range(interactions - self.finished)))

    def open(self):
        ix = self.alice.call("delegate", provider=self.bob.aid, goal=f"Translate {time.time_ns()}")[
            "interaction_id"
        ]
        self.bob.call("wait", interaction_id=ix)
        return ix

    def ending(self):
        ix = self.open()
        self.bob.call("message", interaction_id=ix, body="Voilà. " * 100)
        self.bob.call("end", interaction_id=ix)
        self.alice.call("thread", interaction_id=ix)
        return ix

    def done(self):
        ix = self.ending()
        self.alice.call("end", interaction_id=ix)
        self.alice.call("wait", interaction_id=ix, until="end")
        self.finished += 1
        return ix

    def commands(self):
        """Each gives fresh arguments for one run."""
        done, folder = self.done(), self.network.folder
        fixed = [
            "status",
            "version",
            "help",
            "logs",
            "id ls",
            "threads",
            "results",
            "export",
            "evidence",
            "audit",
        ]
        return {name: name.split for name in fixed} | {
            "hub-register": lambda: ["hub-register", self.network.hub.url],
            "profile set": lambda: ["profile", "set", "--summary", "Asks for translations"],
            "accept": lambda: ["accept", "on"],
            "find": lambda: ["find", "translate"],
            "delegate": lambda: ["delegate", self.bob.aid, "Translate this"],
            "inbox": lambda: ["inbox", "--id", "bob"],
            "inbox --pending": lambda: ["inbox", "--pending", "--id", "bob"],
            "thread": lambda: ["thread", done],
            "message": lambda: ["message", self.open(), "And this"],
            "wait": lambda: ["wait", done],
            "pull": lambda: ["pull", done, "--out", str(folder)],
            "end": lambda: ["end", self.open()],
            "accept-end": lambda: ["accept-end", self.ending()],
            "decline": lambda: ["decline", self.open(), "No time", "--id", "bob"],
            "review": lambda: ["review", self.done(), "5"],
            "verify": lambda: ["verify", done],
            "audit --export": lambda: ["audit", "--export", str(folder / str(time.time_ns()))],
        }

    def time(self, *arguments):
        return milliseconds([program("anet"), *arguments], self.alice.env)

    def time_all(self):
        times = {name: min(self.time(*line()) for _ in range(RUNS)) for name, line in self.commands().items()}
        self.alice.stop()
        try:
            restarts = [(self.time("up"), self.time("stop")) for _ in range(RUNS)]
        finally:
            self.alice.run("stop")
        self.alice.start()
        return times | dict(zip(("up", "stop"), map(min, zip(*restarts, strict=True)), strict=True))


def main(interactions=200):
    with TemporaryDirectory() as folder, Network(Path(folder)) as network:
        network.env.pop("PYTHONDONTWRITEBYTECODE", None)
        nodes = Nodes(network)
        floor_command = [sys.executable, "-c", "import typer"]
        rounds = [(nodes.time("status"), milliseconds(floor_command, network.env)) for _ in range(30)]
        status, floor = map(min, zip(*rounds, strict=True))
        print(f"anet status {status:.0f} ms, import typer {floor:.0f} ms: ", end="")
        print(f"{status / floor:.2f}x (target <= {STATUS_TARGET}x)\n")
        nodes.grow_to(interactions)
        small = nodes.time_all()
        nodes.grow_to(10 * interactions)
        large = nodes.time_all()
    print(f"{'ms with interactions:':22}{interactions:>7,}{10 * interactions:>8,}   ratio  target")
    for name, time_small in small.items():
        ratio, target = large[name] / time_small, GROWTH_TARGETS[name in WHOLE_NODE]
        print(f"{name:22}{time_small:7.0f}{large[name]:8.0f}{ratio:7.2f}x  <= {target}x")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
