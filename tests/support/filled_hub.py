"""A hub process whose database is filled beforehand, for benchmarks."""

import random
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import msgspec

from anet_cli.common.clock import now_ms
from anet_cli.common.database import transaction
from anet_cli.hub.client import Outgoing
from anet_cli.hub.server.store.folder import open_store
from anet_cli.hub.server.store.mailboxes import store_mail
from anet_cli.hub.server.store.registry import Registry
from anet_cli.hub.server.store.reviews import Reviews
from anet_cli.hub.wire import Registration, ReviewUpload, challenge_bytes
from anet_evidence.testing import make_evidence, make_identity

HUB = "from anet_cli.hub.main import main; main()"
ALICE, BOB = make_identity("alice"), make_identity("bob")
SMALL = Outgoing(BOB.aid, ALICE.aid, "message", "ix_" + "0" * 32, bytes(range(256)))


@contextmanager
def running(*command):
    with subprocess.Popen([sys.executable, "-c", *map(str, command)], stdout=subprocess.PIPE) as process:
        try:
            yield process.stdout.readline().split()[-1].decode(), process.pid
        finally:
            process.terminate()


@contextmanager
def hub(fill=lambda db: None):
    with tempfile.TemporaryDirectory() as folder:
        with open_store(Path(folder)) as db, transaction(db):
            enrol(db, ALICE)
            enrol(db, BOB)
            fill(db)
        with running(HUB, "--addr=127.0.0.1:0", "--data", folder, "--mailbox-messages=10000000") as started:
            yield started


def enrol(db, identity, **members):
    now = now_ms()
    signed = identity.sign(challenge_bytes("register", identity.aid, now))
    Registry(db).register(
        Registration(aid=identity.aid, kel=identity.kel, ts=now, sig=signed.sig, **members), now
    )


def review_upload(provider, number):
    made = make_evidence(provider, requester=ALICE, interaction_id=f"ix_{number}")
    return ReviewUpload(made.receipt, made.review, made.request, made.result)


def populate(db, agents):
    """A word is in about one profile in forty; of 1,000 capabilities each agent has three."""
    pick = random.Random(agents)
    words = ["".join(pick.choices("abcdefghijklmnopqrstuvwxyz", k=8)) for _ in range(2000)] + [
        "translate",
        "翻译",
    ]
    for number in range(agents):
        agent = make_identity(f"agent {number}")
        caps = [f"area{pick.randrange(100)}.skill{pick.randrange(10)}" for _ in range(3)]
        summary, readme = (" ".join(pick.choices(words, k=count)) for count in (10, 40))
        enrol(db, agent, name=f"agent {number}", caps=caps, summary=summary, readme=readme)
        for _ in range(5):
            store_mail(db, msgspec.structs.replace(SMALL, to_aid=agent.aid), "", now_ms())
        if number % 10 == 0:
            upload, reviews = review_upload(agent if number % 100 else BOB, number), Reviews(db)
            reviews.publish(reviews.verify(upload, now_ms()), upload.receipt, upload.review)
