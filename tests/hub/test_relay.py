import asyncio
import random
import sqlite3
from contextlib import closing, contextmanager

import pytest

from anet_cli.hub.client import HubClient, HubRefused, HubUnavailable
from anet_cli.hub.server import lifecycle, routes
from anet_cli.hub.server.store import mailboxes
from anet_cli.hub.server.store.folder import DATABASE_NAME, open_store
from anet_evidence.testing import NOW, rotated
from tests.support.hub import ALICE, BOB, CAROL, b64, letter

FLOODER, HONEST = "192.0.2.1", "192.0.2.2"  # only ever written in a header


@pytest.fixture
async def hub(hub):
    await hub.register(ALICE)
    await hub.register(BOB)
    return hub


@pytest.fixture
async def long_poll(hub, monkeypatch):
    """Bob's poll, once the hub holds it."""
    holding, wait = asyncio.Event(), routes.LongPolls.wait
    monkeypatch.setattr(routes.LongPolls, "wait", lambda *arguments: holding.set() or wait(*arguments))
    async with HubClient(hub.url, clock=lambda: NOW) as client:
        poll = asyncio.create_task(client.poll(BOB, wait=50))
        await holding.wait()
        yield asyncio.wait_for(poll, 30)


async def ids(hub, identity=BOB, **options):
    return [mail.id for mail in await hub.client.poll(identity, **options)]


async def test_mail_returns_until_its_own_recipient_acknowledges_it(hub):
    await hub.client.send_all([letter(), letter(ALICE), letter()])
    assert await hub.client.ack(ALICE, [1, 3]) == 0
    assert await ids(hub) == await ids(hub) == [1, 3]
    assert await hub.client.ack(BOB, [1, 1, 2, 99]) == 1
    assert await ids(hub, ack=[3]) == []
    await hub.restart()
    await hub.client.send(letter())
    assert (await ids(hub, ack=[3]), await ids(hub, ALICE)) == ([4], [2])


async def test_a_poll_is_bounded_by_count_and_size_but_never_empty(hub, monkeypatch):
    await hub.client.send_all([letter()] * 1001)
    assert [len(await ids(hub, limit=limit)) for limit in (0, -1, 7, 5000)] == [100, 100, 7, 1000]
    for most, expected in [(11, [1, 2]), (1, [1])]:
        monkeypatch.setattr(mailboxes, "MAX_POLL_BYTES", most)
        assert await ids(hub) == expected


async def test_payloads_of_every_size_arrive_whole_and_leave_nothing_behind(hub):
    sizes = [1, 4096, 4097, 3 << 16, (3 << 16) + 1, 3 << 17, (3 << 17) + 2, 3_000_001]
    sent = [
        letter(payload=random.Random(size).randbytes(size), interaction_id='"payload":"') for size in sizes
    ]
    assert await hub.client.send_all(sent) == [None] * len(sizes)
    received = await hub.client.poll(BOB)
    assert [(mail.interaction_id, mail.payload) for mail in received] == [
        (m.interaction_id, m.payload) for m in sent
    ]
    await hub.client.ack(BOB, [mail.id for mail in received])
    with closing(sqlite3.connect(hub.folder / DATABASE_NAME)) as db:
        assert [db.execute(f"SELECT * FROM {table}").fetchall() for table in ("mail_parts", "shares")] == [
            [],
            [],
        ]


async def test_a_message_acknowledged_during_its_download_is_never_delivered_cut_short(hub, monkeypatch):
    await hub.client.send(letter(payload=bytes(2 << 20)))
    as_json = mailboxes.Mailboxes.as_json

    def interrupted(self, waiting):
        for count, piece in enumerate(as_json(self, waiting)):
            yield piece
            if count == 3:
                self.acknowledge(BOB.aid, [1])

    monkeypatch.setattr(mailboxes.Mailboxes, "as_json", interrupted)
    with pytest.raises(HubUnavailable):
        await hub.client.poll(BOB)


@pytest.mark.parametrize(
    ("members", "status"),
    [
        ({"kind": "other"}, 400),
        ({"payload": ""}, 400),
        ({"payload": "not base64"}, 400),
        ({"from_aid": ""}, 400),
        ({"from_aid": None}, 400),
        ({"from_aid": "\ud800"}, 400),
        ({"interaction_id": "i" * 1025}, 400),
        ({"to_aid": CAROL.aid}, 404),
        ({"interaction_id": None, "unknown": [1]}, 200),
    ],
)
async def test_what_a_send_needs(hub, members, status):
    assert (await hub.send(**members))[0] == status
    assert len(await ids(hub)) == (status == 200)


async def test_a_payload_past_the_limit_is_refused_for_good(hub, monkeypatch):
    monkeypatch.setattr(mailboxes, "MAX_PAYLOAD_BYTES", 5)
    fits, too_large = await hub.client.send_all([letter(payload=bytes(5)), letter(payload=bytes(6))])
    assert (fits, type(too_large), too_large.status) == (None, HubRefused, 413)


async def test_a_long_poll_ends_with_its_own_mail(hub, long_poll):
    await hub.send(ALICE)
    await hub.send(BOB)
    assert [mail.id for mail in await long_poll] == [2]
    assert await ids(hub, ack=[2], wait=0.01) == []


async def test_a_long_poll_ends_with_its_key(hub, long_poll):
    await hub.register(rotated(BOB, NOW - 1))
    await hub.send()
    assert await long_poll == []


async def test_a_long_poll_ends_with_the_hub(hub, long_poll):
    await hub.stop()
    assert await long_poll == []


async def test_a_flood_holds_up_only_its_source_until_the_reserve_is_gone(hub):
    await hub.restart(mailbox_bytes=10_000)
    big, small = b64(bytes(5000)), b64(bytes(100))
    assert [(await hub.send(source=FLOODER, payload=big))[0] for _ in range(3)] == [200, 200, 429]
    assert (await hub.send(source=f"{HONEST}, {FLOODER}"))[0] == 429
    assert (await hub.send(ALICE, source=FLOODER))[0] == 200
    statuses = [(await hub.send(source=f"198.51.100.{n}", payload=small))[0] for n in range(101)]
    assert statuses == [200] * 100 + [429]
    await hub.client.ack(BOB, range(200))
    assert (await hub.send(source=FLOODER, payload=b64(bytes(30_000))))[
        0
    ] == 200  # an empty mailbox takes anything


async def test_a_full_mailbox_delays_in_order_and_only_its_own_mail(hub):
    await hub.restart(mailbox_bytes=10_000)
    await hub.client.send(letter())
    outcomes = await hub.client.send_all(
        [letter(payload=bytes(10_000)), letter(CAROL), letter(), letter(ALICE)]
    )
    assert [type(outcome) for outcome in outcomes] == [HubUnavailable, HubRefused, HubUnavailable, type(None)]
    assert await ids(hub) == [1]


async def test_the_rate_is_per_address_counts_bytes_and_resets(hub):
    await hub.restart(requests_per_minute=2)
    network = [f"2001:db8::{n}" for n in range(3)]
    assert [(await hub.send(source=source))[0] for source in network] == [200, 200, 429]
    assert [(await hub.send(source=HONEST, payload=b64(bytes(100_000))))[0] for _ in range(2)] == [200, 429]
    assert [(await hub.send())[0] for _ in range(3)] == [200] * 3
    hub.now += 60_000
    assert (await hub.send(source=network[0]))[0] == 200


async def test_a_full_disk_is_a_reason_to_retry_and_loses_nothing(hub, monkeypatch, caplog):
    @contextmanager
    def nearly_full(folder, **options):
        with open_store(folder, **options) as db:
            db.execute("PRAGMA max_page_count = 1")  # stays at the present size
            yield db

    monkeypatch.setattr(lifecycle, "open_store", nearly_full)
    await hub.restart()
    await hub.client.send(letter())
    with pytest.raises(HubUnavailable, match="503"):
        await hub.client.send(letter(payload=bytes(100_000)))
    assert await ids(hub) == [1]
    assert "free some disk space" in caplog.text


@pytest.mark.parametrize("body", [b"", b"[]", b"null", b"{", b"\xff", b'{"x":' + b"[" * 100_000])
async def test_a_body_that_is_no_json_object_gets_400_everywhere(hub, body):
    relay = [f"/relay/{name}" for name in ("send", "send-batch", "poll", "ack")]
    for path in ["/register", "/profile", "/reviews", f"/agents/{BOB.aid}/deregister", *relay]:
        async with hub.http.post(path, data=body) as response:
            assert (response.status, "invalid request body" in (await response.json())["error"]) == (
                400,
                True,
            )


async def test_a_body_of_unstated_length_is_bounded_too(hub):
    async def endless():
        for _ in range(20):
            yield bytes(1 << 16)

    async with hub.http.post("/profile", data=endless()) as response:
        assert response.status == 413


async def test_http_conventions(hub):
    for version, status in {"2": 400, "1": 200, "0": 200, "x": 200}.items():
        async with hub.http.get("/healthz", headers={"X-ANet-Wire": version}) as response:
            assert (response.status, response.headers["X-ANet-Wire"]) == (status, "1")
    async with hub.http.options("/relay/send") as response:
        allowed = [
            response.headers[f"Access-Control-Allow-{name}"] for name in ("Origin", "Methods", "Headers")
        ]
        assert (response.status, allowed) == (204, ["*", "GET, POST, OPTIONS", "Content-Type"])
    for path, status in {"/nowhere": 404, f"/agents/{BOB.aid}/kel/more": 404, "/relay/send": 405}.items():
        async with hub.http.get(path) as response:
            assert (response.status, response.content_type) == (status, "text/plain")
    async with hub.http.post("/relay/poll", json=hub.signed(BOB, "poll"), expect100=True) as response:
        assert await response.json() == {"messages": []}
