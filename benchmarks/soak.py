"""Kill the hub and both nodes with SIGKILL in the middle of their work, then count what went wrong.

Usage: python benchmarks/soak.py [INTERACTIONS [KILLS_OF_EACH [SEED]]]   (default: 500 25 1)
"""

import random
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from anet_cli.node.errors import NodeError, Refused
from anet_evidence import read_transcript, verify_ledger, verify_review
from anet_evidence.signing import Identity
from tests.support.network import PATIENCE, Network, eventually


class Soak:
    def __init__(self, network):
        self.network = network
        self.requester, self.provider = network.node("requester"), network.node("provider")
        self.commands = threading.Semaphore(0)  # counts those that have succeeded
        (attachment := network.folder / "attachment.bin").write_bytes(bytes(range(256)) * 40)
        self.attachments = [{"path": str(attachment)}]

    def call(self, node, command, ix, **arguments):
        """Repeat a command only while its daemon gives no answer. One that succeeded is never repeated."""
        deadline, unsure = time.monotonic() + PATIENCE, False
        while time.monotonic() < deadline:
            try:
                answer = node.call(command, interaction_id=ix, **arguments)
            except Refused as refusal:
                if refusal.status == 409 and (unsure or command == "end"):
                    return None  # the lost call had taken effect, or the peer's proposal came first
                if (command, refusal.status) != ("wait", 404):
                    raise
            except NodeError:
                unsure = True
            else:
                if answer.get("event") != "timeout":
                    self.commands.release()
                    return answer
            time.sleep(0.05)
        raise TimeoutError(f"{ix} is stuck at {command}")

    def converse(self, number):
        ix, requester, provider = f"ix_{number:032x}", self.requester, self.provider
        self.call(requester, "delegate", ix, provider=provider.aid, goal=f"task {number}")
        self.call(provider, "wait", ix, timeout=5)
        self.call(provider, "message", ix, body="which?", message_id="question")
        self.call(requester, "wait", ix, timeout=5)
        self.call(requester, "message", ix, body="this", attachments=self.attachments, message_id="answer")
        self.call(provider, "wait", ix, timeout=5)
        self.call(provider, "message", ix, body="done", message_id="result")
        first, second = (requester, provider) if number % 2 else (provider, requester)
        self.call(first, "end", ix)
        self.call(second, "end", ix)  # it accepts, or its proposal crosses the first
        self.call(requester, "wait", ix, until="end", timeout=5)
        self.call(requester, "review", ix, rating=5)

    def run(self, interactions, kills, chance):
        victims = [self.network.hub, self.requester, self.provider] * kills
        chance.shuffle(victims)
        with ThreadPoolExecutor(32) as pool:
            tasks = []
            for turn, victim in enumerate(victims):
                while self.commands.acquire(blocking=False):
                    pass
                share = range(turn, interactions, len(victims))
                tasks += [pool.submit(self.converse, number) for number in share]
                # Strike while this share is under way.
                for _ in range(chance.randint(1, 9 * len(share) or 1)):
                    self.commands.acquire(timeout=PATIENCE)
                victim.kill()
                victim.start()
            errors = [error for task in tasks if (error := task.exception())]
        for error in errors:
            print(f"error: {error!r}")
        return Counter(stuck=len(errors)) + self.audit(interactions)

    def audit(self, interactions):
        nodes = self.requester, self.provider
        eventually(lambda: not any("waiting_to_send" in node.call("status") for node in nodes))
        asked, served = (
            {each["interaction_id"]: each for each in node.call("export")["results"]} for node in nodes
        )
        faults = Counter()
        for ix, record in asked.items():
            verify_review(
                record["review"],
                record["receipt"],
                [record["provider_kel"], record["reviewer_kel"]],
                result=record["result"].encode(),
            )
            faults["unequal"] += record != served.get(ix) or "warnings" in record
            said = [record["goal"], "which?", "this", "done"]
            threads = (node.call("thread", interaction_id=ix, refresh=False)["thread"] for node in nodes)
            logs = [
                [each["body"] for each in thread["messages"] if each["kind"] == "text"] for thread in threads
            ]
            for log in *logs, [each.body for each in read_transcript(record["result"]).messages]:
                faults["lost"] += len(log) < len(said)
                faults["doubled"] += len(log) > len(said)
                faults["reordered"] += len(log) == len(said) and log != said
        counts = [
            len(asked),
            len(served),
            self.requester.call("agent", aid=self.provider.aid)["agent"]["review_count"],
        ]
        for node, kinds in zip(nodes, (2, 1), strict=True):
            history = Identity.from_bytes(node.directory.identity_file.read_bytes()).history
            with node.directory.ledger_file.open("rb") as ledger:
                events = verify_ledger(ledger, history).event_types
            counts += [*events.values(), *[0] * (kinds - len(events))]
        faults["lost"] += sum(max(interactions - count, 0) for count in counts)
        faults["doubled"] += sum(max(count - interactions, 0) for count in counts)
        return faults


def main(interactions=500, kills=25, seed=1):
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder, Network(Path(folder)) as network:
        faults = Soak(network).run(interactions, kills, random.Random(seed))
    print(f"{interactions} interactions, {kills} kills of each process, {time.monotonic() - started:.0f} s")
    print(
        ", ".join(f"{faults[kind]} {kind}" for kind in ("stuck", "lost", "doubled", "reordered", "unequal"))
    )
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
