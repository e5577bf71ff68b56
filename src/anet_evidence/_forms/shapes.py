"""Telling JSON forms apart by their members, and taking the items out of each."""

import re
from collections.abc import Callable, Iterator, Set
from typing import Any, TypeAlias

from .._across.finding import Kind
from .._encoding.json_text import parse_json, require_plain_members
from .._others.listing import read_listing
from .._receipts.record import Record, read_record
from .._verdict import Reason, VerificationError, malformed, missing, unreadable
from .items import Item, OpenFangExport, Page, Signed, Unread
from .task import RECEIPT, is_task, read_task
from .texts import NOTE_LINE

Value: TypeAlias = dict[str, Any]
Items: TypeAlias = Iterator[tuple[str, Item]]
"""Each with its place in the value, such as "#3", or "" for the value itself."""

# Beside a wrapper's own members, these would look like evidence and go unchecked.
EVIDENCE_MEMBERS = {
    *("receipt", "interaction_id", "provider_kel", "review", "results", "tasks", "artifacts", "history"),
    *("entries", "kel", "attestations", "structuredcontent", RECEIPT),
}
NO_EVIDENCE = "this JSON is no kind of evidence"
_USE_EXPORT = "which leaves out the signed bytes; use `anet audit --export DIR`"
_USE_RESULTS = "which is unsigned; use `anet results`"
# Unsigned outputs, by the members that mark them. The first ones have members of the forms below too.
_LOOK_ALIKES: list[tuple[set[str], str]] = [
    ({"chain", "events", "summary"}, f"the output of `anet audit --json`, {_USE_EXPORT}"),
    ({"head", "records"}, f"the answer of the MCP tool `audit`, {_USE_EXPORT}"),
    ({"asset", "balance"}, "the output of `anet balance`, which is unsigned; use the hub's balance proof"),
    ({"hub_aid", "chain_ok"}, "the verdict of `anet audit-hub`; use the hub's /x402/issuance answer"),
]
_NOT_EVIDENCE: list[tuple[set[str], str]] = [
    ({"schema", "ok", "items"}, "a report of anet-verify; give the evidence that it is about"),
    ({"format", "sha256"}, "an export's manifest; give the whole folder"),
    ({"thread"}, f"the output of `anet thread`, {_USE_RESULTS}"),
    ({"inbox"}, f"the output of `anet inbox`, {_USE_RESULTS}"),
    ({"payments"}, f"the output of `anet payments`, {_USE_RESULTS}"),
    ({"from", "body"}, "part of a result; give the file with --result, beside its --receipt"),
    ({"v", "nonce", "messages"}, "a result; give it with --result, beside its --receipt"),
    ({"capability", "status", "verifiable"}, "a result; give it with --result, beside its --receipt"),
    ({"keys"}, "a list of unsigned keys; use the hub's /agents/AID/kel answer"),
    ({"seq", "id"}, "an unsigned copy of a record; use the hub's /x402/issuance, or `anet audit --export`"),
]
_ATTESTATION_COLUMNS = {"witness_aid": "witness"} | {
    n: n for n in ("chain_did", "seq", "head_id", "observed_at")
}


def items_in(value: Any) -> Items:
    """Whatever is no evidence, or cannot be read, comes out as Unread."""
    try:
        if isinstance(value, list):
            yield from _each(value, items_in)
        elif not isinstance(value, dict):
            raise unreadable(NO_EVIDENCE)
        elif is_record(value):
            yield "", record_in(value)
        elif is_task(value):
            yield "", _task_in(value)
        else:
            yield from _reader_of(value)(value)
    except VerificationError as fault:
        yield "", Unread(Kind.INPUT, fault)


def is_record(value: Value) -> bool:
    return "receipt" in value or "interaction_id" in value


def record_in(value: Value) -> Record | Unread:
    try:
        return read_record(value)
    except VerificationError as fault:
        return Unread(Kind.RECEIPT, fault, _signed_members(value, value.get("interaction_id")))


def _task_in(task: Value) -> Record | Unread:
    try:
        return read_task(task)
    except VerificationError as fault:
        members = task["metadata"].get(RECEIPT) if isinstance(task.get("metadata"), dict) else None
        return Unread(
            Kind.RECEIPT, fault, _signed_members(members if isinstance(members, dict) else {}, task["id"])
        )


def _signed_members(value: Value, interaction_id: Any) -> Record:
    texts = {name: member for name, member in value.items() if isinstance(member, str) and member}
    return Record(
        texts.get("receipt", ""),
        provider_kel=texts.get("provider_kel"),
        reviewer_kel=texts.get("reviewer_kel"),
        claims=[("interaction_id", "interaction_id", interaction_id)] if interaction_id else [],
    )


def _reader_of(value: Value) -> Callable[[Value], Items]:
    for members, what in _LOOK_ALIKES:
        if members <= value.keys():
            raise unreadable(f"this is not evidence, but {what}")
    for members, reader in _FORMS:
        if members <= value.keys():
            return reader
    for members, what in _NOT_EVIDENCE:
        if members <= value.keys():
            raise unreadable(f"this is not evidence, but {what}")
    raise unreadable(NO_EVIDENCE)


def _only(value: Value, own: Set[str]) -> None:
    require_plain_members(value, own, "JSON", EVIDENCE_MEMBERS)


def _each(values: Any, read: Callable[[Any], Items]) -> Items:
    if not values:
        raise missing("it holds no records")
    if not isinstance(values, list):
        raise unreadable(NO_EVIDENCE)
    for number, value in enumerate(values):
        for place, item in read(value):
            yield f"#{number}{place}", item


def _list_under(name: str, read: Callable[[Any], Items] = items_in) -> Callable[[Value], Items]:
    def read_list(value: Value) -> Items:
        _only(value, {name})
        return _each(value[name], read)

    return read_list


def _value_under(name: str) -> Callable[[Value], Items]:
    def read_value(value: Value) -> Items:
        _only(value, {name})
        return items_in(value[name])

    return read_value


def _tool_result(value: Value) -> Items:
    """An MCP tool gives its answer twice, and a reader may look at either copy."""
    _only(value, {"content", "structuredContent"})
    copies = [value["structuredContent"]] if "structuredContent" in value else []
    if not isinstance(value.get("content"), list | None):
        raise unreadable(NO_EVIDENCE)
    for block in value.get("content") or ():
        text = block.get("text") if isinstance(block, dict) else None
        if not isinstance(text, str):
            raise unreadable("the tool's result holds content that is not text")
        if not re.fullmatch(NOTE_LINE, text.strip().encode(errors="replace")):
            copies.append(parse_value(text, "text of the tool's result"))
    by_text: dict[str, Any] = {}  # `==` would take true for 1
    for copy in copies:
        by_text.setdefault(repr(copy), copy)
    distinct = list(by_text.values())
    return items_in(distinct[0] if len(distinct) == 1 else distinct)


def parse_value(text: str, what: str) -> Any:
    """Damaged JSON may be no evidence at all, so it is not called malformed evidence."""
    try:
        return parse_json(text, what)
    except VerificationError as fault:
        raise (unreadable(fault.detail) if fault.reason is Reason.MALFORMED else fault) from None


def _listing(entry: Any) -> Items:
    try:
        if not isinstance(entry, dict) or not entry.get("kel"):
            raise missing("the hub's entry holds no key history; use its /agents/AID/kel answer")
        yield "", read_listing(entry)
    except VerificationError as fault:
        yield "", Unread(Kind.KEL, fault)


def _agent(value: Value) -> Items:
    _only(value, {"agent", "reviews"})
    entry = value["agent"]
    # The reviews beside an agent are decoded and unsigned, as its name and rating are.
    for review in value["reviews"] if isinstance(value.get("reviews"), list) else ():
        if isinstance(review, dict) and "receipt" in review:
            raise unreadable("the reviews beside the agent hold receipts; give those as a list of their own")
    return _listing({**entry, "reviews": None} if isinstance(entry, dict) and value.get("reviews") else entry)


def _entries(value: Value) -> Items:
    _only(value, {"entries"})
    entries = value["entries"]
    if isinstance(entries, list) and any(isinstance(entry, dict) and "record" in entry for entry in entries):
        yield "", Page(entries)
    elif not entries and not value.keys() & {"total", "tip_hash"}:  # the page after the last
        yield "", Page([])
    else:
        yield "", OpenFangExport(value)


def _latest_epoch(value: Value) -> Items:
    _only(value, {"hub", "epoch", "record"})
    if not isinstance(value["epoch"], dict) or value["epoch"].keys() & {"hub", "record"}:
        raise malformed('"epoch" must be a JSON object of the signed columns')
    beside = {name: member for name, member in value.items() if name != "epoch"}
    if any(beside.get(name, member) != member for name, member in value["epoch"].items()):
        raise unreadable("the answer gives one column twice")
    yield "", Page([beside | value["epoch"]])


def _noted_balance(value: Value) -> Items:
    _only(value, {"record"})
    yield "", Page([value], shows_balance=True)


def _witnesses(value: Value) -> Items:
    _only(value, {"attestations", "chain_did"})

    def attestation(entry: Any) -> Items:
        if not isinstance(entry, dict) or not isinstance(entry.get("attestation"), str):
            raise malformed("each of a hub's witnesses must hold its signed attestation")
        _only(entry, {"attestation", *_ATTESTATION_COLUMNS})
        claims = {field: entry[name] for name, field in _ATTESTATION_COLUMNS.items() if name in entry}
        if "chain_did" in value and claims.setdefault("chain_did", value["chain_did"]) != value["chain_did"]:
            raise VerificationError(Reason.CLAIM_MISMATCH, "an attestation is listed under another chain")
        yield "", Signed(Kind.HEAD_ATTESTATION, entry["attestation"], claims)

    return _each(value["attestations"], attestation)


def _card_beside_aid(value: Value) -> Items:
    _only(value, {"card", "aid"})
    if not isinstance(value["card"], dict):
        raise unreadable(NO_EVIDENCE)
    yield "", Signed(Kind.CARD, value["card"], {"aid": value["aid"]} if "aid" in value else {})


def _signed(kind: Kind) -> Callable[[Value], Items]:
    def read(value: Value) -> Items:
        _only(value, set())
        yield "", Signed(kind, value)

    return read


def _lone_attestation(value: Value) -> Items:
    raise missing("an attestation can only be checked in a record, with its review and receipt")


# The members that mark each form. The first that fits counts.
_FORMS: list[tuple[set[str], Callable[[Value], Items]]] = [
    ({"results"}, _list_under("results")),
    ({"tasks"}, _list_under("tasks")),
    ({"kel"}, _listing),
    ({"entries"}, _entries),
    ({"structuredContent"}, _tool_result),
    ({"jsonrpc", "result"}, _value_under("result")),
    ({"task"}, _value_under("task")),
    ({"agent"}, _agent),
    ({"agents"}, _list_under("agents", _listing)),
    ({"hubs"}, _list_under("hubs", _listing)),
    ({"reviews"}, _list_under("reviews")),
    ({"attestations"}, _witnesses),
    ({"epoch", "record"}, _latest_epoch),
    ({"salt", "path"}, _signed(Kind.BALANCE_PROOF)),
    ({"record", "checked_at"}, _noted_balance),
    ({"payloadType", "payload"}, _signed(Kind.STATEMENT)),
    ({"signatures", "name"}, _signed(Kind.CARD)),
    ({"card"}, _card_beside_aid),
    ({"attestation"}, _lone_attestation),
    ({"content"}, _tool_result),
]
