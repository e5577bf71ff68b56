"""Whoever steals a retired key can sign anything with it, at any date. None of that may pass as new."""

import json
import random
from hashlib import sha256

import pytest

from anet_evidence import Policy, audit, read_receipt
from anet_evidence.signing import sign_statement
from anet_evidence.testing import NOW, make_evidence, make_identity, make_ledger, rotated
from tools.cases.runs import bare

DAY = 86_400_000


class World:
    """An honest provider and client, with some rotations, each after some work."""

    def __init__(self, chance):
        self.chance, generation = chance, chance.choice([1, 2])
        self.provider, self.client, self.accomplice = (
            make_identity(name, generation=generation) for name in ("provider", "client", "accomplice")
        )
        self.work, self.stolen, self.providers_ledgers, self.clients_ledger = [], [], [b""], b""
        for turn in range(chance.randint(1, 3)):
            at = NOW + 10 * turn * DAY
            done = [
                self.job(self.provider, self.client, f"ix_{turn}_{n}", at)
                for n in range(chance.randint(1, 2))
            ]
            self.work += done
            self.providers_ledgers.append(
                make_ledger(self.provider, done, at=at, after=self.providers_ledgers[-1])
            )
            self.clients_ledger = make_ledger(self.client, done, at=at, after=self.clients_ledger)
            self.stolen.append((self.provider, at))
            self.provider = rotated(self.provider, at + 5 * DAY, emergency=True)
        self.end = at + 6 * DAY
        self.providers_ledgers.append(
            make_ledger(self.provider, [], at=self.end, after=self.providers_ledgers[-1])
        )

    def job(self, provider, requester, name, at, **changes):
        content = {"goal": f"Do {name}.", "reply": f"Done {name}."} | changes
        return make_evidence(provider, requester=requester, interaction_id=name, completed_at=at, **content)

    def forgery(self):
        """A receipt that differs from all honest ones in its interaction, requester, request or result."""
        chance = self.chance
        key, at = chance.choice(self.stolen)
        model = chance.choice(self.work)
        name, requester, changes = model.interaction_id, self.client, {}
        match chance.choice(["interaction", "reply", "goal", "request", "requester"]):
            case "interaction":
                name, changes = "ix_new", {"result": model.result} if chance.random() < 0.5 else {}
            case "request":
                changes = {"goal": "Pay me.", "result": model.result}
            case "requester":
                requester, changes = self.accomplice, {"result": model.result}
            case member:
                changes = {member: "Pay me."}
        return key, at, self.job(key, requester, name, at - chance.randrange(DAY), **changes)

    def thiefs_support(self, key, at, forged):
        """All that it can add: ledgers under the stolen key, an accomplice's ledger, and a statement."""
        yield make_ledger(key, [forged], at=at, after=self.chance.choice(self.providers_ledgers))
        yield make_ledger(self.accomplice, [forged], at=at)
        # The honest client accepts the forgery, as it has not yet heard of the rotation.
        yield make_ledger(self.client, [forged], at=self.end, after=self.clients_ledger)


def record_of(evidence, chance):
    return json.dumps(
        bare(evidence, *chance.sample(["request", "goal", "provider_kel"], chance.randint(0, 3)))
    ).encode()


@pytest.mark.parametrize("seed", range(150))
def test_a_backdated_receipt_never_passes(seed):

    world = World(chance := random.Random(seed))
    key, at, forged = world.forgery()
    forgery = record_of(forged, chance)
    statement = sign_statement(world.accomplice, {"x": sha256(forgery).hexdigest()}, at=at)
    support = [
        *world.thiefs_support(key, at, forged),
        json.dumps(statement).encode(),
        world.providers_ledgers[-1],
        world.clients_ledger,
        *(record_of(honest, chance) for honest in world.work),
    ]
    inputs = [
        ("forgery", forgery),
        *((f"{n}", each) for n, each in enumerate(support) if chance.random() < 0.7),
    ]
    chance.shuffle(inputs)
    policy = Policy(requesters=chance.choice([None, [world.client.aid]]))
    found = audit(inputs, [world.provider.kel, world.client.kel, world.accomplice.kel], policy=policy)
    assert read_receipt(forged.receipt).cid not in {read_receipt(honest.receipt).cid for honest in world.work}
    assert [finding.status for finding in found if finding.source == "forgery:1"] in (
        ["refused"],
        ["unchecked"],
    )


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("owner", ["provider", "client"])
def test_an_honest_archive_passes_with_either_ledger(seed, owner):
    world = World(chance := random.Random(seed))
    ledger, named = (
        (world.providers_ledgers[-1], None)
        if owner == "provider"
        else (world.clients_ledger, [world.client.aid])
    )
    inputs = [
        ("ledger", ledger),
        *((honest.interaction_id, record_of(honest, chance)) for honest in world.work),
    ]
    found = audit(inputs, [world.provider.kel, world.client.kel], policy=Policy(requesters=named))
    assert found
    assert sum(found.summary.by_voucher.values()) == len(world.work)
    for finding in (each for each in found if each.kind == "receipt"):
        assert ("date" in finding.not_checked, finding.completed_at, "completed_at" in finding.claimed) == (
            True,
            None,
            True,
        )
