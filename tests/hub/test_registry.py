import asyncio
import json

import pytest

from anet_cli.hub.server.store import registry
from anet_cli.hub.server.store.folder import open_store
from anet_cli.hub.server.store.invites import Invites
from anet_cli.hub.wire import MAX_KEL_BYTES
from anet_cli.hub.wire.card import sign_card
from anet_evidence import verify_kel
from anet_evidence.testing import NOW, make_identity, rotated
from tests.support.hub import ALICE, BOB, CAROL, HOUR, b64


def card(identity=ALICE, **members):
    defaults = {"name": "a <&> \u2028 名", "caps": ["x"], "seq": 5, "issued_at": NOW // 1000}
    return json.loads(sign_card(identity, **defaults | members))


@pytest.mark.parametrize(
    ("members", "status", "text"),
    [
        ({"kel": None}, 400, "required"),
        ({"kel": "!!"}, 400, "base64"),
        ({"kel": b64(b"junk")}, 400, "kel is invalid"),
        ({"kel": b64(BOB.kel)}, 400, "belongs to"),
        ({"caps": ["c"] * 257}, 400, "256 caps"),
        ({"caps": ["名" * 86]}, 400, "256 bytes"),
        ({"caps": "a,b"}, 400, "$.caps"),
        ({"readme": "x" * 2**20}, 413, "1 MiB"),
        ({"ts": 2**70}, 400, "$.ts"),
        ({"sig": None}, 401, "challenge is required"),
        ({"sig": b64(b"short")}, 401, "does not verify"),
        ({"sig": b64(bytes(64))}, 401, "does not verify"),
        ({"key_state_seq": -1}, 401, "does not verify"),
        ({"card": None}, 400, "card refused"),
        ({"card": card(BOB)}, 400, "subject and signer"),
        ({"card": card() | {"name": "changed"}}, 400, "does not verify"),
        ({"card": card() | {"extensions": {"unsigned": 1}}}, 400, "does not verify"),
        ({"card": card() | {"card_schema": {"major": 2}}}, 400, "major"),
        ({"card": card() | {"critical_extensions": ["x"]}}, 400, "critical"),
        ({"card": card() | {"issued_at": 2**62}}, 400, "card refused"),
        ({"card": card(name="n" * 129)}, 400, "128 bytes"),
        ({"card": card(issued_at=NOW // 1000 + 361)}, 400, "not valid yet"),
    ],
)
async def test_a_bad_registration_names_its_fault_and_stores_nothing(hub, members, status, text):
    answered, body = await hub.register(ALICE, **members)
    assert (answered, text in body["error"]) == (status, True), body
    assert (await hub.get(f"/agents/{ALICE.aid}/kel"))[0] == 404


async def test_an_identity_of_the_newer_wire_is_told_so(hub):
    assert "generation 2" in (await hub.register(make_identity(generation=2)))[1]["error"]


async def test_registering_again_keeps_the_date_and_the_profile_unless_one_is_given(hub):
    await hub.register(ALICE, name="one", caps=["a"], summary="s", pricing="p", guest_messages=500)
    first = await hub.entry(ALICE)
    assert first["guest_quota"] == 100
    hub.now += HOUR
    await hub.register(ALICE, name=None, guest_messages=None)
    assert await hub.entry(ALICE) == first | {"name": "", "caps": None, "guest_quota": 5}
    await hub.register(ALICE, readme="r")
    assert {"summary", "readme", "pricing"} & (await hub.entry(ALICE)).keys() == {"readme"}
    await hub.client.set_profile(ALICE, summary="", readme="", pricing="")
    assert not (await hub.entry(ALICE))["listed"]


async def test_a_card_is_served_byte_for_byte_and_its_sequence_must_rise(hub):
    await hub.register(ALICE, card=card(), name=None)
    async with hub.http.get(f"/agents/{ALICE.aid}/card") as response:
        assert await response.text() == json.dumps(card())
    assert "card refused: STALE_SEQ" in (await hub.register(ALICE, card=card()))[1]["error"]
    assert (await hub.register(ALICE, card=card(seq=6)))[0] == 200


@pytest.mark.parametrize(
    ("skew", "status"), [(-300_001, 401), (-300_000, 200), (300_000, 200), (300_001, 401)]
)
async def test_a_challenge_lasts_five_minutes_either_way(hub, skew, status):
    await hub.register(ALICE)
    answered, body = await hub.post("/relay/poll", hub.signed(ALICE, "poll", NOW + skew))
    assert (answered, "check both clocks" in body.get("error", "")) == (status, status == 401)


async def test_a_challenge_works_once_for_its_own_action_even_across_a_restart(hub):
    await hub.register(ALICE)
    challenge = hub.signed(ALICE, "profile")
    assert (await hub.post("/relay/poll", challenge))[0] == 401
    assert (await hub.post("/profile", challenge))[0] == 200
    await hub.restart()
    status, body = await hub.post(f"/agents/{ALICE.aid}/deregister", challenge)
    assert (status, "used before" in body["error"]) == (401, True)


@pytest.mark.parametrize("rotated_at", [NOW - 1, NOW + HOUR])
async def test_a_retired_key_can_neither_sign_nor_roll_the_history_back(hub, rotated_at):
    current, fork = rotated(ALICE, rotated_at), rotated(ALICE, NOW - 2)
    await hub.register(ALICE)
    await hub.client.register(current, name="a", caps=[], card_seq=1)
    assert (await hub.post("/relay/poll", hub.signed(ALICE, "poll")))[0] == 401
    assert await hub.client.poll(current) == []
    await hub.client.deregister(current)
    for stale in (ALICE, fork):
        assert "must equal or extend" in (await hub.register(stale))[1]["error"]
    assert await hub.client.kel(ALICE.aid) == current.kel


async def test_leaving_keeps_the_history_and_the_mail(hub):
    await hub.register(BOB, caps=["x"], card=card(BOB))
    for _ in range(3):
        await hub.send()
    await hub.client.ack(BOB, [1])
    left = await hub.client.deregister(BOB)
    assert (left["undelivered"], "2 message(s)" in left["warning"]) == (2, True)
    statuses = [(await hub.get(f"/agents/{BOB.aid}{page}"))[0] for page in ("", "/card", "/kel")]
    assert statuses == [404, 404, 200]
    assert (await hub.send())[0] == 404
    assert (await hub.post("/relay/poll", hub.signed(BOB, "poll")))[0] == 401
    assert (await hub.post(f"/agents/{BOB.aid}/deregister", hub.signed(BOB, "profile")))[0] == 404
    await hub.register(CAROL, summary="takes over the row")
    assert await hub.names(cap="x") == await hub.names(q=BOB.aid) == []
    await hub.register(BOB)
    assert [mail.id for mail in await hub.client.poll(BOB)] == [2, 3]


async def test_only_an_agent_itself_can_leave(hub):
    await hub.register(ALICE)
    await hub.register(BOB)
    assert (await hub.post(f"/agents/{BOB.aid}/deregister", hub.signed(ALICE, "profile")))[0] == 401


async def test_the_hub_keeps_its_identity(hub):
    _, identity = await hub.get("/hub/identity")
    await hub.restart()
    assert (await hub.get(f"/agents/{identity['aid']}/kel"))[1].items() >= (
        identity | {"role": "hub"}
    ).items()


@pytest.fixture
def invites(hub):
    with open_store(hub.folder) as db:
        yield Invites(db)


async def test_each_unusable_invite_has_its_own_text_and_members_need_none(hub, invites):
    await hub.register(BOB)
    invites.require(True)
    number, revoked = invites.create("", 0, 0)
    invites.revoke(number)
    expired, exhausted = invites.create("", 0, NOW)[1], invites.create("", 1, 0)[1]
    assert (await hub.register(CAROL, invite=f" {exhausted}\n"))[0] == 200
    tokens = {
        "requires": "",
        "unknown": "anetinv_x",
        "revoked": revoked,
        "expired": expired,
        "exhausted": exhausted,
    }
    for word, token in tokens.items():
        status, body = await hub.register(ALICE, invite=token)
        assert (status, word in body["error"], "--token" in body["hint"]) == (403, True, True)
    assert (await hub.register(BOB))[0] == 200
    assert [invite.uses for invite in invites.all()] == [0, 0, 1]
    assert not any(exhausted.encode() in file.read_bytes() for file in hub.folder.glob("*.db-wal"))


async def test_a_use_counts_once_per_agent_and_only_for_a_success(hub, invites):
    invites.require(True)
    _, token = invites.create("", 1, 0)
    assert (await hub.register(CAROL, invite=token, card={}))[0] == 400
    racing = await asyncio.gather(*(hub.register(each, invite=token) for each in (ALICE, BOB)))
    assert sorted(status for status, _ in racing) == [200, 403]
    winner = ALICE if racing[0][0] == 200 else BOB
    await hub.client.deregister(winner)
    assert (await hub.register(winner, invite=token))[0] == 200


async def test_a_history_past_the_limit_is_refused_before_it_is_replayed(hub):
    status, answer = await hub.register(BOB, kel=b64(bytes(MAX_KEL_BYTES + 1)))
    assert (status, answer["error"]) == (400, "kel is longer than 128 KiB")


async def test_work_that_keeps_the_hub_busy_counts_towards_the_rate(hub, monkeypatch):
    def slow_replay(kel):
        hub.now += 30
        return verify_kel(kel)

    await hub.restart(requests_per_minute=100)
    hub.now -= hub.now % 60_000
    monkeypatch.setattr(registry, "verify_kel", slow_replay)
    body = {"aid": BOB.aid, "kel": b64(BOB.kel)}
    answers = await asyncio.gather(*(hub.post("/register", body, "203.0.113.1") for _ in range(3)))
    assert sorted(status for status, _ in answers) == [401, 429, 429]
    assert (await hub.post("/register", body, "203.0.113.2"))[0] == 401
