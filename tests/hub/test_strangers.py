"""What someone with free identities, or with a retired key, cannot make a hub keep."""

import asyncio
import json
import random
import re
import shutil
import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

from anet_cli.hub.client import HubRefused, HubUnavailable
from anet_cli.hub.server import gate
from anet_cli.hub.server.store.folder import DATABASE_NAME
from anet_cli.hub.wire import payloads
from anet_cli.hub.wire.card import sign_card
from anet_evidence.testing import NOW, flip_bit, make_evidence, make_identity, rotated
from tests.support.hub import (
    ALICE,
    BOB,
    CAROL,
    HOUR,
    HubProcess,
    b64,
    letter,
    result_of,
    upload_review,
)

FLOODER, HONEST = "203.0.113.9", "198.51.100.7"


@pytest.fixture
async def real(tmp_path):
    yield (hub := HubProcess(tmp_path / "hub"))
    await hub.stop()


def rows(hub):
    with closing(sqlite3.connect(hub.folder / DATABASE_NAME)) as db:
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        counts = {name: db.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for (name,) in tables}
    return {
        name: count for name, count in counts.items() if name not in ("used_challenges", "sqlite_sequence")
    }


async def enrol(hub, identity, source, **members):
    body = hub.signed(identity, "register") | {"kel": b64(identity.kel)} | members
    return await hub.post("/register", body, source)


async def test_junk_results_are_delivered_but_leave_nothing_and_count_for_nothing(real):
    await real.start()
    for identity in ALICE, BOB, CAROL:
        await real.register(identity)
    before, good = rows(real), make_evidence(BOB, requester=ALICE)
    junk = [
        letter(ALICE, kind="result"),
        letter(ALICE, payloads.encode(payloads.ResultResp("failed", b"no")), "result"),
        letter(ALICE, payloads.encode(payloads.ResultResp("done", b"no receipt")), "result"),
        result_of(good._replace(receipt=flip_bit(good.receipt))),
        result_of(good._replace(result=b"other bytes")),
        replace(result_of(good), interaction_id="ix_other"),
        replace(result_of(good), to_aid=CAROL.aid),
        result_of(make_evidence(make_identity("never registered"), requester=ALICE)),
        result_of(make_evidence(ALICE, requester=ALICE)),
    ]
    assert await real.client.send_all(junk) == [None] * len(junk)
    assert [await real.client.ack(each, range(99)) for each in (ALICE, CAROL)] == [len(junk) - 1, 1]
    assert (rows(real), (await real.get("/stats"))[1]["tasks_completed"]) == (before, 0)

    await real.client.send(result_of(good))
    await real.client.send_all([result_of(good)] * 2)
    assert (await real.get("/stats"))[1]["tasks_completed"] == 1


async def test_a_result_sent_before_a_rotation_vouches_for_no_other_receipt(hub):
    for identity in ALICE, BOB:
        await hub.register(identity)
    await hub.client.send(letter(ALICE, kind="result", interaction_id="planted"))
    await hub.client.send(result_of(make_evidence(BOB, requester=ALICE, interaction_id="real")))
    hub.now += 2 * HOUR
    await hub.register(rotated(BOB, NOW + HOUR))
    for interaction_id in "planted", "real":
        forged = make_evidence(BOB, requester=ALICE, interaction_id=interaction_id, reply="forged later")
        with pytest.raises(HubRefused, match="RETIRED_KEY"):
            await upload_review(hub.client, forged)


async def test_a_card_under_a_retired_key_counts_for_nothing(real):
    def card(identity, seq):
        return json.loads(sign_card(identity, name="", caps=[], seq=seq, issued_at=NOW // 1000))

    await real.start()
    current, path = rotated(BOB, NOW + HOUR), f"/agents/{BOB.aid}/card"
    highest = 2**53 - 1
    assert (await real.register(BOB, card=card(BOB, highest)))[0] == 200
    assert (await real.register(current))[0] == 200
    assert (await real.get(path))[0] == 404
    status, refusal = await real.register(current, card=card(BOB, 5))
    assert (status, "retired" in refusal["error"]) == (400, True)
    assert (await real.register(current, card=card(current, 5)))[0] == 200
    assert await real.get(path) == (200, card(current, 5))


async def test_free_identities_fill_neither_the_disk_nor_the_reserve_for_others(real):
    await real.start("--storage-mib", "8")
    await real.register(BOB)
    mailboxes = [make_identity(f"free {number}") for number in range(30)]
    for each in mailboxes:
        await enrol(real, each, FLOODER)
    flood = [(await real.send(each, FLOODER, payload=b64(bytes(400_000))))[0] for each in mailboxes]
    assert flood == [200] * 9 + [429] * 21
    assert (await enrol(real, ALICE, HONEST))[0] == (await real.send(BOB, HONEST))[0] == 200

    for number in range(250):  # now from many addresses
        for size in 60_000, 1:
            status, _ = await real.send(mailboxes[0], f"192.0.2.{number}", payload=b64(bytes(size)))
    assert (status, (await enrol(real, CAROL, HONEST))[0]) == (503, 503)
    with closing(sqlite3.connect(real.folder / DATABASE_NAME)) as db:
        assert db.execute("PRAGMA page_count").fetchone()[0] * 4096 < 8.1 * 2**20
    assert "set up a new hub" in real.process.stderr.readline()
    assert "see --storage-list" in real.process.stderr.readline()

    # A full hub still hands out mail and takes a rotation.
    await real.client.register(bob := rotated(BOB, NOW), name="", caps=None, card_seq=1)
    assert len(await real.client.poll(bob)) == 1

    listing = real.operate("--storage-list").stdout
    assert re.search(
        rf"FROM ADDRESS\n +3.4 +9  {FLOODER}\n.*TO AGENT\n.+?  {mailboxes[0].aid}\n", listing, re.S
    )
    assert real.operate("--drop-mail", "").returncode == 1
    assert real.operate("--drop-mail", FLOODER).stdout.startswith("deleted 9 waiting messages")
    assert real.operate("--drop-mail", mailboxes[0].aid).returncode == 0
    await real.client.send(letter(payload=bytes(1 << 20)))
    assert len(await real.client.poll(bob)) == 2


async def test_a_quarter_of_a_small_disk_stays_free(hub, monkeypatch):
    def disk_of_4_mib(path):
        with closing(sqlite3.connect(hub.folder / DATABASE_NAME)) as db:
            used = db.execute("PRAGMA page_count").fetchone()[0] * 4096
        return real_usage(path)._replace(free=(4 << 20) - used)

    real_usage = shutil.disk_usage
    monkeypatch.setattr(shutil, "disk_usage", disk_of_4_mib)
    await hub.restart()
    await hub.register(BOB)
    statuses = [(await hub.send(source=f"192.0.2.{n}", payload=b64(bytes(20_000))))[0] for n in range(200)]
    assert statuses[-1] == 503
    assert 0.95 < disk_of_4_mib(hub.folder).free / 2**20 < 1.1


async def test_one_address_publishes_only_so_much_a_day(hub):
    await hub.restart(daily_bytes=100_000)
    text = random.Random(0).randbytes(10_000).hex()
    assert [(await enrol(hub, each, FLOODER, readme=text))[0] for each in (ALICE, BOB)] == [200, 429]
    assert (await hub.get(f"/agents/{BOB.aid}/kel"))[0] == 404
    assert (await enrol(hub, BOB, HONEST))[0] == 200
    assert (await enrol(hub, ALICE, FLOODER))[0] == 200  # it adds nothing
    profile = hub.signed(BOB, "profile") | {"readme": text}
    assert (await hub.post("/profile", profile, FLOODER))[0] == 429
    made = make_evidence(BOB, requester=ALICE)
    contents = {
        "receipt": made.receipt,
        "review": made.review,
        "request_doc": made.request,
        "deliverable": made.result,
    }
    review = {name: b64(data) for name, data in contents.items()}
    assert (await hub.post("/reviews", review, FLOODER))[0] == 429
    assert (await hub.entry(BOB))["review_count"] == 0
    hub.now += 24 * HOUR
    assert (await hub.post("/reviews", review, FLOODER))[0] == 200


async def test_bodies_that_never_end_cannot_fill_the_temporary_folder(hub, monkeypatch):
    async def unfinished():
        yield bytes(2 << 20)
        await asyncio.Future()

    monkeypatch.setattr(gate, "MAX_ARRIVING_BYTES", 3 << 20)
    await hub.register(BOB)
    uploads = [asyncio.ensure_future(hub.http.post("/relay/send", data=unfinished())) for _ in range(2)]
    [refused], [hanging] = await asyncio.wait(uploads, return_when=asyncio.FIRST_COMPLETED)
    assert refused.result().status == 429
    refused.result().close()
    with pytest.raises(HubUnavailable, match="429"):
        await hub.client.send(letter(payload=bytes(2 << 20)))
    await hub.client.send(letter())
    hanging.cancel()
    while await hub.client.send_all([letter(payload=bytes(2 << 20))]) != [None]:
        await asyncio.sleep(0.01)  # until the hub has seen the line close
