"""No single changed content or claim value goes unreported, in any form that passes."""

import json
import random

import pytest

from anet_evidence import audit
from tests.support import VECTORS
from tests.support.verdicts import read_lines
from tools.cases import hub_objects
from tools.cases.cast import HUB
from tools.cases.runs import BUILD, CALL, TALK, changed

RUNS = {
    case["name"]: list(map(json.loads, case["inputs"]))
    for case in read_lines(VECTORS / "runs.jsonl")
    if case["name"] in ("hub-pages", "hub-latest")
}
KELS = [HUB.kel, hub_objects.AGENT.kel, hub_objects.AUDITOR.kel]
FORMS = {
    "record 1": [BUILD.record()],
    "record 2": [TALK.record()],
    "call": [CALL.task()],
    "conversation": [TALK.task(), TALK.record()],
    "listing": [hub_objects.LISTING],
    "card": [hub_objects.CARD],
    "balance": [hub_objects.BALANCE],
    "statement": [hub_objects.STATEMENT],
    "page": RUNS["hub-pages"],
    "latest epoch": RUNS["hub-latest"][::-1],
}
UPSTREAM_FORMS = [
    ("results.json",),
    ("v02-results.json",),
    ("task-cap.json",),
    ("task-text.json", "results.json"),
    ("task-provider-side.json", "results.json"),
    ("hub-agent.json",),
    ("hub-issuance.json",),
    ("hub-supply.json", "hub-issuance.json"),
    ("hub-witnesses.json",),
    ("balance-proof.json",),
    ("upstream/golden-card.json",),
    ("fed-reviews.json",),
]
# Of the node's own bookkeeping, or of the protocol. No output gives any of them as a fact.
REMARKS = {
    *("reviewed", "receipt_verified", "verified", "anet.receipt_verified", "anet.settlement_verified"),
    *("contextId", "messageId", "timestamp", "anet.state_seq", "anet.content_expires_at", "url", "note"),
    *("format", "fed_seq", "cursor", "ledger_hw"),
}


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, key))
    else:
        yield path, value


def other_values(value, chance):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [value + 1, value * 10 + 7]
    place = chance.randrange(len(value))
    letter = "b" if value[place].lower() == "a" else "a"
    return [value[:place] + letter + value[place + 1 :], value + "x"]


def verdicts(inputs, kels):
    findings = audit([(str(number), json.dumps(each).encode()) for number, each in enumerate(inputs)], kels)
    return [(finding.reason, finding.not_checked, finding.claimed) for finding in findings]


def is_remark(path, first):
    in_task = "artifacts" in path or "history" in path
    is_of_data = in_task and path[-1] == "mediaType" and "filename" not in str(first)
    is_label = in_task and path[-1] == "name" and "anet.reply" in str(first)
    return path[-1] in REMARKS or is_of_data or is_label


def unreported_changes(inputs, kels):
    chance, (first, *others) = random.Random(1), inputs
    before = verdicts(inputs, kels)
    assert not any(reason for reason, _, _ in before)
    for path, value in leaves(first):
        for other in () if is_remark(path, first) else other_values(value, chance):
            after = verdicts([changed(first, *path, other), *others], kels)
            # Members that only a hub vouches for are listed as not checked, changed or not.
            is_listed = "listing" in after[0][1] and path[-1] in ("name", "keys")
            if after == before and not is_listed:
                yield path, other


@pytest.mark.parametrize("form", FORMS)
def test_our_own_forms(form):
    assert list(unreported_changes(FORMS[form], KELS)) == []


@pytest.mark.parametrize("names", UPSTREAM_FORMS, ids=lambda names: names[0])
def test_the_forms_of_later_releases(names, interop):
    folder = interop / "forms"
    inputs = [json.loads((folder / name).read_bytes()) for name in names]
    assert list(unreported_changes(inputs, [path.read_bytes() for path in folder.glob("*.kel.b64")])) == []
