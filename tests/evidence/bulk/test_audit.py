"""The library's audit: each record, and the checks between records."""

import io
import itertools
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anet_evidence import Finding, Policy, Summary, audit, check_files, cid, limits, read_receipt
from anet_evidence._bulk import inputs, run, schedule, spool
from anet_evidence._keys import signature
from anet_evidence._keys.ed25519 import signature_holds
from anet_evidence.signing import sign_review_attestation
from anet_evidence.testing import NOW, flip_bit, make_call, make_evidence, make_identity, make_ledger, rotated
from tests.support import VECTORS
from tests.support.evidence_files import b64, lines_of

OLD, NEW = make_evidence(), make_evidence(generation=2)
OTHER = make_identity("someone else")


def check(*records, **options):
    return audit([("r", lines_of(*records))], **options)


def reasons_of(*records, **options):
    return [finding.reason for finding in check(*records, **options)]


def without(record, *names):
    return {name: value for name, value in record.items() if name not in names}


def test_go_signed_records_pass_with_their_reviews():
    found = audit([VECTORS / "v1" / "go-signed.jsonl"])
    assert (bool(found), found.summary.verified, found.summary.content_checked) == (True, 40, 40)
    assert {finding.checked for finding in found} == {("signature", "result", "request", "review")}


def test_a_record_gets_the_verdict_of_its_receipt_alone():
    for line in (VECTORS / "v1" / "cases.jsonl").read_bytes().splitlines():
        case = json.loads(line)
        [finding] = audit([("case", line)], policy=Policy(at=case.get("at")))
        assert (finding.reason or "OK") in case["expect"], case["name"]


@pytest.mark.parametrize(
    "name",
    [
        *("interaction_id", "provider", "provider_aid", "requester", "requester_aid", "goal"),
        *("request_cid", "result_cid", "receipt_cid", "completed_at", "completed_day"),
    ],
)
@pytest.mark.parametrize("value", [OTHER.aid, ""])
def test_an_altered_unsigned_field_is_refused(name, value):
    for record in OLD.record(), without(OLD.record(), "request"):
        assert reasons_of(record | {name: value}) == ["CLAIM_MISMATCH"]


def test_true_unsigned_fields_pass():
    receipt = read_receipt(OLD.receipt)
    names = "requester", "request_cid", "result_cid", "completed_at"
    claims = {name: getattr(receipt, name) for name in names} | {
        "receipt_cid": receipt.cid,
        "completed_day": 20454,
    }
    assert reasons_of(OLD.record() | claims) == [None]


def test_a_goal_is_a_fact_only_when_proved():
    [proved] = check(without(OLD.record(), "request"), keep_content=True)
    assert (proved.fields["goal"], proved.result, "goal" in proved.checked) == (OLD.goal, OLD.result, True)
    [rebuilt] = check(without(NEW.record(), "request"))
    assert {"goal", "request", "binding"} <= set(rebuilt.checked)
    # Generation 2 has a nonce in the request, so without the result the goal cannot rebuild it.
    [unproved] = check(without(NEW.record(), "request", "result") | {"goal": "anything"}, keep_content=True)
    assert (unproved.reason, "goal" in unproved.not_checked, "goal" in unproved.fields) == (None, True, False)
    assert reasons_of(NEW.record() | {"goal": "anything"}) == ["CLAIM_MISMATCH"]


def test_generation_2_interaction_ids_are_opened_where_possible():
    altered = NEW.record() | {"interaction_id": "ix_other"}
    assert (
        reasons_of(altered, without(altered, "request"), without(altered, "result")) == ["CLAIM_MISMATCH"] * 3
    )
    assert reasons_of(altered, policy=Policy(interaction="ix_test")) == ["CLAIM_MISMATCH"]
    [sealed] = check(without(altered, "request", "result"))
    assert (sealed.reason, sealed.fields["interaction_id"], "interaction" in sealed.not_checked) == (
        None,
        None,
        True,
    )
    [opened] = check(NEW.record())
    assert opened.fields["interaction_id"] == "ix_test"


def test_a_missing_result_does_not_hide_a_refusal():
    bare, strict = without(OLD.record(), "result"), Policy(require_content=True)
    assert reasons_of(bare, policy=strict) == ["MISSING_INPUT"]
    assert reasons_of(bare | {"goal": "other"}, policy=strict) == ["CLAIM_MISMATCH"]
    assert reasons_of(bare | {"review": b64(flip_bit(OLD.review))}, policy=strict) == ["INVALID_SIGNATURE"]


def test_results_that_are_not_text():
    record = make_evidence(result=b"\xff\x00").record()
    assert reasons_of(record) == [None]
    assert reasons_of(record | {"result_base64": b64(b"\xff\x01")}) == ["RESULT_MISMATCH"]
    assert reasons_of(record | {"result": "something else to show"}) == ["CLAIM_MISMATCH"]
    assert reasons_of(OLD.record() | {"result_base64": ""}) == [None]


@pytest.mark.parametrize("evidence", [OLD, NEW], ids=["generation 1", "generation 2"])
def test_a_task_get_answer(evidence):
    held = {"receipt": b64(evidence.receipt), "provider_kel": b64(evidence.kel), "verified": "verified"}
    task = {"id": "ix_test", "metadata": {"anet.receipt": held | {"provider_aid": evidence.provider.aid}}}
    [finding] = audit([("task", json.dumps(task, indent=2).encode())])
    assert (finding.reason, "result" in finding.not_checked) == (None, True)
    assert reasons_of({"id": "ix_test", "metadata": {}}) == ["MISSING_INPUT"]
    assert reasons_of({"id": "ix_x", "metadata": {"anet.receipt": held | {"interaction_id": "ix_test"}}}) == [
        "CLAIM_MISMATCH"
    ]


def test_a_tools_result_in_an_event_stream_has_both_copies_checked():
    task = make_call().task()

    def reasons(shown):
        result = {"content": [{"type": "text", "text": json.dumps(shown)}], "structuredContent": task}
        stream = (
            f"event: message\r\ndata: {json.dumps({'jsonrpc': '2.0', 'id': 1, 'result': result})}\r\n\r\n"
        )
        return [finding.reason for finding in audit([("saved", stream.encode())])]

    assert reasons(task) == [None]
    assert reasons(OLD.record() | {"result": "forged"}) == [None, "RESULT_MISMATCH"]
    assert reasons("no such task") == [None, "UNREADABLE"]


def test_an_attested_review():
    hub = make_identity("hub", generation=2, hub=True)
    attestation = sign_review_attestation(hub, NEW.review, reviewer_tag=bytes(16), at=NOW)
    record = NEW.record() | {"attestation": b64(attestation)}
    assert reasons_of(record) == ["NO_KEY_HISTORY"]
    assert reasons_of(record, kel=hub.kel, policy=Policy(witnesses=[hub.aid])) == [None]
    assert reasons_of(record, kel=hub.kel, policy=Policy(witnesses=[OTHER.aid]))[0] == "POLICY_MISMATCH"
    assert reasons_of(record, kel=rotated(hub, emergency=True).kel) == ["RETIRED_KEY"]


def numbered(identity, name, **options):
    return make_evidence(identity, interaction_id=name, **options).record()


def run_of_everything():
    """Records, each with the reason that it must get when they are all audited together."""
    provider, forked, reviewer = make_identity("rotates"), make_identity("forks"), make_identity("reviewer")
    after, routine = rotated(provider), make_identity("routine", generation=2)
    late = NOW + 10**10
    return [
        (numbered(provider, "cut-off history"), "RETIRED_KEY"),
        (numbered(provider, "stolen key", completed_at=late), "REVOKED_KEY"),
        (numbered(after, "new key", completed_at=late), None),
        (without(numbered(after, "no history"), "provider_kel"), None),
        (numbered(after, "short history") | {"provider_kel": b64(provider.kel)}, None),
        (numbered(after, "broken history") | {"provider_kel": b64(flip_bit(after.kel, 30))}, "INVALID_KEL"),
        (numbered(routine, "before a routine rotation"), None),
        ({"receipt": "oA==", "provider_kel": b64(rotated(routine).kel)}, "MALFORMED"),
        (numbered(forked, "before the fork"), "KEL_FORK"),
        (without(numbered(forked, "forked elsewhere"), "provider_kel"), "KEL_FORK"),
        (numbered(rotated(forked, NOW - 1), "one branch"), "KEL_FORK"),
        (numbered(rotated(forked, NOW - 2), "other branch"), "KEL_FORK"),
        (numbered(OTHER, "twice", reply="yes"), "CONFLICT"),
        (numbered(OTHER, "twice", reply="no"), "CONFLICT"),
        (numbered(OTHER, "once"), None),
        (without(numbered(OTHER, "once"), "result"), None),
        (numbered(OTHER, "once") | {"result": "altered"}, "RESULT_MISMATCH"),
        (
            numbered(OTHER, "once", reply="x")
            | {"receipt": b64(flip_bit(make_evidence(OTHER, interaction_id="once", reply="x").receipt))},
            "INVALID_SIGNATURE",
        ),
        (numbered(OTHER, "old reviewer", requester=reviewer), "RETIRED_KEY"),
        (numbered(OTHER, "new reviewer", requester=rotated(reviewer)), None),
        (without(numbered(make_identity("stranger"), "unknown"), "provider_kel"), "NO_KEY_HISTORY"),
    ]


@pytest.mark.parametrize("seed", range(6))
def test_verdicts_do_not_depend_on_order_batches_or_workers(seed, monkeypatch):
    cases = run_of_everything()
    expected = check(*(record for record, _ in cases)).summary
    random.Random(seed).shuffle(cases)
    for module in inputs, run:
        monkeypatch.setattr(module, "PIECE_BYTES", 3000 * (seed + 1))
    monkeypatch.setattr(schedule, "_WORTH_SENDING_BYTES", 1000 * seed)
    monkeypatch.setattr(spool, "_HELD_BYTES", 5000)
    with ThreadPoolExecutor(3) as pool:
        found = check(*(record for record, _ in cases), executor=pool if seed % 2 else None)
    assert [(finding.source, finding.reason) for finding in found] == [
        (f"r:{line}", reason) for line, (_, reason) in enumerate(cases, 1)
    ]
    assert found.summary == expected
    assert (expected.total, expected.duplicates, expected.verified, expected.content_checked) == (20, 1, 6, 6)
    assert list(found.notable()) == [finding for finding in found if finding.reason]


def test_records_without_a_history_are_checked_by_the_executor(monkeypatch):
    monkeypatch.setattr(schedule, "_WORTH_SENDING_BYTES", 0)
    hub = make_identity("hub", generation=2, hub=True)
    attestation = b64(sign_review_attestation(hub, NEW.review, reviewer_tag=bytes(16), at=NOW))
    records = [numbered(OTHER, f"ix_{number}") for number in range(10)]
    records += [NEW.record() | {"attestation": attestation}]
    bare = [without(record, "provider_kel", "reviewer_kel") for record in records]
    signers, asked, threads = (OTHER, OLD.requester, NEW.provider, hub), [], []

    def fetch(aids):
        asked.append(aids)
        return [signer.history for signer in signers]

    def spy(*arguments):
        threads.append(threading.current_thread())
        return signature_holds(*arguments)

    monkeypatch.setattr(signature, "signature_holds", spy)
    with ThreadPoolExecutor(2) as pool:
        assert reasons_of(*bare, executor=pool, fetch=fetch) == [None] * 11
    assert asked == [{signer.aid for signer in signers}]
    assert len(threads) == 22  # each receipt with its review or attestation, and none twice
    assert threading.current_thread() not in threads


def test_a_record_that_needs_its_requesters_ledger_is_judged_once(monkeypatch):
    record, checked = without(NEW.record(), "rsalt", "review", "reviewer_kel"), []
    ledger = "ledger", make_ledger(NEW.requester, [NEW])
    options = {"kel": NEW.requester.kel, "policy": Policy(requesters={NEW.requester.aid})}

    def spy(key, message, sig):
        checked.append(message)
        return signature_holds(key, message, sig)

    monkeypatch.setattr(signature, "signature_holds", spy)
    receipt, _ = audit([("r", lines_of(record)), ledger], **options)
    assert (receipt.reason, receipt.requester) == (None, NEW.requester.aid)
    assert checked.count(read_receipt(NEW.receipt).preimage) == 1
    assert reasons_of(record, **options) == ["MISSING_INPUT"]
    assert reasons_of(record | {"result": "forged"}, **options) == ["RESULT_MISMATCH"]


def test_a_missing_file_is_found_in_findings_that_can_be_read_only_once():
    findings = iter(check(make_evidence(attachments={"a": b"a"}).record()))
    assert [finding.reason for finding in check_files([], findings)] == ["MISSING_FILE"]


def test_totals_are_those_of_the_findings():
    for records in itertools.combinations([record for record, _ in run_of_everything()[::2]], 2):
        found = check(*records)
        assert found.summary == Summary.of(found)


def test_a_routine_rotation_found_elsewhere_is_reported():
    first, _ = check(NEW.record(), numbered(rotated(NEW.provider), "later"))
    assert (first.reason, "date" in first.not_checked, first.fields["key_retired_at"]) == (
        None,
        True,
        NOW + 86_400_000,
    )


def test_generation_2_conflicts_and_repeats():
    found = check(NEW.record(), NEW.record(), make_evidence(generation=2, reply="6").record())
    assert [(finding.reason, finding.duplicate) for finding in found] == [
        ("CONFLICT", False),
        ("CONFLICT", False),  # only a copy that passes is a repeat
        ("CONFLICT", False),
    ]


def test_an_unproved_record_shows_no_fields():
    [finding] = check(OLD.record() | {"receipt": b64(flip_bit(OLD.receipt))})
    assert (finding.fields, finding.checked) == ({}, ())


RECORDS = [numbered(OTHER, f"ix_{number}", reply="数据 <&> \u2028 🙂") for number in range(3)]
RECORDS[1]["result"] += " "
FORMS = {
    "export": json.dumps({"results": RECORDS}, indent=2, ensure_ascii=False) + "\n\n",
    "compact export": json.dumps({"results": RECORDS}, separators=(",", ":")),
    "export with more members": json.dumps({"results": RECORDS, "note": {"a": [1]}}, indent="\t"),
    "export after other members": json.dumps({"note": 1, "results": RECORDS}, indent=0),
    "export among long members": json.dumps(
        {"é": {"results": 1}, "results": RECORDS, "n": "x" * 70_000}, indent=1
    ),
    "array": "\n " + json.dumps(RECORDS, indent=1),
    "lines": "\n\n".join(json.dumps(record, ensure_ascii=False) for record in RECORDS),
    "jq output": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "exports that each had a byte order mark": "\ufeff".join(
        json.dumps({"results": [record]}, indent=2) + "\n" for record in RECORDS
    ),
    "exports one after another": "".join(
        json.dumps({"results": [record]}, indent=2) + "\n" for record in RECORDS
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_how_an_export_was_saved_does_not_matter(form, encoding, newline):
    found = audit([("f", FORMS[form].replace("\n", newline).encode(encoding))])
    assert [finding.reason for finding in found] == [None, "RESULT_MISMATCH", None]


def test_a_bad_row_stops_no_other():
    good = lines_of(OLD.record())
    repeated = good.replace(b"{", b'{"result": "shown by other readers", ', 1)
    bad = [
        good[:100] + b"\n",
        b"\xff\n",
        b"7\n",
        repeated,
        b"[" * 100_000 + b"\n",
        b'{"receipt": 1}\n',
        b'{"results": []}\n',
    ]
    found = audit([("f", b"".join(row + good for row in bad))])
    expected = ["UNREADABLE"] * 4 + ["LIMIT_EXCEEDED", "MALFORMED", "MISSING_INPUT"]
    assert [finding.reason for finding in found][::2] == expected
    assert [finding.reason for finding in found][1::2] == [None] * 7


@pytest.mark.parametrize(
    "text",
    [
        FORMS["export"][:-10],
        FORMS["array"] + " trailing",
        FORMS["compact export"][:-1] + ', "results": [{"receipt": "oA=="}]}',
        FORMS["compact export"][:-1] + ', "receipt": "oA=="}',
        FORMS["compact export"][:-1] + ', "\\u0072eceipt": "oA=="}',
        FORMS["compact export"][:-1] + ', "kel": "oA=="}',
        FORMS["compact export"][:-1] + ' "note": 1}',
        json.dumps({"kel": "oA==", "results": RECORDS}, indent=1),
        json.dumps({"receipt": b64(OLD.receipt), "provider_kel": b64(OLD.kel), "results": RECORDS}),
        *("", " \n", "[]", '{"results": []}', '{"results": null}', "{}", "hello"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_damaged_or_empty_input_is_never_passed_over(text):
    found = audit([("good", lines_of(OLD.record())), ("f", text.encode())])
    assert found.summary.unchecked == 1


@pytest.mark.parametrize("indent", [0, 2, "\t"])
@pytest.mark.parametrize("before", [{}, {"count": 4}])
@pytest.mark.parametrize("damage", ['"ix_1"', '"ix_1,', '"ix_1", "goal": "twice",', '"ix_1"}]},'])
def test_a_damaged_record_in_an_export_stops_no_other(indent, before, damage):
    records = [numbered(OTHER, f"ix_{number}") for number in range(4)]
    text = json.dumps(before | {"results": records}, indent=indent).replace('"ix_1",', damage)
    found = [(finding.source, finding.reason) for finding in audit([("f", text.encode())])]
    if damage.endswith("}]},"):  # to any reader, the export ends there
        assert ("f", "UNREADABLE") in found
    else:
        assert found == [("f#0", None), ("f#1", "UNREADABLE"), ("f#2", None), ("f#3", None)]


def test_a_cut_off_export_does_not_hide_the_next():
    for cut in range(20, len(FORMS["export"]) - 3, 97):
        text = FORMS["export"][:cut] + "\n" + json.dumps({"results": [OLD.record()]}, indent=2)
        found = {(f.reason, f.fields.get("interaction_id")) for f in audit([("f", text.encode())])}
        assert {("UNREADABLE", None), (None, "ix_test")} <= found


@pytest.mark.parametrize("depth", [limits.JSON_DEPTH - 1, limits.JSON_DEPTH, 600, 985, 5000])
def test_deep_nesting_costs_only_its_row(depth):
    bare = lines_of(without(numbered(OLD.provider, "deep"), "provider_kel"))
    deep = bare.replace(b"{", b'{"note": ' + b"[" * depth + b"]" * depth + b", ", 1)
    expected = None if depth < limits.JSON_DEPTH else "LIMIT_EXCEEDED"
    found = audit([("r", deep + lines_of(OLD.record()))])
    assert [finding.reason for finding in found] == [expected, None]


def test_members_that_are_no_evidence_change_nothing():
    assert reasons_of(OLD.record() | {"task_id": "JOB-7", "id": 7, "completed_day": None}) == [None]


def test_given_histories_count_however_many_there_are(monkeypatch):
    cases = run_of_everything()
    bare = [without(record, "provider_kel", "reviewer_kel") for record, _ in cases]
    kels = [
        record.get(name)
        for record, why in cases
        for name in ("provider_kel", "reviewer_kel")
        if why != "INVALID_KEL"
    ]
    expected = list(check(*bare, kel=list(filter(None, kels))))
    assert {None, "KEL_FORK", "RETIRED_KEY", "UNKNOWN_AID"} <= {finding.reason for finding in expected}
    monkeypatch.setattr(run, "_HISTORIES_SENT", 1)
    assert list(check(*bare, kel=list(filter(None, kels)))) == expected


def test_a_line_past_the_limit_costs_only_itself(monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 10_000)
    monkeypatch.setattr(inputs, "PIECE_BYTES", 1000)
    records = OLD.record(), OLD.record() | {"pad": "x" * 10_000}, numbered(OTHER, "after")
    for encoding in "utf-8", "utf-16":  # the second cannot seek
        found = audit([("r", lines_of(*records).decode().encode(encoding))])
        assert {finding.source: finding.reason for finding in found} == {
            "r:1": None,
            "r:2": "LIMIT_EXCEEDED",
            "r:3": None,
        }


def test_a_document_past_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "JSON_DOCUMENT_BYTES", 1000)
    for encoding in "utf-8", "utf-16":
        assert [finding.reason for finding in audit([("f", FORMS["export"].encode(encoding))])] == [
            "LIMIT_EXCEEDED"
        ]


@pytest.mark.parametrize("options", [{"head": cid(b"")}, {"policy": Policy(witnesses=[OTHER.aid])}])
def test_an_expectation_that_nothing_can_meet_is_unchecked(options):
    assert reasons_of(OLD.record(), **options) == [None, "MISSING_INPUT"]


def test_no_input_is_no_pass():
    assert not audit([])


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.text(st.characters(), max_size=8)
    | st.sampled_from(list(OLD.record().values())),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["record", "seq", "anet.receipt"]), inner)
    ),
    max_leaves=4,
)
NAMES = [
    *OLD.record(),
    "result_base64",
    "attestation",
    "receipt_cid",
    "results",
    "entries",
    "kel",
    "id",
    "metadata",
]


@settings(max_examples=400)
@given(
    st.sampled_from([OLD.record(), NEW.record(), {}]),
    st.dictionaries(st.sampled_from(NAMES), JSON, max_size=3),
)
def test_any_record_gives_a_finding(record, changes):
    found = list(audit([("r", json.dumps(record | changes).encode())], keep_content=True))
    assert found
    assert all(isinstance(finding, Finding) for finding in found)


@given(
    st.sampled_from([b"", b"{", b"[", b"\xff\xfe", b"qwF", b"\x81", b'{"results":[']), st.binary(max_size=40)
)
def test_any_bytes_give_a_failure(start, rest):
    assert not audit([("r", start + rest)])


def test_records_in_memory_and_inputs_of_the_wrong_type():
    for held in [OLD.record()], (OLD.record(),), {"results": [OLD.record()]}:
        assert [(finding.source, finding.reason) for finding in audit([("rows", held)])] == [("rows#0", None)]
    for wrong in "results.json", ("name", io.BytesIO()), ("name", bytearray(b"{}")):
        with pytest.raises(TypeError, match="pathlib"):
            audit([wrong])


@settings(max_examples=300)
@given(st.sampled_from(list(FORMS)), st.data())
def test_no_slip_of_punctuation_hides_a_refusal(form, data):
    text = FORMS[form]
    for _ in range(data.draw(st.integers(1, 3))):
        place = data.draw(
            st.sampled_from([at for at, character in enumerate(text) if character in "{}[],\n"])
        )
        slip = data.draw(st.text('{}[],\n"', max_size=2))
        text = text[:place] + slip + text[place + data.draw(st.integers(0, 1)) :]
    assert not audit([("f", text.encode())])
