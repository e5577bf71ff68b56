"""A client's quarter on real nodes, with one provider that rotates its key and one that leaves."""

import json
import shutil

import pytest

from tests.support import run
from tests.support.network import Network


def finish(client, provider, folder, number):
    (file := folder / f"work-{number}.txt").write_text(f"work {number}")
    ix = client.call("delegate", provider=provider.aid, goal=f"Do job {number}.")["interaction_id"]
    provider.call("wait", interaction_id=ix)
    provider.call("message", interaction_id=ix, body="Done.", attachments=[{"path": str(file)}])
    client.call("wait", interaction_id=ix)
    client.call("end", interaction_id=ix)
    provider.call("wait", interaction_id=ix)
    provider.call("end", interaction_id=ix)
    client.call("wait", interaction_id=ix, until="end")
    return ix


class Quarter:
    def __init__(self, network, folder):
        self.folder = folder
        self.client, self.acme, self.bolt = map(network.node, ("client", "acme", "bolt"))
        self.by_acme = [finish(self.client, self.acme, folder, number) for number in range(4)]
        self.by_bolt = [finish(self.client, self.bolt, folder, number) for number in range(4, 8)]
        self.client.call("review", interaction_id=self.by_acme[0], rating=5)
        self.acme.call("rotate")
        self.by_acme.append(finish(self.client, self.acme, folder, 8))
        self.bolt.call("hub_leave")
        self.client.call("rotate")
        for node, name in (self.client, "q1"), (self.acme, "acmes"):
            assert node.run("handover", folder / name).returncode == 0
        parties = {"providers/acme": self.acme, "providers/bolt": self.bolt, "requesters/client": self.client}
        for party, node in parties.items():
            assert (
                run("anet-audit", "trust", "add", "trust", party, node.aid, "q1", cwd=folder).returncode == 0
            )

    def failures(self, *arguments):
        report = json.loads(run("anet-verify", *arguments, "--json", cwd=self.folder).stdout)
        return sorted((item["reason"], item["source"]) for item in report["items"] if item["reason"])


@pytest.fixture(scope="module")
def quarter(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("network")) as network:
        return Quarter(network, tmp_path_factory.mktemp("quarter"))


def test_a_handover_passes_after_every_rotation_when_its_owner_is_named(quarter):
    assert quarter.failures("q1", "--requester", quarter.client.aid, "--complete") == []
    assert quarter.failures("acmes", "--provider", quarter.acme.aid, "--complete") == []
    assert {reason for reason, _ in quarter.failures("q1")} == {"RETIRED_KEY", "NOT_DELIVERED"}


def test_one_command_names_nine_faults_and_nothing_else(quarter):
    (a0, a1, a2, a3, a4), (b0, b1, b2, b3) = quarter.by_acme, quarter.by_bolt
    q2 = shutil.copytree(quarter.folder / "q1", quarter.folder / "q2")
    rows = [(ix, "acme") for ix in (a0, a1, a2, a3)] + [(ix, "bolt") for ix in (b0, b1, b2)]
    rows += [(a4, "bolt"), ("ix_" + "f" * 32, "acme"), (a1, "acme"), (b3, "bolt")]  # rows 9 to 12
    (quarter.folder / "invoices.csv").write_text(
        "\n".join(map(",".join, [("Interaction", "Provider"), *rows]))
    )

    records = json.loads((q2 / "records.json").read_bytes())["results"]
    (q2 / "records.json").write_text(json.dumps([each for each in records if each["interaction_id"] != b3]))
    delivered = q2 / "delivered"
    shutil.rmtree(delivered / b3)
    (delivered / a0 / "work-0.txt").write_text("altered")
    (delivered / a2 / "work-2.txt").unlink()
    (delivered / a3 / "extra.txt").write_text("extra")
    (delivered / b0 / "work-4.txt").write_text("work 5")
    (delivered / b1 / "work-5.txt").write_text("work 4")

    arguments = "q2", "--trust", "trust", "--expect", "invoices.csv", "--files", "q2/delivered", "--complete"
    found = [
        (reason, source.rpartition("/")[2].partition("#")[0])
        for reason, source in quarter.failures(*arguments)
    ]
    faults = {
        "wrong provider": [("POLICY_MISMATCH", "invoices.csv:9")],
        "invented": [("NO_RECEIPT", "invoices.csv:10")],
        "billed twice": [("CLAIMED_TWICE", "invoices.csv:3"), ("CLAIMED_TWICE", "invoices.csv:11")],
        "dropped from the export": [("NO_RECEIPT", "invoices.csv:12"), ("NO_RECEIPT", "ledger")],
        "altered": [("NOT_DELIVERED", "work-0.txt"), ("MISSING_FILE", "work-0.txt")],
        "missing": [("MISSING_FILE", "work-2.txt")],
        "extra": [("NOT_DELIVERED", "extra.txt")],
        "swapped": [("NOT_DELIVERED", "work-4.txt"), ("MISSING_FILE", "work-4.txt")],
        "swapped back": [("NOT_DELIVERED", "work-5.txt"), ("MISSING_FILE", "work-5.txt")],
    }
    assert sorted(found) == sorted(finding for findings in faults.values() for finding in findings)
