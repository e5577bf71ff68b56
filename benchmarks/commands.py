"""`anet status` against importing Typer, and every command on a small node and on one ten times as large.

    python benchmarks/commands.py [INTERACTIONS]

Times are whole processes with piped output: the best of several runs, as other load only adds to them.
"""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support import program
from tests.support.network import Network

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

    def restart(self):
        """The times of `stop` and `up`."""
        return self.time("stop"), self.time("up")


@contextmanager
def nodes_with(interactions):
    with TemporaryDirectory() as folder, Network(Path(folder)) as network:
        network.env.pop("PYTHONDONTWRITEBYTECODE", None)
        nodes = Nodes(network)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: nodes.done(), range(interactions)))
        try:
            yield nodes
        finally:
            nodes.alice.run("stop")


def best(rounds):
    """The things compared take turns within a round, so that a busy moment slows them alike."""
    return [min(times) for times in zip(*rounds, strict=True)]


def report(name, small, large):
    print(f"{name:22}{small:7.0f}{large:8.0f}{large / small:7.2f}x  <= {GROWTH_TARGETS[name in WHOLE_NODE]}x")


def main(interactions=200):
    with nodes_with(interactions) as small, nodes_with(10 * interactions) as large:
        importing = [sys.executable, "-c", "import typer"]
        status, floor = best(
            (small.time("status"), milliseconds(importing, small.alice.env)) for _ in range(30)
        )
        print(f"anet status {status:.0f} ms, import typer {floor:.0f} ms: ", end="")
        print(f"{status / floor:.2f}x (target <= {STATUS_TARGET}x)")

        print(f"\n{'ms with interactions:':22}{interactions:>7,}{10 * interactions:>8,}   ratio  target")
        on_small, on_large = small.commands(), large.commands()
        for name in on_small:
            rounds = [(small.time(*on_small[name]()), large.time(*on_large[name]())) for _ in range(RUNS)]
            report(name, *best(rounds))
        restarts = best([*small.restart(), *large.restart()] for _ in range(RUNS))
        report("stop", *restarts[0::2])
        report("up", *restarts[1::2])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
