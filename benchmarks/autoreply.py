"""A full auto-reply round, and ten slow model calls at once, between real processes.

    python benchmarks/autoreply.py [ROUNDS]

A round is: delegate, the model's instant answer, end, the verified receipt. That takes four trips through
the hub; the floor is one trip, a delegation that reaches an idle node.
"""

import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.model_server import ModelServer
from tests.support.network import Network

ROUND_TARGET_MS = 50
SLOW_CALL_MS, SLOW_CALLS, SLOW_TARGET_MS = 500, 10, 1500


def delegate(alice, bob):
    return alice.call("delegate", provider=bob.aid, goal="Add 2 and 3.")["interaction_id"]


def wait(node, ix, event):
    until = "end" if event == "done" else "turn"
    answer = node.call("wait", interaction_id=ix, until=until, timeout=60)
    assert answer["event"] == event, answer
    return answer


def one_trip(alice, carol):
    wait(carol, delegate(alice, carol), "message")


def full_round(alice, bob):
    ix = delegate(alice, bob)
    wait(alice, ix, "message")
    alice.call("end", interaction_id=ix)
    wait(alice, ix, "done")


def slow_answer(body):
    time.sleep(SLOW_CALL_MS / 1000)
    return "5"


def many_at_once(alice, bob):
    for ix in [delegate(alice, bob) for _ in range(SLOW_CALLS)]:
        assert wait(alice, ix, "message")["thread"]["messages"][-1]["body"] == "5"


def median_ms(runs, work, *arguments):
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work(*arguments)
        times.append((time.perf_counter() - start) * 1000)
    return statistics.median(times)


def report(name, figure, floor, target):
    verdict = "met" if figure <= target else "MISSED"
    print(
        f"{name}: {figure:.1f} ms, floor {floor:.1f} ms, {figure / floor:.2f} x; target {target} ms {verdict}"
    )
    return figure <= target


def main(rounds=50):
    with TemporaryDirectory() as folder, Network(Path(folder)) as network, ModelServer("5") as model:
        alice, bob = network.node("alice"), network.node("bob")
        floor = median_ms(rounds, one_trip, alice, network.node("carol"))
        bob.call(
            "autoreply_set",
            settings={
                "api_base": model.url,
                "model": "stand-in",
                "stranger_calls": 10**6,
                "all_strangers_calls": 10**6,
            },
        )
        quick = report("full round", median_ms(rounds, full_round, alice, bob), floor, ROUND_TARGET_MS)
        model.default = slow_answer
        figure = median_ms(3, many_at_once, alice, bob)
        return report("ten half-second calls", figure, SLOW_CALL_MS, SLOW_TARGET_MS) and quick


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
