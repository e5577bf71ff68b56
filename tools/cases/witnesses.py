"""Witness notices and head attestations."""

from functools import partial

from anet_evidence.signing import Identity, sign_head_attestation, sign_ledger_record, sign_notice
from anet_evidence.testing import NOW, flip_bit
from tools.forge import DROP, Key, backwards, signed_object

from .cast import (
    DAY,
    EVIDENCE,
    HOUR,
    HUB,
    MINUTE,
    OTHER_HUB,
    RETIREMENT,
    STRANGERS,
    THIEF,
    case,
    fork,
    routinely,
    urgently,
)

AGENT = EVIDENCE[2].provider
NOTICE = sign_notice(HUB, AGENT.history, at=NOW)
HEAD = sign_ledger_record(AGENT, "anet.test", None, at=NOW, after=None)
ATTESTATION = sign_head_attestation(HUB, HEAD, at=NOW)


def _notice(name, expect, note, notice=NOTICE, agent=AGENT, at=None, **members):
    usual = {"notice": notice, "agent_kel": agent.kel, "kels": [HUB.kel, OTHER_HUB.kel], "policy": {"at": at}}
    return case(name, expect, note, **usual | members)


def notice_cases():
    add, forged = _notice, partial(signed_object, NOTICE, HUB.seed)
    facts = {"aid": AGENT.aid, "seq": 1, "witness": HUB.aid, "not_checked": ["witness", "freshness"]}
    facts |= {"checked": ["signature"]}
    yield add("holds", "OK", "Without an arrival time, freshness is not checked.", facts=facts)
    policy = {"at": NOW, "witnesses": [HUB.aid]}
    yield add("expected-and-fresh", "OK", "Nothing is left.", policy=policy, facts={"not_checked": []})
    yield add(
        "unexpected", "POLICY_MISMATCH", "Another hub is expected.", policy={"witnesses": [OTHER_HUB.aid]}
    )
    yield add("extra-key", "MALFORMED", "N1: body key 6.", forged({6: 0}))
    yield add("other-tag", "MALFORMED", "N1: anet.ksn/2.", forged({0: "anet.ksn/2"}))
    yield add("body-backwards", "MALFORMED", "N1: keys out of order.", forged(backwards))
    yield add("head-attestation", "MALFORMED", "N1: another kind of object.", ATTESTATION)
    for name, agent in ("hub", OTHER_HUB), ("v1-agent", STRANGERS[1]):
        notice = sign_notice(HUB, agent.history, at=NOW)
        yield add(f"about-a-{name}", "NOTICE_MISMATCH", "N2: the tip has no witness.", notice, agent)
    yield add("other-aid", "NOTICE_MISMATCH", "N3: only aid differs.", forged({1: OTHER_HUB.aid}))
    yield add("other-seq", "NOTICE_MISMATCH", "N3: only seq differs.", forged({2: 0}))
    yield add("other-head", "NOTICE_MISMATCH", "N3: only head differs.", forged({3: AGENT.aid}))
    yield add("agent-rotated", "NOTICE_MISMATCH", "N3: the tip has moved on.", agent=routinely(AGENT))
    notice = sign_notice(OTHER_HUB, AGENT.history, at=NOW)
    yield add("other-witness", "SIGNER_MISMATCH", "N4: a hub that the agent does not name.", notice)
    notice = signed_object(NOTICE, OTHER_HUB.seed, envelope={1: OTHER_HUB.aid})
    yield add("other-signer", "SIGNER_MISMATCH", "N4: the envelope is not the witness's.", notice)
    yield add("no-history", "NO_KEY_HISTORY", "N5.", kels=[])
    notice = sign_notice(routinely(HUB), AGENT.history, at=NOW)
    yield add("short-history", "KEY_STATE_DOWNGRADE", "N5.", notice)
    yield add("forked-hub", "KEL_FORK", "N6.", kels=fork(HUB))
    yield add("bad-signature", "INVALID_SIGNATURE", "N6.", flip_bit(NOTICE))
    first = Identity.incept(Key.named("k0").seed, THIEF.seed, generation=2, at=NOW - DAY)
    friend = first.rotate(NOW, next_seed=THIEF.seed, witness=AGENT.aid)
    notice = sign_notice(AGENT, friend.history, at=NOW)
    yield add("agent-as-witness", "SIGNER_MISMATCH", "N6: toad is 1.", notice, friend, kels=[AGENT.kel])
    yield add("oldest", "OK", "N7: six hours old.", at=NOW + 6 * HOUR)
    yield add("too-old", "STALE_NOTICE", "N7: and 1 ms.", at=NOW + 6 * HOUR + 1)
    yield add("newest", "OK", "N7: five minutes ahead.", at=NOW - 5 * MINUTE)
    yield add("too-new", "STALE_NOTICE", "N7: and 1 ms.", at=NOW - 5 * MINUTE - 1)
    yield from _grace()


def _grace():
    routine, urgent = [routinely(HUB).kel], [urgently(HUB).kel]
    add = partial(_notice, notice=sign_notice(HUB, AGENT.history, at=RETIREMENT - 1))
    facts = {"not_checked": ["witness", "date"]}
    yield add(
        "grace", "OK", "An hour after a routine rotation.", at=RETIREMENT + HOUR, kels=routine, facts=facts
    )
    yield add("grace-over", "RETIRED_KEY", "And 1 ms.", at=RETIREMENT + HOUR + 1, kels=routine)
    facts = {"not_checked": ["witness"]}
    yield add("emergency-at-arrival", "OK", "Arrived in time.", at=RETIREMENT, kels=urgent, facts=facts)
    yield add("emergency-no-grace", "RETIRED_KEY", "1 ms late.", at=RETIREMENT + 1, kels=urgent)
    yield add("emergency-no-arrival", "RETIRED_KEY", "A thief could backdate.", kels=urgent)
    notice = sign_notice(HUB, AGENT.history, at=RETIREMENT)
    note = "S5: grace does not cover what is observed after the rotation."
    yield add("observed-at-retirement", "REVOKED_KEY", note, notice=notice, at=RETIREMENT, kels=routine)


def head_attestation_cases():
    def add(name, expect, note, attestation=ATTESTATION, witness=HUB, **members):
        return case(name, expect, note, **{"attestation": attestation, "kels": [witness.kel], **members})

    forged = partial(signed_object, ATTESTATION, HUB.seed)
    facts = {"chain_did": HEAD.chain_did, "seq": 0, "head_id": HEAD.id, "not_checked": ["witness"]}
    yield add("holds", "OK", "seq may be 0.", facts=facts)
    old = STRANGERS[1]
    yield add("v1-witness", "OK", "The same layout.", sign_head_attestation(old, HEAD, at=NOW), old)
    yield add("negative-time", "OK", "observed_at is signed.", forged({4: -1}))
    yield add(
        "expected", "OK", "The policy names it.", policy={"witnesses": [HUB.aid]}, facts={"not_checked": []}
    )
    yield add("unexpected", "POLICY_MISMATCH", "It names another.", policy={"witnesses": [OTHER_HUB.aid]})
    yield add("own-ledger", "SIGNER_MISMATCH", "No one witnesses itself.", forged({1: "did:anet:" + HUB.aid}))
    yield add("own-supply-chain", "SIGNER_MISMATCH", "Nor under its bare AID.", forged({1: HUB.aid}))
    yield add("edited-seq", "INVALID_SIGNATURE", "Old signature.", signed_object(ATTESTATION, None, {2: 1}))
    yield add("other-history", "UNKNOWN_AID", "Not the signer's.", witness=OTHER_HUB)
    yield add("no-seq", "MALFORMED", "0 is written.", forged({2: DROP}))
    yield add("extra-key", "MALFORMED", "Body key 5.", forged({5: 0}))
    yield add("notice", "MALFORMED", "The body is a map, not bytes.", NOTICE)
    facts = {"not_checked": ["witness", "date"]}
    yield add("routine", "OK", "Judged at observed_at.", witness=routinely(HUB), facts=facts)
    yield add("emergency", "RETIRED_KEY", "A thief could backdate.", witness=urgently(HUB))
    yield add("emergency-held-before", "OK", "Held in time.", witness=urgently(HUB), policy={"at": NOW})
    yield add("dated-at-retirement", "REVOKED_KEY", "S5.", forged({4: RETIREMENT}), routinely(HUB))
