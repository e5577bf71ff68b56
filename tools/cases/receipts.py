"""Receipts, with their content, policies and openings."""

from base64 import urlsafe_b64encode
from functools import partial

import cbor2

from anet_evidence import cid, read_transcript
from anet_evidence.signing import write_request
from anet_evidence.testing import NOW, flip_bit, rotated
from tools.forge import DROP, Raw, backwards, edited, encode, signed_object

from .cast import (
    DAY,
    EVIDENCE,
    MINUTE,
    RETIREMENT,
    STRANGERS,
    THIEF,
    case,
    fork,
    make_evidence,
    routinely,
    urgently,
)

GOOD = EVIDENCE[2]
PROVIDER = GOOD.provider
NONCE = read_transcript(GOOD.result).nonce


def _case(name, expect, note, evidence=GOOD, **members):
    return case(name, expect, note, **{"receipt": evidence.receipt, "kels": [evidence.kel], **members})


def _forged(body=None, envelope=None, wrapper=None, seed=PROVIDER.seed):
    return signed_object(GOOD.receipt, seed, body, envelope, wrapper)


def cases():
    for generation, prefix in (2, ""), (1, "v1-"):
        for each in _either_generation(EVIDENCE[generation], STRANGERS[generation]):
            yield each | {"name": prefix + each["name"]}
    yield from _encoding()
    yield from _retired_keys()
    yield from _openings()
    yield from _binding()
    yield from _generation_1()


def _either_generation(good, stranger):
    add = partial(_case, evidence=good)
    forged = partial(signed_object, good.receipt)
    aid = good.provider.aid
    facts = {"provider": aid, "completed_at": NOW, "result_cid": cid(good.result), "checked": ["signature"]}
    yield add("alone", "OK", "No content and no expectation.", facts=facts)
    yield add("with-content", "OK", "R4 and R5 hold.", result=good.result, request=good.request)
    yield add("other-result", "RESULT_MISMATCH", "R4: one bit differs.", result=flip_bit(good.result))
    yield add("empty-result", "RESULT_MISMATCH", "R4: empty bytes are still bytes.", result=b"")
    yield add("other-request", "REQUEST_MISMATCH", "R5: one bit differs.", request=flip_bit(good.request))
    yield add("empty-request", "REQUEST_MISMATCH", "R5: empty bytes are still bytes.", request=b"")
    yield add("bad-signature", "INVALID_SIGNATURE", "S4: one bit differs.", receipt=flip_bit(good.receipt))
    receipt = forged(stranger.seed, envelope={1: stranger.aid})
    kels = [good.kel, stranger.kel]
    yield add(
        "other-signer", "SIGNER_MISMATCH", "R2: valid, but not the provider's.", receipt=receipt, kels=kels
    )
    yield add("other-history", "UNKNOWN_AID", "S1: only a stranger's history.", kels=[stranger.kel])
    yield add("no-history", "NO_KEY_HISTORY", "Nothing to check it under.", kels=[])
    yield add(
        "forked-history", "KEL_FORK", "The fork comes after the signing state.", kels=fork(good.provider)
    )

    later = routinely(good.provider)
    after = make_evidence(later, completed_at=NOW - 500 * DAY)
    yield add("new-key", "OK", "A date may precede the key that signs it.", evidence=after)
    yield add("short-history", "KEY_STATE_DOWNGRADE", "S2: the state is the next one.", receipt=after.receipt)
    ended = good.provider.deactivate(RETIREMENT)
    for name, seed in ("current", ended.seed), ("next", ended.next_seed):
        receipt = forged(seed, envelope={2: ended.history.tip.seq})
        note = f"S3: names the dip, signed with the {name} key."
        yield add(f"deactivation-state-{name}", "REVOKED_KEY", note, receipt=receipt, kels=[ended.kel])
    late = make_evidence(good.provider, completed_at=RETIREMENT)
    note = "Dated at the retirement; the short copy does not revive the key."
    for at in None, "claimed", NOW:
        members = {"evidence": late, "kels": [later.kel, good.kel], "policy": {"at": at}}
        yield add(f"dated-at-retirement-{at}".lower(), "REVOKED_KEY", note, **members)

    for name, expect, providers in (
        ("expected-provider", "OK", [stranger.aid, aid]),
        ("provider-as-did", "OK", ["did:anet:" + aid]),
        ("unexpected-provider", "POLICY_MISMATCH", [stranger.aid]),
        ("no-provider-allowed", "POLICY_MISMATCH", []),
    ):
        yield add(name, expect, "The provider must be in the list.", policy={"providers": providers})
    required = {"require_content": True}
    yield add("content-required", "MISSING_INPUT", "No result bytes are given.", policy=required)
    yield add("content-required-and-given", "OK", "The result is given.", policy=required, result=good.result)


def _encoding():
    body = cbor2.loads(GOOD.receipt)[1]
    for name, note, receipt in (
        ("extra-key", "body key 8", _forged({8: 0})),
        ("no-review-key", "key 3 is absent", _forged({3: DROP})),
        ("short-commitment", "31 bytes", _forged({1: bytes(31)})),
        ("long-commitment", "33 bytes", _forged({2: bytes(33)})),
        ("other-tag", "a review's tag", _forged({0: "anet.review/2"})),
        ("empty-name", "result_cid is empty", _forged({6: ""})),
        ("nul-in-name", "request_cid holds U+0000", _forged({5: "a\0b"})),
        ("negative-day", "the day is -1", _forged({7: -1})),
        ("float-day", "the day is a float", _forged({7: Raw("f93c00")})),
        ("day-without-start", "the day's start passes 64 bits", _forged({7: 213503982335})),
        ("day-after-9999", "the first day of the year 10000", _forged({7: 2932897})),
        ("long-integer", "the day takes five bytes", _forged({7: Raw("1a00004fe6")})),
        ("bignum-day", "the day is tagged", _forged({7: Raw("c2424fe6")})),
        ("body-backwards", "keys out of order", _forged(backwards)),
        ("body-trailing-byte", "a byte follows the body's map", _forged(lambda _: Raw(body + b"\0"))),
        ("key-false", "false stands for the key 0", _forged(lambda _: Raw(b"\xa8\xf4" + body[2:]))),
        ("body-as-map", "the body is nested as in generation 1", _forged(wrapper={1: Raw(body)})),
        ("preimage-ref", "envelope key 5", _forged(envelope={5: "x"})),
        ("other-algorithm", "alg is -7", _forged(envelope={3: -7})),
        ("negative-key-state", "key_state_seq is -1", _forged(envelope={2: -1})),
        ("envelope-backwards", "keys out of order", _forged(envelope=backwards)),
        ("envelope-long-integer", "alg takes two bytes", _forged(envelope={3: Raw("3807")})),
        ("wrapper-extra-key", "wrapper key 3", _forged(wrapper={3: 0})),
        ("trailing-byte", "a byte follows the wrapper", GOOD.receipt + b"\0"),
    ):
        yield _case(name, "MALFORMED", f"R1: {note}.", receipt=receipt)
    covered = cid(GOOD.result)
    for name, text in (
        ("upper-case", covered.upper()),
        ("raw-codec", cid(GOOD.result, raw=True)),
        ("leading-zero", "a" + covered),
        ("spare-bits", covered[:-1] + chr(ord(covered[-1]) + 1)),
    ):
        members = {"receipt": _forged({6: text}), "result": GOOD.result}
        yield _case(f"cid-{name}", "RESULT_MISMATCH", "R4: CIDs are compared as text.", **members)
    yield _case("edited-day", "INVALID_SIGNATURE", "S4: old signature.", receipt=_forged({7: 1}, seed=None))
    yield _case("thief", "INVALID_SIGNATURE", "S4: another key.", receipt=_forged(seed=THIEF.seed))
    old = EVIDENCE[1].provider
    receipt = _forged({4: old.aid}, {1: old.aid, 2: 0}, seed=old.seed)
    yield _case("under-v1-history", "INVALID_KEL", "Generations do not mix.", receipt=receipt, kels=[old.kel])


def _retired_keys():
    routine, urgent = routinely(PROVIDER).kel, urgently(PROVIDER).kel
    ended = PROVIDER.deactivate(RETIREMENT).kel
    routine_then_urgent = rotated(routinely(PROVIDER), RETIREMENT + 1, emergency=True).kel
    for name, expect, note, kel, at, date_trusted in (
        ("routine", "OK", "Rests on the receipt's own date.", routine, None, True),
        ("routine-held-before", "OK", "Known to predate the rotation.", routine, NOW, False),
        ("routine-held-after", "OK", "A later time takes nothing away.", routine, RETIREMENT, True),
        (
            "routine-then-emergency",
            "OK",
            "The first rotation after it counts.",
            routine_then_urgent,
            None,
            True,
        ),
        ("emergency", "RETIRED_KEY", "A thief could backdate.", urgent, None, None),
        ("emergency-held-before", "OK", "Held 1 ms before the rotation.", urgent, RETIREMENT - 1, False),
        ("emergency-held-at", "RETIRED_KEY", "Held at the rotation is too late.", urgent, RETIREMENT, None),
        ("emergency-claimed", "OK", "The date is taken on trust.", urgent, "claimed", True),
        ("emergency-future", "FUTURE_DATED", "Dated long after it was held.", urgent, NOW - 2 * DAY, None),
        ("deactivated", "RETIRED_KEY", "A deactivation is never routine.", ended, None, None),
        ("deactivated-held-before", "OK", "Known to predate the deactivation.", ended, NOW, False),
        ("held-a-day-early", "OK", "Clocks may differ by a day.", GOOD.kel, NOW - DAY, False),
        ("held-too-early", "FUTURE_DATED", "A day and 1 ms.", GOOD.kel, NOW - DAY - 1, None),
    ):
        facts = {"date_trusted": date_trusted} if expect == "OK" else {}
        yield _case(name, expect, note, kels=[kel], policy={"at": at}, facts=facts)
    kels = [rotated(PROVIDER, NOW + 1).kel]
    yield _case("retired-that-day", "OK", "S5: judged at the start of its day.", kels=kels)
    yield _case("day-0", "OK", "S5: an active key has no lower bound.", receipt=_forged({7: 0}))
    yield _case("day-0-retired", "REVOKED_KEY", "S5: T is 0.", receipt=_forged({7: 0}), kels=[routine])


def _openings():
    interaction, other = {"interaction": GOOD.interaction_id}, {"interaction": "ix_other"}
    for source, members in (
        ("nonce", {"nonce": NONCE}),
        ("result", {"result": GOOD.result}),
        ("request", {"request": GOOD.request}),
    ):
        note = f"R6: opened with the {source}."
        yield _case(f"interaction-by-{source}", "OK", note, policy=interaction, **members)
        yield _case(f"other-interaction-by-{source}", "POLICY_MISMATCH", note, policy=other, **members)
    result = f'{{"capability":"sum","status":"OK","nonce":"{NONCE}","verifiable":true}}'.encode()
    members = {"evidence": make_evidence(PROVIDER, result=result), "result": result, "policy": interaction}
    yield _case("interaction-by-capability-result", "OK", "R6: the nonce is a later member.", **members)
    result = b'{"nonce":""}'
    members = {"evidence": make_evidence(PROVIDER, result=result), "result": result, "policy": interaction}
    yield _case("result-without-nonce", "MISSING_INPUT", "An empty nonce is none.", **members)
    yield _case("interaction-without-nonce", "MISSING_INPUT", "Cannot be tested.", policy=interaction)
    yield _case("other-nonce", "POLICY_MISMATCH", "R6: does not open.", policy=interaction, nonce="x")
    yield _case("nul-in-nonce", "MALFORMED", "An opening must be a name.", policy=interaction, nonce="a\0b")
    note = "The nonce given contradicts the request's."
    yield _case("nonce-against-request", "REQUEST_MISMATCH", note, request=GOOD.request, nonce="x")

    requester, salt = {"requesters": [STRANGERS[2].aid, GOOD.requester.aid]}, GOOD.requester_salt
    for name, expect, note, policy, given in (
        ("requester", "OK", "R6: opened with the salt.", requester, salt),
        ("other-requester", "POLICY_MISMATCH", "R6: another AID.", {"requesters": [STRANGERS[2].aid]}, salt),
        ("other-salt", "POLICY_MISMATCH", "R6: another salt.", requester, flip_bit(salt)),
        ("short-salt", "MALFORMED", "A salt has 32 bytes.", requester, salt[:31]),
        ("requester-without-salt", "MISSING_INPUT", "Cannot be tested.", requester, None),
    ):
        yield _case(name, expect, note, policy=policy, requester_salt=given)
    members = {"request": GOOD.request, "facts": {"checked": ["signature", "request", "binding"]}}
    yield _case("salt-unused", "OK", "No requester is expected.", requester_salt=salt, **members)
    note = "A refusal comes before an expectation that cannot be tested."
    yield _case("refused-and-untestable", "POLICY_MISMATCH", note, policy=requester | other, nonce=NONCE)
    members = {"result": GOOD.result, "request": GOOD.request, "requester_salt": salt}
    policy = requester | interaction | {"providers": [PROVIDER.aid]}
    yield _case("everything", "OK", "Nothing is left.", policy=policy, facts={"not_checked": []}, **members)


def _binding():
    task = cbor2.loads(GOOD.request)[4][0]
    nonce, commit, key = task[13]

    def covering(name, expect, note, request, **members):
        receipt = _forged({5: cid(request)})
        return _case(f"binding-{name}", expect, note, receipt=receipt, request=request, **members)

    def request(*contexts):
        return encode({1: {1: 1}, 4: [task | {13: list(contexts)}]})

    facts = {"checked": ["signature", "request", "binding"]}
    extra = request(key, {1: "other", 2: "x"}, edited(nonce, {4: "text"}), commit)
    yield covering("holds", "OK", "Any order, other contexts, format text.", extra, facts=facts)
    facts = {"checked": ["signature", "request"]}
    yield covering("no-taskdoc", "OK", "Bytes that are no map bind nothing.", b"request", facts=facts)
    yield covering("empty-map", "MALFORMED", "A map must be a request.", encode({}))
    indefinite = b"\xbf" + GOOD.request[1:] + b"\xff"
    yield covering("indefinite-map", "MALFORMED", "It does not escape the binding.", indefinite)
    other = urlsafe_b64encode(THIEF.public).decode().rstrip("=")
    spare_bits = key[2][:-1] + chr(ord(key[2][-1]) + 1)
    for name, note, taskdoc in (
        (
            "other-review-key",
            "The provider swapped the review key.",
            request(nonce, commit, key | {2: other}),
        ),
        ("other-requester", "The provider swapped the commitment.", request(nonce, commit | {2: other}, key)),
        ("no-contexts", "A generation-1 request.", write_request("x")),
        ("no-nonce", "anet.nonce is absent.", request(commit, key)),
        ("empty-nonce", "The nonce is no name.", request(edited(nonce, {2: DROP}), commit, key)),
        ("twice", "anet.review_key occurs twice.", request(nonce, commit, key, key)),
        ("public", "Visibility is not private.", request(nonce, commit, key | {5: "public"})),
        ("src", "A context has a src.", request(edited(nonce, {3: "x"}), commit, key)),
        ("format", "The format is json.", request(edited(nonce, {4: "json"}), commit, key)),
        ("padded", "The key is padded.", request(nonce, commit, key | {2: key[2] + "="})),
        ("spare-bits", "The key's spare bits are set.", request(nonce, commit, key | {2: spare_bits})),
    ):
        yield covering(name, "REQUEST_MISMATCH", note, taskdoc)


def _generation_1():
    good = EVIDENCE[1]
    add = partial(_case, evidence=good)
    policy = {"requesters": [good.requester.aid], "interaction": good.interaction_id}
    body = encode(cbor2.loads(good.receipt)[1])
    facts = {"checked": ["signature", "requester", "interaction"], "cid": cid(body)}
    yield add("v1-expected-parties", "OK", "Both are in the clear.", policy=policy, facts=facts)
    yield add("v1-other-requester", "POLICY_MISMATCH", "Another AID.", policy={"requesters": [PROVIDER.aid]})
    yield add("v1-other-interaction", "POLICY_MISMATCH", "Another id.", policy={"interaction": "ix_other"})
    yield add("v1-held-early", "OK", "Clocks may differ by five minutes.", policy={"at": NOW - 5 * MINUTE})
    yield add("v1-held-too-early", "FUTURE_DATED", "And 1 ms.", policy={"at": NOW - 5 * MINUTE - 1})
    members = {"kels": [routinely(good.provider).kel], "policy": {"at": "claimed"}}
    facts = {"not_checked": ["result", "request", "provider", "date"]}
    yield add("v1-retired-claimed", "OK", "The verdict lists the date as unchecked.", facts=facts, **members)
    receipt = signed_object(good.receipt, good.provider.seed, {6: 0})
    yield add("v1-retired-time-0", "OK", "Only generation 2 refuses the date 0.", receipt=receipt, **members)
    receipt = signed_object(good.receipt, None, envelope={5: "anything"})
    yield add("v1-preimage-ref", "OK", "Envelope key 5 is ignored.", receipt=receipt)
    receipt = signed_object(good.receipt, None, envelope={4: bytes(63)})
    yield add("v1-short-signature", "MALFORMED", "A signature has 64 bytes.", receipt=receipt)
    receipt = signed_object(good.receipt, PROVIDER.seed, {3: PROVIDER.aid}, {1: PROVIDER.aid, 2: 1})
    yield _case("v1-under-v2-history", "INVALID_KEL", "Generations do not mix.", receipt=receipt)
