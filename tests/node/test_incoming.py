"""What a node makes of mail from Go peers, from our own, and from strangers."""

from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from anet_cli.common.clock import now_ms
from anet_cli.hub.wire import MAX_KEL_BYTES, payloads
from anet_cli.hub.wire.payloads import ChatMsg, InlineFile, PayloadError, ResultResp
from anet_cli.node.errors import NodeError
from anet_cli.node.relay import incoming
from anet_cli.node.relay.incoming import DECLINED, NeedsHistory
from anet_cli.node.state import admission, keys
from anet_cli.node.state.machine import End, Say
from anet_cli.node.state.store import Listing
from anet_evidence import Message, Policy, cbor, cid, verify_receipt
from anet_evidence.signing import Identity, write_transcript
from tests.support.offline import GoPeer, act, carry, collect, delegate, log_of, receive

GOAL = Message("requester", "translate this")
TRANSCRIPT = write_transcript([GOAL])


def sent(core):
    return [payloads.decode(mail.kind, mail.payload)[0] for mail in collect(core)]


@pytest.fixture
def go():
    return GoPeer()


@pytest.fixture
async def node(post):
    return post.core("node")


@pytest.fixture
async def asked(node, go):
    """The id of a task that the node gave to the Go peer."""
    ix = delegate(node, go.aid)
    collect(node)
    return ix


@pytest.fixture
async def pair(post):
    alice, bob = post.core("alice"), post.core("bob")
    ix = delegate(alice, bob.aid)
    carry(alice, bob)
    return alice, bob, ix


async def test_repeats_are_told_by_id_not_by_body(node, go):
    task, text, nameless = go.delegation("ix"), go.chat("ix", "ok"), go.chat("ix", "guest", message_id="")
    for mail in task, task, text, replace(text, id=0), go.chat("ix", "ok"), nameless, nameless:
        receive(node, mail)
    receive(node, go.chat("ix", "guest", message_id=""))
    assert [body for _, body in log_of(node, "ix")] == ["translate this", "ok", "ok", "guest", "guest"]


async def test_a_repeated_delegation_gets_the_same_result_again(node, go):
    receive(node, go.delegation("ix"))
    receive(node, go.chat("ix", kind="end_request"))
    act(node, "ix", End())
    _, result = sent(node)
    for _ in range(3):
        receive(node, go.delegation("ix"))
    assert sent(node) == [result]


async def test_a_signature_seen_under_another_id_is_flagged(node, go):
    states = [receive(node, go.delegation(ix, goal)) for ix, goal in (("1", "a"), ("2", "b"), ("3", "a"))]
    assert [state.repeated for state in states] == [False, False, True]


async def test_a_declined_task_fails_visibly(post):
    alice, bob = post.core("alice"), post.core("bob")
    bob.settings.change(accept_delegations=False)
    ix = delegate(alice, bob.aid)
    carry(alice, bob)
    carry(bob, alice)
    assert (alice.tasks.require(ix).status, alice.tasks.require(ix).reason) == ("failed", DECLINED)
    assert log_of(alice, ix)[-1] == ("them", DECLINED)


async def test_a_provider_takes_crossed_proposals_as_agreement(node, go):
    receive(node, go.delegation("ix"))
    act(node, "ix", End())
    assert receive(node, go.chat("ix", kind="end_request")).status == "done"
    proposal, acceptance, result = sent(node)
    assert (proposal.kind, acceptance.kind, result.status) == ("end_request", "end_accept", "done")


async def test_a_requester_never_accepts_a_crossed_proposal(node, go, asked):
    act(node, asked, End())
    receive(node, go.chat(asked, kind="end_request"))
    with pytest.raises(NodeError):
        act(node, asked, End(accept_only=True))
    act(node, asked, End())
    assert [each.kind for each in sent(node)] == ["end_request", "end_request"]


async def test_an_acceptance_of_nothing_finishes_nothing(node, go):
    receive(node, go.delegation("ix"))
    assert receive(node, go.chat("ix", kind="end_accept")).awaits_my_acceptance


async def test_strangers_cannot_join_or_take_over_an_interaction(node, go):
    receive(node, go.delegation("ix"))
    stranger = GoPeer()
    for mail in (
        stranger.chat("ix", "hello"),
        stranger.delegation("ix"),
        stranger.delegation("é" * 513),
        stranger.delegation("a\0b"),
        replace(go.chat("ix", "hello"), from_aid=""),
        go.delegation("ix", "another goal"),
        go.chat("unknown", "hello"),
        go.mail("ix", ResultResp("failed")),
    ):
        with pytest.raises(PayloadError):
            receive(node, mail)
    assert log_of(node, "ix") == [("them", "translate this")]


async def test_a_delegation_needs_its_signers_signature(node, go):
    fields = cbor.decode(go.delegation("ix").payload)
    for change in {1: cbor.decode(go.delegation("ix", "pay me").payload)[1]}, {3: Identity.incept().kel}:
        with pytest.raises(PayloadError):
            receive(node, replace(go.delegation("ix"), payload=cbor.encode(fields | change)))
    assert node.store.open_ids() == []


async def test_attachments_after_a_bad_one_are_discarded(node, go):
    good = InlineFile.of("a.txt", "text/plain", b"a")
    receive(node, go.delegation("ix", attachments=(good, good._replace(data=b"b"), good)))
    [kept] = node.store.messages("ix")[0].attachments
    assert node.files.read(kept) == b"a"


async def test_failure_needs_an_open_task_and_yields_to_a_receipt(node, go, asked):
    failure = go.mail(asked, ResultResp("failed", b"no time \xff"))
    assert receive(node, failure).reason == "no time \ufffd"
    assert receive(node, go.result(node, asked, TRANSCRIPT)).status == "done"
    assert receive(node, failure).status == "done"
    receive(node, go.result(node, asked, b"[]"))
    assert node.store.evidence(asked).result == TRANSCRIPT


@pytest.mark.parametrize(
    "wrong",
    [
        {"interaction_id": "another"},
        {"requester": cid(b"another")},
        {"request_cid": cid(b"another")},
        {"result_cid": cid(b"another")},
        {"kel": Identity.incept().kel},
        {"kel": b"junk"},
    ],
    ids=lambda wrong: next(iter(wrong)),
)
async def test_nothing_becomes_done_unverified(node, go, asked, wrong):
    state = receive(node, go.result(node, asked, TRANSCRIPT, **wrong))
    assert state.status == "queued" and "a result was refused" in state.warnings
    assert node.store.listing(Listing.FINISHED) == []
    assert receive(node, go.result(node, asked, TRANSCRIPT)).warnings == ""


async def test_a_providers_fast_clock_does_not_strand_the_task(node, go, asked):
    state = receive(node, go.result(node, asked, TRANSCRIPT, completed_at=now_ms() + 7_200_000))
    assert state.status == "done" and "dated in the future" in state.warnings
    held = node.store.evidence(asked)
    verify_receipt(held.receipt, held.provider_kel, policy=Policy(at=held.received_at))


@pytest.mark.parametrize("proposer", ["requester", "provider"])
async def test_ending_again_asks_a_go_provider_for_its_lost_result(node, go, proposer):
    ix = delegate(node, go.aid)
    [delegation] = sent(node)
    if proposer == "provider":
        receive(node, go.chat(ix, kind="end_request"))
    act(node, ix, End())
    if proposer == "requester":
        receive(node, go.chat(ix, kind="end_accept"))
    collect(node)
    act(node, ix, End())
    assert sent(node)[-1] == delegation
    assert [record.event_type for record in node.ledger.last_records(9)] == ["anet.delegation.sent"]


async def test_a_rotation_dated_ahead_still_retires_the_key(node, go, asked):
    receive(node, GoPeer(go.identity.rotate(now_ms() + 7_200_000)).delegation("new key"))
    chat = ChatMsg("text", "stolen key", (), "id")
    seal = payloads.Seal.sign(go.identity, chat, to=node.aid, interaction_id=asked)
    for mail in go.delegation("old key"), replace(go.chat(asked), payload=payloads.encode(chat, seal)):
        with pytest.raises(PayloadError, match="retired"):
            receive(node, mail)
    assert receive(node, go.result(node, asked, TRANSCRIPT)).is_open


async def test_no_history_past_the_limit_is_replayed_or_made(node, go, monkeypatch):
    fields = cbor.decode(go.delegation("ix").payload) | {3: bytes(MAX_KEL_BYTES + 1)}
    with pytest.raises(PayloadError, match="longer than 128 KiB"):
        receive(node, replace(go.delegation("ix"), payload=cbor.encode(fields)))
    before = node.directory.identity_file.read_bytes()
    monkeypatch.setattr(keys, "MAX_KEL_BYTES", len(node.keys.identity.kel))
    with pytest.raises(NodeError, match="no longer key history"):
        node.rotate_key()
    assert node.directory.identity_file.read_bytes() == before


async def test_someone_elses_receipt_is_refused(node, go, asked):
    assert receive(node, replace(GoPeer().result(node, asked, TRANSCRIPT), from_aid=go.aid)).is_open


async def test_a_result_without_a_history_needs_one_from_the_hub_or_from_before(node, go, asked):
    bare = go.result(node, asked, TRANSCRIPT, kel=b"")
    with pytest.raises(NeedsHistory):
        receive(node, bare)
    for useless in b"", b"junk", Identity.incept().kel:
        assert "no key history" in receive(node, bare, useless).warnings
    assert receive(node, bare, go.identity.kel).status == "done"
    later = delegate(node, go.aid)
    assert receive(node, go.result(node, later, TRANSCRIPT, kel=b""), b"").status == "done"


async def test_a_retired_key_and_a_forked_history_are_refused(node, go, asked):
    receive(node, GoPeer(go.identity.rotate(now_ms() - 1000)).delegation("new key"))
    for impostor in go, GoPeer(go.identity.rotate(now_ms() - 999)):
        with pytest.raises(PayloadError):
            receive(node, impostor.delegation("old key"))
        assert receive(node, impostor.result(node, asked, TRANSCRIPT, completed_at=1)).is_open


@pytest.mark.parametrize(
    ("signed", "warning"),
    [
        ("goal r1 p1 r2", ""),
        ("goal p1 r1 r2", ""),
        ("goal r1 p1 r2 r3", "gives as yours 1 message ('r3') that you never sent"),
        ("goal r1 r1 p1 r2", "gives as yours 1 message ('r1') that you never sent"),
        ("goal r1 p1 p2 r2", "gives as the provider's 1 message ('p2') that you never received"),
        ("goal p1", "leaves out 2 messages (first: 'r1') of yours"),
        ("goal r1 r2", "leaves out 1 message ('p1') of the provider's"),
        ("goal r2 p1 r1", "has the requester's messages in another order"),
    ],
)
async def test_the_transcript_is_compared_with_our_log(node, go, asked, signed, warning):
    act(node, asked, Say("r1"))
    receive(node, go.chat(asked, "p1"))
    act(node, asked, Say("r2"))
    said = [Message("provider" if body[0] == "p" else "requester", body) for body in signed.split()[1:]]
    state = receive(node, go.result(node, asked, write_transcript([GOAL, *said])))
    assert (state.status, state.warnings) == ("done", warning and f"the signed transcript {warning}")


async def test_a_result_that_is_no_transcript_is_reported(node, go, asked):
    assert "not a transcript" in receive(node, go.result(node, asked, b"\xff")).warnings


async def test_once_a_peer_has_signed_nothing_unsigned_passes_in_its_name(post, pair):
    alice, bob, ix = pair
    act(bob, ix, Say("hello"))
    carry(bob, alice)
    alice, bob = post.core("alice"), post.core("bob")
    as_alice, as_bob = GoPeer(alice.keys.identity), GoPeer(bob.keys.identity)
    for recipient, mail in (
        (bob, as_alice.chat(ix, "forged")),
        (bob, as_alice.chat(ix, kind="end_request")),
        (bob, as_alice.delegation("replayed")),
        (alice, as_bob.mail(ix, ResultResp("failed"))),
    ):
        with pytest.raises(PayloadError, match="unsigned"):
            receive(recipient, mail)


async def test_a_seal_counts_even_if_a_copy_without_it_came_first(post):
    alice, bob = post.core("alice"), post.core("bob")
    ix = delegate(alice, bob.aid)
    [sealed] = collect(alice)
    forger = GoPeer(alice.keys.identity)
    for mail in forger.delegation(ix), sealed:
        receive(bob, mail)
    with pytest.raises(PayloadError, match="unsigned"):
        receive(bob, forger.chat(ix, "forged"))
    assert bob.tasks.require(ix).has_unsigned


async def test_a_providers_flood_ends_and_its_receipt_still_comes_through(post, pair, monkeypatch):
    alice, bob, ix = pair
    monkeypatch.setattr(admission, "_OVERDRAFT_BYTES", 20_000)
    alice.settings.change(delegation_quota_mib=0)
    for _ in range(9):
        act(bob, ix, Say("flood"))
        with suppress(PayloadError):
            carry(bob, alice)
    assert log_of(alice, ix)[1:] == [("them", "text")] * 4  # only notes that they were refused
    bob.rotate_key()
    bob.rotate_key()
    act(alice, ix, End())
    carry(alice, bob)
    act(bob, ix, End())
    assert receive(alice, collect(bob)[-1]).status == "done"


async def test_a_seal_covers_content_recipient_and_interaction(post, pair):
    alice, bob, ix = pair
    other = delegate(alice, bob.aid)
    [task] = collect(alice)
    receive(bob, task)
    act(alice, ix, Say("yes"))
    [text] = collect(alice)
    stranger = Identity.incept()
    forged = ChatMsg("text", "no", (), "id")
    foreign_seal = payloads.Seal.sign(stranger, forged, to=bob.aid, interaction_id=ix)
    for recipient, mail in (
        (post.core("carol"), task),
        (bob, replace(text, interaction_id=other)),
        (bob, replace(text, payload=cbor.encode(cbor.decode(text.payload) | {2: "no"}))),
        (bob, replace(text, payload=payloads.encode(forged, foreign_seal))),
    ):
        with pytest.raises(PayloadError):
            receive(recipient, mail)
    assert receive(bob, text).heard == 2


async def test_a_bad_seal_does_not_lock_a_go_peer_out(node, go):
    receive(node, go.delegation("ix"))
    forged = ChatMsg("text", "no", (), "id")
    seal = payloads.Seal.sign(Identity.incept(), forged, to=node.aid, interaction_id="ix")
    seal = payloads.Seal(seal.envelope._replace(signer_aid=go.aid), go.identity.kel)
    with pytest.raises(PayloadError):
        receive(node, replace(go.chat("ix"), payload=payloads.encode(forged, seal)))
    assert receive(node, go.chat("ix", "still here")).heard == 2


scalars = (
    st.none()
    | st.integers(-9, 9)
    | st.binary(max_size=4)
    | st.sampled_from(["text", "review", "done", "", "\0"])
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.integers(1, 5), inner), max_leaves=6
)


@settings(suppress_health_check=list(HealthCheck), max_examples=150)
@given(
    which=st.integers(0, 2),
    changes=st.dictionaries(st.sampled_from([1, 2, 3, 4, 5, 9, 100]), values, max_size=2),
)
async def test_any_payload_is_taken_or_dropped(node, go, asked, which, changes):
    mail = [go.delegation("ix"), go.chat(asked, "hello"), go.result(node, asked, TRANSCRIPT, requester="x")][
        which
    ]
    try:
        receive(node, replace(mail, payload=cbor.encode(cbor.decode(mail.payload) | changes)), b"")
    except PayloadError as fault:
        assert str(fault)
    assert node.store.listing(Listing.FINISHED) == []


async def test_an_allow_list_admits_only_sealed_mail_unless_the_owner_opts_in(pair, go):
    alice, bob, ix = pair
    unsealed, replayed = (receive(bob, go.delegation(name)) for name in ("unsealed", "replayed"))
    tasks, listed = (bob.tasks.require(ix), unsealed, replayed), [alice.aid, go.aid]
    bob.admission.allow_lists["test"] = listed

    def admitted(allow):
        return [not bob.admission.refusal(task, allow) for task in tasks]

    assert (admitted(None), admitted(listed), admitted([])) == (
        [True, True, False],
        [True, False, False],
        [False, False, False],
    )
    assert [bob.admission.is_stranger(task) for task in tasks[:2]] == [False, True]
    bob.peers.save(bob.peers.get(go.aid)._replace(allow_unsigned=True))
    assert admitted(listed) == [True, True, False] and not bob.admission.is_stranger(unsealed)


async def test_only_so_many_declined_tasks_are_remembered(node, monkeypatch):
    monkeypatch.setattr(incoming, "_TURNED_AWAY_KEPT", 3)
    node.settings.change(accept_delegations=False)
    for number in range(9):
        receive(node, GoPeer().delegation(f"ix{number}"))
    assert [task.id for task in node.store.listing(Listing.INBOX)] == ["ix6", "ix7", "ix8"]
    for table, rows in ("peers", 0), ("request_signatures", 0), ("messages", 6), ("outbox", 6), ("search", 3):
        assert node.store.db.execute(f"SELECT count(*) FROM {table}").fetchone() == (rows,)


async def test_a_replayed_request_for_a_result_is_answered_only_a_few_times(node, go):
    receive(node, go.delegation("ix"))
    receive(node, go.chat("ix", kind="end_request"))
    act(node, "ix", End())
    receiver = incoming.Receiver(node)
    with pytest.raises(PayloadError, match="several times"):
        for _ in range(6):
            receiver.receive(go.delegation("ix"), incoming.MailFacts(must_be_sealed=False))


@pytest.mark.parametrize("kind", ["cancel", "end_withdraw", "resend", "refusal"])
async def test_our_own_kinds_of_mail_need_a_seal(node, go, kind):
    receive(node, go.delegation("ix"))
    with pytest.raises(PayloadError, match="only under a seal"):
        receive(node, go.chat("ix", kind=kind))
