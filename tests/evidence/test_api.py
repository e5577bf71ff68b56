"""The calls and values around the formats: signing, policies, errors, inspection and imports."""

import pickle
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

import anet_evidence as anet
from anet_evidence import Policy, Reason, cbor, signing
from anet_evidence.signing import Identity
from anet_evidence.testing import NOW, flip_bit, make_evidence
from tests.support import run
from tests.support.verdicts import outcome, refusal
from tools import targets
from tools.cases import texts, witnesses
from tools.cases.cast import AFTER_9999, EVIDENCE, HUB, RETIREMENT, STRANGERS, THIEF, fork, routinely
from tools.forge import edited, encode, signed_object

each_generation = pytest.mark.parametrize("good", EVIDENCE.values(), ids=EVIDENCE)
OLD = EVIDENCE[1]


@each_generation
def test_a_detached_signature_counts_until_its_key_is_retired(good):
    envelope, kel = good.provider.sign(b"challenge"), routinely(good.provider).kel
    assert anet.Envelope.from_map(cbor.decode(cbor.encode(envelope.to_map()))) == envelope
    assert outcome(anet.verify_signature, b"challenge", envelope, kel, at=RETIREMENT - 1) == "OK"
    assert outcome(anet.verify_signature, b"challenge", envelope, kel, at=RETIREMENT) == "REVOKED_KEY"
    assert outcome(anet.verify_signature, b"other", envelope, kel, at=NOW) == "INVALID_SIGNATURE"


def test_an_envelope_built_by_hand_is_checked_too():
    envelope = OLD.provider.sign(b"ab")
    shifted = envelope._replace(sig=envelope.sig + b"a")
    assert outcome(anet.verify_signature, b"b", shifted, OLD.kel, at=NOW) == "INVALID_SIGNATURE"
    long_key = OLD.provider.history.tip._replace(key=OLD.provider.history.tip.key + b"x")
    history = OLD.provider.history._replace(states=(long_key,))
    assert outcome(anet.verify_signature, b"ab", envelope, history, at=NOW) == "INVALID_SIGNATURE"
    from_the_end = envelope._replace(key_state_seq=-1)
    assert outcome(anet.verify_signature, b"ab", from_the_end, OLD.kel, at=NOW) == "KEY_STATE_DOWNGRADE"


def test_a_requests_signature_covers_major_version_links_and_tasks():
    signed = {1: {1: 1}, 3: ["link"], 4: [{10: {1: "summary"}, 99: 0}]}
    envelope = OLD.requester.sign(encode(signed))

    def verify(edit):
        return anet.verify_request(encode(edited(signed, edit)), envelope, OLD.requester.kel, at=NOW)

    request = verify({1: {2: 7, 1: 1}, 2: {"meta": 1}})
    assert request.goal == "summary"
    assert request.cid != verify({}).cid == anet.cid(encode(signed))
    for edit in {1: {1: 2}}, {3: ["other"]}, {4: [{10: {1: "summary"}}]}:
        assert outcome(verify, edit) == "INVALID_SIGNATURE"
    for edit in {4: []}, {1: {True: 1}}, {1: {1: True}}:
        assert outcome(verify, edit) == "MALFORMED"


def test_the_goal_is_the_body_when_there_is_one():
    assert anet.read_request(encode({1: {1: 1}, 4: [{10: {1: "summary", 3: "body"}}]})).goal == "body"


def test_a_capability_call_reads_back():
    request = anet.read_request(signing.write_request(capability="sum", args='{"a":1}'))
    assert (request.goal, request.capability, request.args) == ("invoke capability sum", "sum", '{"a":1}')
    assert anet.read_request(OLD.request).capability is None


@each_generation
@pytest.mark.parametrize(
    "policy",
    [
        Policy(providers=[HUB.aid]),
        Policy(requesters=[HUB.aid]),
        Policy(interaction="ix_other"),
        Policy(require_content=True),
    ],
    ids=["provider", "requester", "interaction", "content"],
)
def test_a_policy_is_not_ignored_for_a_receipt_verified_earlier(good, policy):
    proof = anet.verify_receipt(good.receipt, good.kel)
    verify = anet.verify_review, good.review, proof, good.requester.kel
    assert outcome(*verify) == "OK"
    assert outcome(*verify, policy=policy) in ("POLICY_MISMATCH", "MISSING_INPUT")
    for content in "result", "request":
        with pytest.raises(TypeError):
            outcome(*verify, **{content: b"other"})


def test_attachments_are_held_to_the_signed_transcript():
    proof = anet.verify_receipt(OLD.receipt, OLD.kel)
    assert outcome(anet.verify_attachments, proof, b"[]", []) == "RESULT_MISMATCH"


@pytest.mark.parametrize("names", [("a", "copy"), ("copy", "a")])
def test_the_file_with_the_listed_name_is_preferred(names):
    good = make_evidence(result=texts.listing(("a", 1, anet.cid(b"a", raw=True))).encode())
    proof = anet.verify_receipt(good.receipt, good.kel)
    assert [*anet.verify_attachments(proof, good.result, [(name, b"a") for name in names]).values()] == ["a"]


def test_a_notice_is_judged_under_the_agents_longest_history():
    agent = witnesses.AGENT
    for kels, expected in (
        ([], "OK"),
        ([routinely(agent).kel], "NOTICE_MISMATCH"),
        (fork(agent), "KEL_FORK"),
    ):
        keyring = anet.Keyring([agent.kel, HUB.kel, *kels])
        assert outcome(anet.verify_notice, witnesses.NOTICE, keyring, keyring) == expected


def test_a_bad_history_leaves_a_keyring_unchanged():
    keyring = anet.Keyring([OLD.kel])
    for _ in range(2):
        assert outcome(keyring.add, flip_bit(routinely(OLD.provider).kel)) == "INVALID_KEL"
    assert [keyring.history(aid) for aid in keyring] == [OLD.provider.history]
    assert keyring.add(OLD.kel) is keyring.add(OLD.kel)


@each_generation
def test_an_identity_survives_its_file(good):
    identity = routinely(good.provider)
    assert Identity.from_bytes(identity.to_bytes()) == identity
    assert repr(identity.seed) not in repr(identity)
    for key in 1, 2:
        damaged = cbor.encode(cbor.decode(identity.to_bytes()) | {key: THIEF.seed})
        assert outcome(Identity.from_bytes, damaged) == "INVALID_KEL"
    ended = identity.deactivate(RETIREMENT + 1)
    assert outcome(ended.sign, b"") == outcome(Identity.from_bytes, ended.to_bytes()) == "REVOKED_KEY"
    assert outcome(ended.rotate, RETIREMENT + 2) == "INVALID_KEL"


def test_a_generation_1_rotation_may_be_undated():
    assert OLD.provider.rotate(0).history.tip.timestamp is None


def test_new_identities_are_random():
    assert (
        len({seed for each in (Identity.incept(), Identity.incept()) for seed in (each.seed, each.next_seed)})
        == 4
    )


def test_the_signer_refuses_what_would_not_verify():
    assert outcome(signing.sign_review, OLD.requester, OLD.receipt, rating=6, created_at=NOW) == "MALFORMED"
    assert outcome(signing.sign_ledger_record, HUB, "x", float("nan"), at=NOW, after=None) == "MALFORMED"
    assert outcome(EVIDENCE[2].provider.rotate, 1) == "INVALID_KEL"


def test_policies_are_frozen_values():
    policy = Policy(providers=["did:anet:" + HUB.aid], at=datetime(2026, 1, 1, tzinfo=UTC))
    assert {policy, pickle.loads(pickle.dumps(policy))} == {Policy(providers={HUB.aid}, at=NOW)}
    assert policy != Policy.any_provider() == Policy() != 0
    with pytest.raises(AttributeError):
        policy.providers = None
    with pytest.raises(TypeError):
        Policy(providers=HUB.aid)


@pytest.mark.parametrize("at", [datetime(2026, 1, 1), "2026-01-01", 1.5, True, 2**63])
def test_a_policy_takes_no_doubtful_time(at):
    with pytest.raises(ValueError, match=r"zone"):
        Policy(at=at)


@pytest.mark.parametrize(
    ("at", "text"), [(-62_135_596_800_000, "0001-01-01T00:00:00Z"), (AFTER_9999 - 1, "9999-12-31T23:59:59Z")]
)
def test_every_time_that_a_policy_takes_can_be_printed(at, text):
    assert anet.format_time(Policy(at=at).at) == text


def test_only_six_reasons_are_no_answer():
    unchecked = {reason for reason in Reason if reason.status == "unchecked"}
    assert unchecked == {
        "NO_KEY_HISTORY",
        "MISSING_INPUT",
        "UNSUPPORTED",
        "LIMIT_EXCEEDED",
        "UNREADABLE",
        "DISPUTED",
    }
    assert {reason.status for reason in set(Reason) - unchecked} == {"refused"}


def test_a_refusal_crosses_between_processes():
    error = refusal(anet.verify_receipt, OLD.receipt, OLD.kel, result=OLD.result + b"\n")
    assert vars(pickle.loads(pickle.dumps(error))) == vars(error)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "b",
        HUB.aid[:-1],
        "bafyreigoldenresult",
        "f01711114" + "00" * 20,
        "f01711620" + "00" * 32,
        "f01711214" + "00" * 20,
        "z" * 600,
    ],
)
def test_only_a_sha256_cid_parses(text):
    with pytest.raises(ValueError, match="not a SHA-256 CID"):
        anet.parse_cid(text)
    assert anet.parse_cid(f" did:anet:{HUB.aid}\n") == HUB.aid


INSPECTED = {
    **{name: targets.TARGETS[name].sample for name in targets.SIGNED_OBJECTS},
    "kel 1": STRANGERS[1].kel,
    "kel 2": HUB.kel,
    "ledger record": witnesses.HEAD.line,
    "request": OLD.request,
}


@pytest.mark.parametrize("name", INSPECTED)
def test_inspect_tells_the_kind(name):
    assert anet.inspect(INSPECTED[name]).kind == name.rstrip(" 12")


def test_inspect_shows_unknown_keys_for_what_they_are():
    fields = anet.inspect(signed_object(OLD.receipt, None, {9: 0, "provider": "someone else"})).fields
    assert (fields["provider"], fields["key 9"]) == (OLD.provider.aid, 0)
    assert fields["key 'provider'"] == "someone else"


def test_inspect_never_shows_private_keys():
    assert "private keys" in refusal(anet.inspect, OLD.provider.to_bytes()).detail


def test_importing_the_library_loads_no_command_network_or_multiformats_code():
    script = (
        "import sys, anet_evidence.signing, anet_evidence.testing\n"
        "from anet_evidence import *\n"
        "print(*{name.partition('.')[0] for name in sys.modules})"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    unwanted = {"anet_cli", "argparse", "typer", "rich", "aiohttp", "http", "ssl", "socket", "multiformats"}
    assert "nacl" in loaded.split()
    assert not unwanted & set(loaded.split())


def test_typed_usage(tmp_path):
    checked = run("mypy", "--strict", "--cache-dir", tmp_path, Path(__file__).with_name("typed_usage.py"))
    assert checked.returncode == 0, checked.stdout


@pytest.mark.parametrize("other", [{"interaction": "ix_other"}, {"requesters": ["someone else"]}])
def test_an_opened_receipt_is_held_to_what_it_opened_to(other):
    evidence = make_evidence(generation=2)
    policy = Policy(interaction="ix_test", requesters=[evidence.requester.aid])
    openings = {"result": evidence.result, "requester_salt": evidence.requester_salt}
    proof = anet.verify_receipt(evidence.receipt, evidence.kel, policy=policy, **openings)
    assert anet.verify_review(evidence.review, proof, None, policy=policy).review.rating == 5
    with pytest.raises(anet.VerificationError) as refusal:
        anet.verify_review(evidence.review, proof, None, policy=Policy(**other))
    assert refusal.value.reason == "POLICY_MISMATCH"


def test_a_detached_signature_needs_the_current_key_however_late_the_rotation_is_dated():
    signer = Identity.incept()
    envelope, after = signer.sign(b"x"), signer.rotate(at=NOW * 2)
    assert outcome(anet.verify_signature, b"x", envelope, signer.kel) == "OK"
    assert outcome(anet.verify_signature, b"x", envelope, after.kel) == "REVOKED_KEY"
    assert outcome(anet.verify_signature, b"x", envelope, after.kel, at=NOW) == "OK"
