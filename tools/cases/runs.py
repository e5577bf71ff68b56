"""Whole audits: the forms of anet 0.3, the rules between items, vouchers, and the user's questions."""

import json
from base64 import b64encode
from copy import deepcopy
from hashlib import sha256

from anet_evidence import Message, cid, read_receipt
from anet_evidence.signing import (
    sign_head_attestation,
    sign_ledger_record,
    sign_receipt,
    sign_review,
    sign_settlement,
    sign_statement,
    write_transcript,
)
from anet_evidence.testing import NOW, make_call, make_evidence, make_identity, make_ledger, rotated

from .cast import DAY, HUB, OTHER_HUB, RETIREMENT, case
from .hub_objects import AUDITOR, LISTING, text
from .ledgers import epochs

ACME, CLIENT, STRANGER = make_identity("acme"), make_identity("client"), make_identity("stranger")
TALK = make_evidence(generation=2, interaction_id="ix_talk", attachments={"a.txt": b"one"})
CALL = make_call(interaction_id="ix_call", args={"text": "a<b", "n": [1, 2.5]}, amount=2)
BUILD = make_evidence(
    ACME,
    requester=CLIENT,
    interaction_id="ix_1",
    goal="Build.",
    attachments={"app": b"app"},
    sent={"in": b"in"},
)


def run(name, expect, note, *inputs, kels=(), **members):
    """`expect` has a reason for each item, in order."""
    files = [each.decode() if isinstance(each, bytes) else json.dumps(each) for each in inputs]
    return case(name, expect, note, inputs=files, kels=list(kels) or None, **members)


def changed(value, *path_and_new):
    *path, last, new = path_and_new
    inner = copy = deepcopy(value)
    for step in path:
        inner = inner[step]
    inner[last] = new
    return copy


def bare(evidence, *also_without):
    left_out = "review", "reviewer_kel", *also_without
    return {name: value for name, value in evidence.record().items() if name not in left_out}


def ledger_of(owner, *events):
    lines, after = b"", None
    for event_type, payload in events:
        record = sign_ledger_record(owner, event_type, payload, at=NOW, after=after)
        lines, after = lines + record.line, (record.seq, record.id)
    return lines


def asked_and_accepted(evidence, **outcome):
    """A requester's two events about one task."""
    named = {"interaction_id": evidence.interaction_id}
    sent = named | {"provider_aid": evidence.provider.aid, "request_cid": cid(evidence.request)}
    accepted = named | {"result_cid": cid(evidence.result), "receipt_verified": "verified"} | outcome
    return ("anet.delegation.sent", sent), ("anet.result.accepted", accepted)


def settlement(payer, amount, payee=ACME):
    auth_id = cid(str(amount).encode())
    signed = sign_settlement(HUB, auth_id=auth_id, payer=payer.aid, payee=payee.aid, amount=amount, at=NOW)
    return {"transaction": auth_id, "receipt": text(signed)}


def paid_with(paid):
    result = json.dumps({"capability": "c", "status": "OK", "paid": paid}).encode()
    return bare(
        make_evidence(ACME, requester=CLIENT, interaction_id="ix_1", result=result), "goal", "request"
    )


def stream(*updates):
    return "".join(f"data: {json.dumps(each)}\n\n" for each in updates).encode()


def call_with(old, new):
    """A call whose signed result has other bytes in one place."""
    usual = make_call(interaction_id="ix_odd")
    result = usual.result.replace(old, new)
    return make_evidence(usual.provider, interaction_id="ix_odd", result=result, request=usual.request)


def events(task):
    updates = [
        {"task": {"id": task["id"], "history": task["history"], "status": {"state": "TASK_STATE_WORKING"}}},
        {"artifactUpdate": {"taskId": task["id"], "artifact": task["artifacts"][0]}},
        {"statusUpdate": {"taskId": task["id"], "status": task["status"], "metadata": task["metadata"]}},
    ]
    return "".join(
        f"data: {json.dumps({'jsonrpc': '2.0', 'id': 1, 'result': each})}\n\n" for each in updates
    ).encode()


def wrappers(task):
    return {
        "alone": task,
        "list": {"tasks": [task], "totalSize": 1},
        "mcp": {"content": [{"type": "text", "text": json.dumps(task)}], "structuredContent": task},
        "get-task": {"jsonrpc": "2.0", "id": 1, "result": task},
        "send-message": {"jsonrpc": "2.0", "id": 1, "result": {"task": task}},
        "rest": {"task": task},
        "events": events(task),
        "with-notes": f"→ sent\n{json.dumps(task, indent=2)}\npayment: Quoted 2 credits.\n".encode(),
        "with-notes-on-one-line": f"{json.dumps(task)}\nkept: 30 days\n".encode(),
    }


def task_cases():
    call, talk, data = CALL.task(), TALK.task(), ("artifacts", 0, "parts", 0, "data")
    forged = changed(call, *data, "metrics", "length", 6)
    for name, saved in wrappers(call).items():
        yield run(f"call-{name}", "OK", "", saved, policy={"require_content": True})
    for name, saved in wrappers(forged).items():
        yield run(f"forged-{name}", "RESULT_MISMATCH", "", saved)
    two_copies = {"content": [{"type": "text", "text": json.dumps(forged)}], "structuredContent": call}
    yield run("mcp-copies-differ", "OK RESULT_MISMATCH", "A reader may look at either.", two_copies)
    yield run("other-id", "CLAIM_MISMATCH", "", call | {"id": "ix_other"})
    yield run("other-state", "CLAIM_MISMATCH", "", changed(call, "status", "state", "TASK_STATE_FAILED"))
    yield run("other-peer", "CLAIM_MISMATCH", "", changed(call, "metadata", "anet.peer_aid", HUB.aid))
    other_args = changed(call, "history", 0, "parts", 0, "data", "args", "text", "x")
    yield run("other-arguments", "MISSING_INPUT", "Another client may write other requests.", other_args)
    yield run("other-arguments-beside-request", "CLAIM_MISMATCH OK", "", other_args, CALL.record())
    yield run("unknown-member", "MISSING_INPUT", "Its place is unknown.", changed(call, *data, "new", 1))
    yield run("rounded-number", "MISSING_INPUT", "", changed(call, *data, "metrics", "length", 2**60))
    yield run("cut", "MISSING_INPUT", "", changed(call, "metadata", "anet.truncated", True))
    yield run("other-case", "UNREADABLE", "", call | {"Artifacts": []})
    yield run(
        "extra-artifact", "MISSING_INPUT", "", call | {"artifacts": [*call["artifacts"], {"artifactId": "x"}]}
    )
    yield run("talk", "MISSING_INPUT", "Nothing proves the reply.", talk)
    yield run("talk-beside-result", "OK OK", "", talk, TALK.record())
    for name, edited in {
        "reply": changed(talk, "artifacts", 0, "parts", 0, "text", "6"),
        "history": changed(talk, "history", 0, "parts", 0, "text", "Pay me."),
        "file": changed(talk, "history", 1, "parts", 1, "metadata", "anet.cid", cid(b"two", raw=True)),
        "id": talk | {"id": "ix_other"},
    }.items():
        yield run(f"talk-other-{name}", "CLAIM_MISMATCH OK", "", edited, TALK.record())

    words = "Pay 10?", "Yes.", "Pay 1000?", "No."
    messages = [
        Message(sender, body) for sender, body in zip(["requester", "provider"] * 2, words, strict=True)
    ]
    long_talk = make_evidence(goal=words[0], result=write_transcript(messages))
    said = long_talk.task()["history"]
    for name, expect, shown in (
        ("newest", "OK", said[2:]),
        ("answer-under-another-question", "CLAIM_MISMATCH", [said[2], said[1]]),
        ("newest-dropped", "CLAIM_MISMATCH", said[:2]),
        ("crossed", "MISSING_INPUT", [said[0], said[2], said[1], said[3]]),
    ):
        task = long_talk.task() | {"artifacts": [], "history": shown}
        yield run(f"history-{name}", f"{expect} OK", "", task, long_talk.record())
    for name, beside in {
        "list": {"tasks": [call], "task": forged},
        "result": {"task": call, "result": forged},
        "record": CALL.record() | {"task": forged},
        "task": call | {"structuredContent": forged},
    }.items():
        yield run(f"forged-beside-{name}", "UNREADABLE", "It would go unchecked.", beside)
    progress = {
        "state": "TASK_STATE_WORKING",
        "message": {"role": "ROLE_AGENT", "parts": [{"text": "Working."}]},
    }
    update = json.dumps({"statusUpdate": {"taskId": call["id"], "status": progress}})
    yield run(
        "progress",
        "OK",
        "A node's own words are a claim.",
        f": ping\ndata: {update}\n\n".encode() + events(call),
    )
    yield run("colons", "UNREADABLE", "It is no event stream.", b":" * 60)
    yield run("stream-after-a-note", "OK", "", b"note: waiting\n" + events(call))
    yield run("record-behind-a-note", "OK UNREADABLE", "", json.dumps(call).encode() + b"\nnote: 50%\r{}\n")
    disputed = {"task": changed(call, "metadata", "anet.receipt_verified", "mismatch")}
    for name, expect, later in [
        ("objection", "DISPUTED", {"metadata": {"anet.receipt_verified": "verified"}}),
        ("ending", "UNREADABLE", {"status": {"state": "TASK_STATE_FAILED"}}),
    ]:
        taking_back = {"statusUpdate": {"taskId": call["id"], **later}}
        yield run(f"stream-takes-back-{name}", expect, "", stream(disputed, taking_back))
    for name, expect, shown in (
        ("its-start", "MISSING_INPUT", said[:1]),
        ("disorder", "CLAIM_MISMATCH", said[::-1]),
    ):
        watched = stream({"task": long_talk.task() | {"history": shown}})
        yield run(f"stream-shows-{name}", f"{expect} OK", "", watched, long_talk.record())

    for name, signed in ("replaced-bytes", rb'"\ufffd"'), ("small-number", b"0.00005"):
        odd = call_with(b'"length":5', b'"length":' + signed).task()
        yield run(f"respelled-{name}", "OK", "The value is the same.", odd)
    zero = json.dumps(call_with(b'"length":5', b'"length":-0').task()).replace('"length": 0', '"length": -0')
    yield run("negative-zero", "OK", "", zero.encode())
    exact = make_call(args={"n": 2**53 + 1})
    rounded = changed(exact.task(), "history", 0, "parts", 0, "data", "args", "n", 2**53)
    yield run("rounded-arguments", "MISSING_INPUT OK", "", rounded, exact.record())

    copy = "metadata", "x402.payment.receipts", 0
    yield run("payment", "OK", "", call, kels=[HUB.kel], policy={"witnesses": [HUB.aid]})
    yield run("payment-other-hub", "POLICY_MISMATCH", "", call, policy={"witnesses": [OTHER_HUB.aid]})
    yield run("payment-other-payer", "POLICY_MISMATCH", "", call, policy={"requesters": [CLIENT.aid]})
    yield run("payment-other-amount", "CLAIM_MISMATCH", "", changed(call, *copy, "amount", "200"))
    paid = json.loads(CALL.result)["paid"]
    outcome = json.dumps({"capability": "c", "status": "OK", "paid": paid}).encode()
    again = bare(make_evidence(generation=2, interaction_id="ix_again", result=outcome), "goal", "request")
    yield run("paid-twice", "CONFLICT CONFLICT", "", call, again)
    yield run("anothers-payment", "CLAIM_MISMATCH", "", bare(make_evidence(ACME, result=outcome), "goal"))

    failed = bare(make_call(status="FAILED"), "request")
    yield run("failure", "OK", "A receipt can cover a failure.", failed | {"state": "failed"})
    yield run("failure-as-completed", "CLAIM_MISMATCH", "", failed | {"state": "completed"})
    misquoted = make_evidence(goal="Pay 10.", result=make_evidence(goal="Pay 1000.").result)
    yield run("misquoted", "DISPUTED", "", bare(misquoted, "request"))
    yield run("reported-mismatch", "DISPUTED", "", TALK.record() | {"receipt_verified": "mismatch"})


def hub_cases():
    weeks, kels = epochs(HUB, 3), [HUB.kel]
    rows = [{"seq": r.seq, "id": r.id, "root": r.payload["root"], "record": text(r.wire)} for r in weeks]
    first, second = {"entries": rows[:2]}, {"entries": rows[2:]}
    yield run("pages", "OK OK", "", second, first, kels=kels)
    yield run("empty-last-page", "OK OK", "", first, {"entries": []}, kels=kels)
    yield run("empty-page", "MISSING_INPUT", "", {"entries": []}, kels=kels)
    yield run("fragment", "MISSING_INPUT", "It is no broken chain.", second, kels=kels)
    yield run("other-column", "CLAIM_MISMATCH", "", changed(first, "entries", 1, "root", "0" * 64), kels=kels)
    latest = {"hub": HUB.aid, "epoch": {"seq": 2, "outstanding": 5}, "record": rows[2]["record"]}
    yield run("latest", "OK OK", "", first, latest, kels=kels)
    yield run(
        "latest-other-total",
        "OK CLAIM_MISMATCH",
        "",
        first,
        changed(latest, "epoch", "outstanding", 1),
        kels=kels,
    )
    seen = {
        "witness_aid": ACME.aid,
        "seq": 2,
        "attestation": text(sign_head_attestation(ACME, weeks[2], at=NOW)),
    }
    witnesses, kels = {"chain_did": HUB.aid, "attestations": [seen]}, [HUB.kel, ACME.kel]
    yield run("witness-sees-more", "BROKEN_CHAIN OK", "", first, witnesses, kels=kels)
    yield run(
        "witness-other-seq", "CLAIM_MISMATCH", "", changed(witnesses, "attestations", 0, "seq", 1), kels=kels
    )
    forged = LISTING | {"aid": HUB.aid}
    hubs = {"hubs": [{"aid": HUB.aid, "kel": text(HUB.kel)}]}
    yield run(
        "listings", "OK OK CLAIM_MISMATCH OK", "", {"agent": LISTING}, {"agents": [LISTING, forged]}, hubs
    )
    yield run("not-evidence", "UNREADABLE", "", {"asset": "credit", "balance": 1, "entries": []})


def voucher_cases():
    later, old = rotated(ACME, RETIREMENT), bare(BUILD)
    kels, named = [later.kel, CLIENT.kel], {"requesters": [CLIENT.aid]}
    own = make_ledger(ACME, [BUILD])
    confirmed, clients = make_ledger(later, [], at=RETIREMENT, after=own), make_ledger(CLIENT, [BUILD])
    yield run("nothing", "RETIRED_KEY", "", old, kels=kels)
    receipt = read_receipt(BUILD.receipt)
    body = {
        name: getattr(receipt, name) for name in ("interaction_id", "requester", "request_cid", "result_cid")
    }
    again = {"receipt": text(sign_receipt(later, completed_at=NOW, **body))}
    yield run("same-body", "OK OK", "", old, again, kels=kels)
    yield run("providers-ledger", "OK OK", "", old, confirmed, kels=kels)
    yield run(
        "unconfirmed-ledger", "RETIRED_KEY RETIRED_KEY", "A thief can write that too.", old, own, kels=kels
    )
    yield run("beginning-of-a-ledger", "OK OK", "", own, confirmed, kels=kels)
    yield run("requesters-ledger", "OK OK", "", old, clients, kels=kels, policy=named)
    yield run(
        "unnamed-requester", "RETIRED_KEY OK", "A thief can be its own requester.", old, clients, kels=kels
    )
    too_late = make_ledger(CLIENT, [BUILD], at=RETIREMENT)
    yield run("accepted-too-late", "RETIRED_KEY OK", "", old, too_late, kels=kels, policy=named)
    forged = bare(make_evidence(ACME, requester=CLIENT, interaction_id="ix_1", goal="Build.", reply="forged"))
    yield run(
        "other-result",
        "RETIRED_KEY OK OK",
        "",
        forged,
        confirmed,
        clients,
        kels=kels,
        policy=named | {"providers": [ACME.aid]},
    )

    digest, kels = sha256(json.dumps(old).encode()).hexdigest(), [later.kel, AUDITOR.kel]
    early, late = (sign_statement(AUDITOR, {"q1": digest}, at=at) for at in (NOW + 1, RETIREMENT))
    auditors = {"auditors": [AUDITOR.aid]}
    yield run("statement", "OK OK", "", old, early, kels=kels, policy=auditors)
    yield run("unnamed-auditor", "RETIRED_KEY OK", "", old, early, kels=kels)
    yield run("statement-too-late", "RETIRED_KEY OK", "", old, late, kels=kels, policy=auditors)
    yield run("statement-of-another-file", "RETIRED_KEY OK", "", [old], early, kels=kels, policy=auditors)

    client_later = rotated(CLIENT, RETIREMENT + 2 * DAY)
    kels, reviewed = [later.kel, client_later.kel, AUDITOR.kel], BUILD.record()
    digest = sha256(json.dumps(reviewed).encode()).hexdigest()
    between = sign_statement(AUDITOR, {"q1": digest}, at=RETIREMENT + DAY)
    note = "The ledger vouches for the receipt, and the statement for the review."
    yield run(
        "ledger-and-statement", "OK OK OK", note, reviewed, confirmed, between, kels=kels, policy=auditors
    )
    review_again = make_evidence(
        ACME, requester=client_later, interaction_id="ix_1", goal="Build.", result=BUILD.result
    )
    exports = reviewed | again, reviewed | {"review": text(review_again.review)}
    yield run("both-signed-again", "OK OK", "Each party has signed its own part again.", *exports, kels=kels)

    first = make_identity("robbed", generation=2)
    stolen = rotated(first, NOW - DAY)
    kels, forged = [rotated(stolen, RETIREMENT, emergency=True).kel], make_ledger(stolen, [])
    sealed_by_older = make_ledger(first, [], at=NOW - 2 * DAY, after=forged)
    yield run("earlier-key", "RETIRED_KEY", "Only a later key confirms a ledger.", sealed_by_older, kels=kels)

    hidden, requester = bare(TALK), {"requesters": [TALK.requester.aid]}
    yield run("hidden-requester", "MISSING_INPUT", "", hidden, policy=requester)
    ledger = make_ledger(TALK.requester, [TALK])
    yield run(
        "hidden-requesters-ledger", "OK OK", "", hidden, ledger, kels=[TALK.requester.kel], policy=requester
    )


def across_cases():
    other = make_evidence(ACME, requester=CLIENT, interaction_id="ix_1", goal="Build.", reply="other")
    yield run("providers-ledger-differs", "CONFLICT OK", "", BUILD.record(), make_ledger(ACME, [other]))
    yield run("requesters-ledger-differs", "CONFLICT OK", "", BUILD.record(), make_ledger(CLIENT, [other]))
    said = {"interaction_id": "ix_1", "result_cid": cid(b"")}
    strangers = sign_ledger_record(STRANGER, "anet.interaction.receipt", said, at=NOW, after=None).line
    yield run("strangers-ledger", "OK OK", "", BUILD.record(), strangers, kels=[STRANGER.kel])
    second = b64encode(sign_review(CLIENT, BUILD.receipt, rating=1, created_at=NOW + DAY)).decode()
    yield run("two-reviews", "CONFLICT CONFLICT", "", BUILD.record(), BUILD.record() | {"review": second})
    yield run(
        "repeat-with-other-goal",
        "OK CLAIM_MISMATCH",
        "",
        BUILD.record(),
        bare(BUILD, "result", "request") | {"goal": "x"},
    )

    kels, named = [TALK.requester.kel], {"requesters": [TALK.requester.aid]}
    hidden = bare(TALK, "result", "request", "goal")
    for name, expect, record, outcome in [
        ("agrees", "OK OK", hidden, {}),
        ("disputes", "DISPUTED OK", hidden, {"receipt_verified": "mismatch"}),
        ("says-failed", "CLAIM_MISMATCH OK", hidden | {"state": "completed"}, {"state": "failed"}),
    ]:
        ledger = ledger_of(TALK.requester, *asked_and_accepted(TALK, **outcome))
        note = "The ledger is found by the request."
        yield run(f"hidden-id-ledger-{name}", expect, note, record, ledger, kels=kels, policy=named)

    other = make_evidence(generation=2, interaction_id="ix_talk", reply="other")
    ledger = make_ledger(TALK.provider, [other])
    yield run("hidden-id-ledger-differs", "CONFLICT OK", "", bare(TALK, "interaction_id"), ledger)
    signed = read_receipt(BUILD.receipt)
    as_did = sign_receipt(
        ACME,
        interaction_id="ix_1",
        requester=f"did:anet:{CLIENT.aid}",
        request_cid=signed.request_cid,
        result_cid=signed.result_cid,
        completed_at=NOW,
    )
    for name, expect, outcome in (
        ("agrees", "OK OK", {}),
        ("differs", "CONFLICT OK", {"result_cid": cid(b"")}),
    ):
        ledger = ledger_of(CLIENT, *asked_and_accepted(BUILD, **outcome))
        record = {"receipt": text(as_did)}
        yield run(f"did-requesters-ledger-{name}", expect, "", record, ledger, kels=[ACME.kel, CLIENT.kel])

    small, large, kels = settlement(CLIENT, 10), settlement(CLIENT, 1000), [HUB.kel, CLIENT.kel]
    ledger = ledger_of(CLIENT, ("anet.payment.settled", small | {"interaction_id": "ix_1", "verified": True}))
    yield run("payers-ledger-agrees", "OK OK", "", paid_with(small), ledger, kels=kels)
    yield run("payers-ledger-differs", "CONFLICT OK", "", paid_with(large), ledger, kels=kels)
    yield run("paid-by-another", "CLAIM_MISMATCH", "", paid_with(settlement(STRANGER, 10)), kels=kels)


def question_cases():
    record, acme = BUILD.record(), {"providers": [ACME.aid]}

    def ask(name, expect, *inputs, policy=acme, kels=(), **questions):
        return run(name, expect, "", *(inputs or [record]), policy=policy, kels=kels, questions=questions)

    yield ask("artifact", "OK OK", artifacts={"x": "app"}, goal=" Build.\n")
    yield ask("artifact-is-the-result", "OK OK", artifacts={"x": BUILD.result.decode()})
    yield ask("artifact-unknown", "OK NOT_DELIVERED", artifacts={"x": "other"})
    yield ask("artifact-of-the-requester", "OK NOT_DELIVERED", artifacts={"x": "in"})
    yield ask("artifact-other-goal", "OK POLICY_MISMATCH", artifacts={"x": "app"}, goal="Test.")
    misquoted = make_evidence(ACME, goal="Test.", result=BUILD.result)
    yield ask(
        "artifact-misquoted-goal",
        "OK DISPUTED",
        bare(misquoted, "goal", "request"),
        artifacts={"x": "app"},
        goal="Test.",
    )
    yield ask("artifact-of-anyone", "OK MISSING_INPUT", policy={}, artifacts={"x": "app"})
    yield ask(
        "artifact-of-a-stranger",
        "POLICY_MISMATCH NOT_DELIVERED",
        policy={"providers": []},
        artifacts={"x": "app"},
    )
    failure = make_call(ACME, requester=CLIENT, interaction_id="ix_2", status="FAILED")
    for name, saved in ("failure", bare(failure)), ("failure-without-result", bare(failure, "result")):
        yield ask(
            f"artifact-is-a-{name}", "OK NOT_DELIVERED", saved, artifacts={"x": failure.result.decode()}
        )

    yield ask("attachments", "OK", attachments={"renamed": "app"})
    yield ask("attachments-only-the-requesters", "MISSING_INPUT", attachments={"in": "in"})
    yield ask("attachments-altered", "RESULT_MISMATCH", attachments={"app": "other"})
    yield ask("attachments-none-listed", "OK MISSING_INPUT", bare(failure), attachments={"app": "app"})
    yield ask("files", "OK OK", files={"deep/app": "app"})
    yield ask("files-without-result", "OK MISSING_INPUT", bare(BUILD, "result"), files={})
    yield ask("files-altered", "OK NOT_DELIVERED MISSING_FILE", files={"app": "other"})
    yield ask("files-of-another-task", "OK NOT_DELIVERED MISSING_FILE", files={f"ix_{'0' * 32}/app": "app"})
    yield ask(
        "files-with-the-transcript-as-a-file",
        "OK OK MISSING_INPUT",
        bare(BUILD, "result"),
        files={"transcript": BUILD.result.decode()},
    )
    versions = make_evidence(
        ACME, interaction_id="second", attachments={"draft": b"draft", "final": b"final"}
    )
    both, refused = (record, bare(versions)), "NOT_DELIVERED " * 2
    in_place = {"ix_1/app": "app", "second/draft": "draft", "second/renamed": "final"}
    yield ask("files-by-task", "OK " * 5, *both, files=in_place)
    swapped = in_place | {"ix_1/app": "draft", "second/draft": "app"}
    yield ask(
        "files-swapped-between-tasks", f"OK OK {refused} OK MISSING_FILE MISSING_FILE", *both, files=swapped
    )
    yield ask(
        "files-swapped-in-a-task", f"OK {refused}", bare(versions), files={"draft": "final", "final": "draft"}
    )
    numbered = {"second/draft": "draft", "second/final": "final", "second/draft-1": "draft"}
    with_numbered = make_evidence(
        ACME,
        interaction_id="second",
        attachments={"draft": b"draft", "final": b"final"},
        sent={"draft-1": b"x"},
    )
    yield ask("files-numbered", "OK " * 4, bare(with_numbered), files=numbered)
    yield ask("files-named-after-another-task", "OK OK", files={f"ix_1/on-ix_{'0' * 32}": "app"})
    reused = make_evidence(ACME, interaction_id="third", sent={"x": b"draft", "y": b"final"})
    yield ask(
        "files-swapped-and-reused",
        f"OK OK {refused}",
        bare(versions),
        bare(reused),
        files={"draft": "final", "final": "draft"},
    )
    route = '[{"from":"Paris","to":"Rome"}]'
    yield ask("files-no-transcript", "OK", bare(make_evidence(ACME, result=route.encode())), files={})
    endless = failure.result[:-1] + b',"evidence":' + b"[" * 300
    yield ask(
        "artifact-is-an-unreadable-failure",
        "OK NOT_DELIVERED",
        bare(make_evidence(ACME, result=endless), "goal"),
        artifacts={"x": endless.decode()},
    )

    def sheet(*rows):
        return "\n".join(["interaction,provider,amount", *rows])

    yield ask("invoice", "OK OK", invoices=sheet(f"ix_1,{ACME.aid},7"))
    yield ask("invoice-invented", "OK NO_RECEIPT", invoices=sheet("ix_9"))
    yield ask("invoice-twice", "OK CLAIMED_TWICE CLAIMED_TWICE", invoices=sheet("ix_1", "ix_1"))
    yield ask("invoice-other-provider", "OK POLICY_MISMATCH", invoices=sheet(f"ix_1,{CLIENT.aid}"))
    yield ask("invoice-for-a-failure", "OK NOT_DELIVERED", bare(failure), invoices=sheet("ix_2"))
    yield ask(
        "invoice-forged-receipt", "RESULT_MISMATCH " * 2, record | {"result": "x"}, invoices=sheet("ix_1")
    )
    for amount, expect in ("2.00", "OK"), ("3", "POLICY_MISMATCH"), ("2.000", "UNREADABLE"):
        rows = sheet(f"ix_call,,{amount}")
        yield ask(
            f"invoice-of-{amount}", f"OK {expect}", CALL.task(), policy={}, kels=[HUB.kel], invoices=rows
        )
    unopened = bare(TALK, "result", "request")
    yield ask("invoice-unproved-id", "OK MISSING_INPUT", unopened, policy={}, invoices=sheet("ix_talk"))

    ledger = make_ledger(ACME, [BUILD, failure])
    yield ask("complete", "OK OK OK", record, bare(failure), ledger, complete=True)
    yield ask("incomplete", "OK OK NO_RECEIPT", record, ledger, complete=True)
    effect = {"interaction_id": "ix_2", "status": "FAILED", "result_cid": cid(failure.result)}
    failed = sign_ledger_record(ACME, "anet.capability.effect", effect, at=NOW, after=None).line
    yield ask(
        "invoice-failure-in-ledger",
        "OK OK NOT_DELIVERED",
        bare(failure, "result"),
        failed,
        invoices=sheet("ix_2"),
    )
    failed = ledger_of(CLIENT, *asked_and_accepted(BUILD, state="failed"))
    yield ask(
        "invoice-conversation-failed-in-ledger",
        "OK OK NOT_DELIVERED",
        record,
        failed,
        policy=acme | {"requesters": [CLIENT.aid]},
        invoices=sheet("ix_1"),
    )
    shown_as_failed = record | {"state": "failed"}
    yield ask("invoice-shown-as-failed", "OK NOT_DELIVERED", shown_as_failed, invoices=sheet("ix_1"))
    yield ask("artifact-shown-as-failed", "OK NOT_DELIVERED", shown_as_failed, artifacts={"x": "app"})
    yield ask("files-of-a-failure", "OK MISSING_FILE", shown_as_failed, files={})
    copies = record, bare(BUILD, "result") | {"state": "failed"}
    yield ask("invoice-one-copy-failed", "OK OK NOT_DELIVERED", *copies, invoices=sheet("ix_1"))
    yield ask("artifact-one-copy-failed", "OK OK NOT_DELIVERED", *copies, artifacts={"x": "app"})
    for name, event in {
        "quote": ("anet.capability.effect", {"status": "PAYMENT_REQUIRED"}),
        "canceled": ("anet.interaction.receipt", {"state": "canceled"}),
    }.items():
        said = event[1] | {"interaction_id": "ix_1", "result_cid": cid(BUILD.result)}
        inputs = bare(BUILD, "result"), ledger_of(ACME, (event[0], said))
        yield ask(f"invoice-{name}-in-ledger", "OK OK NOT_DELIVERED", *inputs, invoices=sheet("ix_1"))

    def settled(payer, interaction_id, *payments):
        tie = {"interaction_id": interaction_id, "verified": True}
        return ledger_of(payer, *(("anet.payment.settled", each | tie) for each in payments))

    first, second = settlement(CLIENT, 10), settlement(CLIENT, 20)
    inputs, kels = (paid_with(first), settled(CLIENT, "ix_1", first, second)), [HUB.kel, CLIENT.kel]
    for amount, expect in (30, "OK"), (10, "POLICY_MISMATCH"):
        rows = sheet(f"ix_1,,{amount}")
        yield ask(
            f"invoice-of-{amount}-paid-twice", f"OK OK {expect}", *inputs, policy={}, kels=kels, invoices=rows
        )
    yield ask(
        "invoice-beside-a-strangers-payment",
        "OK OK OK",
        bare(TALK),
        settled(STRANGER, "ix_talk", settlement(STRANGER, 1000, TALK.provider)),
        policy={},
        kels=[HUB.kel, STRANGER.kel],
        invoices=sheet("ix_talk,,10"),
    )
    yield ask(
        "complete-with-idle-ledger", "OK OK MISSING_INPUT", record, make_ledger(ACME, []), complete=True
    )
    yield ask("complete-without-ledger", "OK MISSING_INPUT", complete=True)


def cases():
    groups = {"task": task_cases, "hub": hub_cases, "voucher": voucher_cases, "across": across_cases}
    for prefix, group in (groups | {"question": question_cases}).items():
        for each in group():
            yield each | {"name": f"{prefix}-{each['name']}"}
