"""Reviews of both generations, and a hub's attestation that it stored one."""

from functools import partial

from anet_evidence import read_receipt
from anet_evidence.signing import sign_review, sign_review_attestation
from anet_evidence.testing import NOW, flip_bit, make_evidence
from tools.forge import DROP, NEUTRAL_POINT, UNIVERSAL_SIGNATURE, Key, backwards, signed_object

from .cast import (
    DAY,
    EVIDENCE,
    HUB,
    OTHER_HUB,
    RETIREMENT,
    STRANGERS,
    THIEF,
    case,
    fork,
    routinely,
    urgently,
)

REVIEW_KEY = Key.named("review key")
OLD = EVIDENCE[1]
NEW = EVIDENCE[2]._replace(
    receipt=signed_object(EVIDENCE[2].receipt, EVIDENCE[2].provider.seed, {3: REVIEW_KEY.public})
)
NEW = NEW._replace(review=sign_review(REVIEW_KEY.seed, NEW.receipt, rating=5, created_at=NOW))
ATTESTATION = sign_review_attestation(HUB, NEW.review, reviewer_tag=bytes(range(16)), at=NOW)


def _case(good, name, expect, note, **members):
    usual = {"review": good.review, "receipt": good.receipt, "kels": [good.kel, good.requester.kel]}
    return case(("v1-" if good is OLD else "") + name, expect, note, **usual | members)


def cases():
    for good, other in (NEW, OLD), (OLD, NEW):
        add = partial(_case, good)
        facts = {"rating": 5, "comment": "", "checked": ["signature", "result", "review"]}
        yield add("holds", "OK", "With the receipt's result.", facts=facts, result=good.result)
        yield add("other-result", "RESULT_MISMATCH", "The receipt covers other bytes.", result=b"x")
        yield add("other-request", "REQUEST_MISMATCH", "The receipt covers other bytes.", request=b"x")
        yield add("bad-receipt", "INVALID_SIGNATURE", "V4: same CID.", receipt=flip_bit(good.receipt))
        yield add("bad-signature", "INVALID_SIGNATURE", "V6: one bit differs.", review=flip_bit(good.review))
        yield add("retired-provider", "RETIRED_KEY", "V4.", kels=[urgently(good.provider).kel])
        yield add("other-generation", "REVIEW_MISMATCH", "Generations do not mix.", review=other.review)
        yield add("receipt-as-review", "MALFORMED", "The arguments are alike.", review=good.receipt)
        yield add("unexpected-provider", "POLICY_MISMATCH", "The policy.", policy={"providers": [HUB.aid]})
    yield from _generation_2()
    yield from _generation_1()


def _generation_2():
    add, forged = partial(_case, NEW), partial(signed_object, NEW.review, REVIEW_KEY.seed)
    other_receipt = read_receipt(EVIDENCE[2].receipt).cid
    comment = "🙂" * 280
    members = {"review": forged({3: 1, 4: comment}), "facts": {"rating": 1, "comment": comment}}
    yield add("longest-comment", "OK", "V3 counts code points.", **members)
    for name, expect, note, review in (
        ("long-comment", "MALFORMED", "V3: 281 code points.", forged({4: "x" * 281})),
        ("empty-comment", "MALFORMED", "V1: an empty comment is left out.", forged({4: ""})),
        ("rating-0", "MALFORMED", "V2.", forged({3: 0})),
        ("rating-6", "MALFORMED", "V2.", forged({3: 6})),
        ("rating-true", "MALFORMED", "V1: a boolean is no integer.", forged({3: True})),
        ("extra-key", "MALFORMED", "V1: body key 6.", forged({6: 0})),
        ("other-tag", "MALFORMED", "V1: a receipt's tag.", forged({0: "anet.receipt/2"})),
        ("body-backwards", "MALFORMED", "V1: keys out of order.", forged(backwards)),
        ("trailing-byte", "MALFORMED", "V1: a byte follows the wrapper.", NEW.review + b"\0"),
        ("other-receipt", "REVIEW_MISMATCH", "V7: names another receipt.", forged({1: other_receipt})),
        ("other-subject", "REVIEW_MISMATCH", "V7: names another provider.", forged({2: HUB.aid})),
        ("edited-rating", "INVALID_SIGNATURE", "V6: old signature.", signed_object(NEW.review, None, {3: 1})),
        (
            "other-key",
            "REVIEW_MISMATCH",
            "V5: valid under a key that the receipt does not name.",
            signed_object(NEW.review, THIEF.seed, wrapper={2: THIEF.public}),
        ),
    ):
        yield add(name, expect, note, review=review)
    facts = {"not_checked": ["result", "request", "binding", "provider", "requester", "interaction", "date"]}
    kels = [routinely(NEW.provider).kel]
    yield add("routine-provider", "OK", "The receipt rests on its own date.", kels=kels, facts=facts)
    review = forged({5: NOW // DAY + 2})
    yield add("future", "FUTURE_DATED", "Two days after it was held.", review=review, policy={"at": NOW})
    receipt = signed_object(NEW.receipt, NEW.provider.seed, {3: NEUTRAL_POINT})
    review = forged({1: read_receipt(receipt).cid}, wrapper={2: NEUTRAL_POINT, 3: UNIVERSAL_SIGNATURE})
    yield add("weak-key", "INVALID_SIGNATURE", "Anyone could sign under it.", review=review, receipt=receipt)


def _generation_1():
    add, forged = partial(_case, OLD), partial(signed_object, OLD.review, OLD.requester.seed)
    stranger = STRANGERS[1]
    other_receipt = read_receipt(make_evidence(reply="6").receipt).cid
    strangers_review = sign_review(stranger, OLD.receipt, rating=1, created_at=NOW)
    borrowed = signed_object(OLD.review, stranger.seed, envelope={1: stranger.aid})
    for name, expect, note, review in (
        ("long-comment", "OK", "Generation 1 has no limit of its own.", forged({5: "x" * 281})),
        ("rating-0", "MALFORMED", "Ratings are 1 to 5.", forged({4: 0})),
        ("rating-6", "MALFORMED", "Ratings are 1 to 5.", forged({4: 6})),
        ("empty-comment", "MALFORMED", "An empty comment is left out.", forged({5: ""})),
        ("no-date", "MALFORMED", "Key 7 is required.", forged({7: DROP})),
        ("other-interaction", "REVIEW_MISMATCH", "Names another interaction.", forged({1: "ix_other"})),
        ("other-subject", "REVIEW_MISMATCH", "Names another provider.", forged({2: stranger.aid})),
        ("other-receipt", "REVIEW_MISMATCH", "Names another receipt.", forged({6: other_receipt})),
        ("by-a-stranger", "REVIEW_MISMATCH", "Valid, but not the requester's.", strangers_review),
        ("other-signer", "SIGNER_MISMATCH", "The envelope is not the reviewer's.", borrowed),
    ):
        yield add(name, expect, note, review=review, kels=[OLD.kel, OLD.requester.kel, stranger.kel])
    yield add(
        "no-reviewer-history", "NO_KEY_HISTORY UNKNOWN_AID", "Only the provider's is given.", kels=[OLD.kel]
    )
    yield add("forked-reviewer", "KEL_FORK", "The reviewer's fork.", kels=[OLD.kel, *fork(OLD.requester)])
    kels = [OLD.kel, routinely(OLD.requester).kel]
    yield add("retired-reviewer", "RETIRED_KEY", "The reviewer rotated later.", kels=kels)
    members = {
        "policy": {"at": "claimed"},
        "facts": {"not_checked": ["result", "request", "provider", "date"]},
    }
    yield add("retired-reviewer-claimed", "OK", "The date is taken on trust.", kels=kels, **members)
    yield add("revoked-reviewer", "REVOKED_KEY", "Dated too late.", kels=kels, review=forged({7: RETIREMENT}))


def attestation_cases():
    def add(name, expect, note, attestation=ATTESTATION, hubs=(HUB, OTHER_HUB), **members):
        kels = [NEW.kel, *(hub.kel for hub in hubs)]
        return _case(NEW, name, expect, note, attestation=attestation, kels=kels, **members)

    forged = partial(signed_object, ATTESTATION, HUB.seed)
    facts = {
        "witness": HUB.aid,
        "stored_at": NOW,
        "reviewer_tag": bytes(range(16)),
        "not_checked": ["witness"],
    }
    yield add("holds", "OK", "No hub is expected.", facts=facts)
    yield add("expected-hub", "OK", "A2.", policy={"witnesses": [HUB.aid]}, facts={"not_checked": []})
    yield add("unexpected-hub", "POLICY_MISMATCH", "A2.", policy={"witnesses": [OTHER_HUB.aid]})
    borrowed = signed_object(ATTESTATION, OTHER_HUB.seed, envelope={1: OTHER_HUB.aid})
    yield add("other-signer", "SIGNER_MISMATCH", "A2: the envelope is not the body's hub.", borrowed)
    yield add("long-tag", "MALFORMED", "A1: 17 bytes.", forged({4: bytes(17)}))
    yield add("no-key-id", "MALFORMED", "A1: key 5 is required.", forged({5: DROP}))
    yield add("other-tag", "MALFORMED", "A1: a notice's tag.", forged({0: "anet.ksn/1"}))
    yield add("preimage-ref", "MALFORMED", "A1: envelope key 5.", forged(envelope={5: "x"}))
    yield add("bad-signature", "INVALID_SIGNATURE", "A3.", flip_bit(ATTESTATION))
    yield add("no-hub-history", "NO_KEY_HISTORY UNKNOWN_AID", "A3.", hubs=[])
    for key, name in enumerate(("review", "receipt", "subject"), 1):
        yield add(f"other-{name}", "REVIEW_MISMATCH", f"A4: names another {name}.", forged({key: HUB.aid}))
    facts = {"not_checked": ["witness", "date"]}
    yield add("routine", "OK", "The hub rotated later.", hubs=[routinely(HUB)], facts=facts)
    yield add("emergency", "RETIRED_KEY", "The hub rotated urgently.", hubs=[urgently(HUB)])
    late = forged({6: RETIREMENT // DAY})
    yield add("dated-at-retirement", "REVOKED_KEY", "S5.", late, hubs=[routinely(HUB)])
