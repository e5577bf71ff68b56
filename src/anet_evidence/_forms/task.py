"""An A2A task as a record. Only its receipt is signed, so all else that it shows is content or a claim."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from .._encoding.cid import cid
from .._encoding.json_text import Number, require_plain_members
from .._encoding.json_writer import EXACT_INTEGERS, go_json, shortest_number, sorted_members
from .._encoding.wrapping import Wire, from_base64
from .._others.settlement import PaymentCopy, read_payment_copy
from .._receipts import record as record_form
from .._receipts.receipt import read_receipt
from .._receipts.record import MISMATCH_WARNING, Claim, Record, read_record
from .._receipts.task import Call, ShownFile, ShownMessage, Task
from .._verdict import VerificationError, malformed, missing, unreadable

RECEIPT = "anet.receipt"
PAYMENTS = "x402.payment.receipts"
EARLIER_STATUSES = "earlier status messages"  # of a task that was folded from an event stream
_PAYMENT_STATUS = "x402.payment.status"
_SETTLEMENT = "anet.settlement.receipt"
_CUT = "anet.truncated"
# Each claim in the metadata, and the fact that it repeats.
CLAIMS = {
    "anet.request_cid": "request_cid",
    "anet.result_cid": "result_cid",
    "anet.skill": "capability",
    "anet.effect_status": "status",
}
PARTIES = "anet.role", "anet.peer_aid"
_PEER_BY_ROLE = {"requester": "provider", "provider": "requester"}
_SENDERS = {"ROLE_USER": "requester", "ROLE_AGENT": "provider"}
_FILE_CIDS = "anet.cid", "anet.attachment_cid"
_PART_KINDS = {"text", "raw", "url", "data"}
# The members of each object. Any other is a remark, unless a reader could take it for evidence.
_MEMBERS = {
    "task": {"id", "artifacts", "history", "metadata", "status"},
    "status": {"state", "message"},
    "message": {"parts", "role", "taskId", "metadata"},
    "artifact": {"artifactId", "name", "parts"},
    "part": {*_PART_KINDS, "filename", "mediaType", "metadata"},
    "part's metadata": {*_FILE_CIDS, "anet.size"},
    "message's metadata": {PAYMENTS, _PAYMENT_STATUS},
    "metadata": {RECEIPT, *CLAIMS, *PARTIES, PAYMENTS, _PAYMENT_STATUS, _CUT, "anet.receipt_verified"},
    "receipt": {"receipt", "provider_kel", "verified", *record_form.CLAIMS},
    "payment": {"extensions"},
    "payment's extensions": {_SETTLEMENT},
}
_MISPLACED = {*record_form.SIGNED, *record_form.CONTENT, *record_form.OTHER_FORMS, *CLAIMS, "goal", "parts"}
# The order in which a node writes a result's members. Objects that are not listed are sorted.
_OFFER = dict.fromkeys(("scheme", "network", "amount", "asset", "payTo", "maxTimeoutSeconds", "extra"))
_QUOTE = {"x402Version": None, "error": None, "resource": dict.fromkeys(("url", "description", "mimeType"))}
_RESULT_ORDER: dict[str, Any] = {
    **dict.fromkeys(("capability", "status", "nonce", "verifiable", "metrics", "message", "evidence")),
    "payment_required": {**_QUOTE, "accepts": _OFFER, "extensions": None},
    "paid": dict.fromkeys(("transaction", "amount", "network", "receipt")),
}
_USE_FULL = "the node cut this task short; repeat `anet task get` with --full"


def is_task(value: Mapping[str, Any]) -> bool:
    return "id" in value and any(isinstance(value.get(name), dict) for name in ("metadata", "status"))


def read_task(task: Mapping[str, Any]) -> Record:
    """Sort the members of one parsed A2A task for `verify_record`, without checking any of them."""
    if not hasattr(task, "items"):
        raise TypeError(f"give one parsed task, such as a dict, not a {type(task).__name__}")
    return _TaskReader(_object(dict(task), "task")).record()


class _TaskReader:
    def __init__(self, task: dict[str, Any]) -> None:
        self._task = task
        self._metadata = _object(task.get("metadata"), "metadata")
        self._claims: list[Claim] = []
        self._payments: list[PaymentCopy] = []
        self._payment_statuses: list[Any] = []
        self._unprovable: list[str] = []

    def record(self) -> Record:
        metadata = self._metadata
        beside_receipt = self._receipt_members()
        record = read_record(beside_receipt)
        self._claim_id("id", self._task.get("id"))
        for member, fact in CLAIMS.items():
            self._claim(member, fact, metadata.get(member))
        peer = _PEER_BY_ROLE.get(str(metadata.get("anet.role")), "peer")
        self._claim("anet.peer_aid", peer, metadata.get("anet.peer_aid"))
        self._read_payments(metadata)
        if metadata.get("anet.unverified_receipts"):
            self._payment_statuses.append("unverified")
        status = _object(self._task.get("status"), "status")
        if status.get("state") is not None:
            state = str(status["state"]).removeprefix("TASK_STATE_").lower().replace("_", "-")
            self._claim("status.state", "state", state)

        # Notices stand in the place of a cut task's parts, and would be taken for forgeries.
        shown = Task(unprovable=[_USE_FULL]) if metadata.get(_CUT) else self._content(status, record.receipt)
        shown = shown._replace(payments=self._payments, payment_statuses=self._payment_statuses)
        is_disputed = "mismatch" in (metadata.get("anet.receipt_verified"), beside_receipt.get("verified"))
        warnings = [MISMATCH_WARNING] if is_disputed else []
        return record._replace(claims=[*self._claims, *record.claims], warnings=warnings, task=shown)

    def _receipt_members(self) -> dict[str, Any]:
        copies = [self._metadata[RECEIPT]] if self._metadata.get(RECEIPT) else []
        for artifact in _objects(self._task.get("artifacts"), "artifact"):
            if _artifact_id(artifact) == RECEIPT:  # before anet 0.2.0
                copies += [part.get("data") for part in _parts(artifact)]
        if not copies and self._metadata.get(_CUT):
            raise missing(_USE_FULL)
        if not copies:
            raise missing("the task holds no receipt: it has not ended, or was listed without its artifacts")
        if any(copy != copies[0] for copy in copies):
            raise unreadable("the task holds two different receipts")
        members = _object(copies[0], "receipt")
        return {name: value for name, value in members.items() if name in _MEMBERS["receipt"]}

    def _claim(self, member: str, fact: str, value: Any) -> None:
        if value is not None:
            self._claims.append((member, fact, value))

    def _claim_id(self, member: str, value: Any) -> None:
        if not isinstance(value, str):
            raise malformed(f'"{member}" must be a JSON string')
        self._claim(member, "interaction_id", value)

    def _read_payments(self, metadata: dict[str, Any]) -> None:
        if metadata.get(_PAYMENT_STATUS) is not None:
            self._payment_statuses.append(metadata[_PAYMENT_STATUS])
        for entry in _objects(metadata.get(PAYMENTS), "payment"):
            settlement = _object(entry.get("extensions"), "payment's extensions").get(_SETTLEMENT)
            self._payments.append(read_payment_copy({**entry, "receipt": settlement}))

    def _content(self, status: dict[str, Any], receipt: Wire) -> Task:
        result, rewritten, replies = None, None, []
        for artifact in _objects(self._task.get("artifacts"), "artifact"):
            name, parts = _artifact_id(artifact), _parts(artifact)
            if name == "anet.reply":
                replies.append(self._message("provider", parts))
            elif name == "anet.result" and result is None and len(parts) == 1 and "data" in parts[0]:
                result, rewritten = _rebuilt_result(parts[0]["data"], receipt)
                if artifact.get("name") != name:
                    self._claim("name", "capability", artifact.get("name"))
            elif name != RECEIPT:
                self._unprovable.append(f"nothing signed could show the artifact {name!r:.80}")

        call, history = None, []
        for message in _objects(self._task.get("history"), "message"):
            sender, parts = self._sender(message), _parts(message)
            # Earlier statuses of a payment have been overtaken, so only its settlements are held to it.
            earlier = _object(message.get("metadata"), "message's metadata")
            self._read_payments({PAYMENTS: earlier.get(PAYMENTS)})
            calls = [part for part in parts if _is_call(part.get("data"))]
            if call is None and sender == "requester" and calls:
                data = parts.pop(parts.index(calls[0]))["data"]
                files = tuple(_file(part) for part in parts if "url" in part or "raw" in part)
                parts = [part for part in parts if "text" in part or "data" in part]
                args = {} if data.get("args") is None else data["args"]
                call = Call(data["skill"], args, files, _has_doubtful_number(args))
            if parts:
                history.append(self._message(sender, parts))

        status_messages = []
        for message in _objects(self._task.get(EARLIER_STATUSES), "message"):
            earlier = _object(message.get("metadata"), "message's metadata")
            self._read_payments({PAYMENTS: earlier.get(PAYMENTS)})
            status_messages.append(self._message(self._sender(message), _parts(message)))
        if status.get("message") is not None:
            message = _object(status["message"], "message")
            self._read_payments(_object(message.get("metadata"), "message's metadata"))
            status_messages.append(self._message(self._sender(message), _parts(message)))
        status_messages = [each for each in status_messages if each.text or each.files]
        shown = Task(result, rewritten, call, replies, history, status_messages, unprovable=self._unprovable)
        return shown._replace(is_from_stream=EARLIER_STATUSES in self._task)

    def _sender(self, message: dict[str, Any]) -> str:
        if message.get("taskId") not in (None, self._task["id"]):
            self._claim_id("taskId", message["taskId"])
        if str(message.get("role")) not in _SENDERS:
            raise malformed('the role of a message must be "ROLE_USER" or "ROLE_AGENT"')
        return _SENDERS[message["role"]]

    def _message(self, sender: str, parts: list[dict[str, Any]]) -> ShownMessage:
        texts, files = [], []
        for part in parts:
            if "text" in part:
                texts.append(_text(part, "text"))
            elif "data" in part:
                self._unprovable.append("nothing signed could show the data in a message of this task")
            else:
                files.append(_file(part))
        return ShownMessage(sender, "\n".join(texts), tuple(files))


def _object(value: Any, what: str) -> dict[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise malformed(f"a task's {what} must be a JSON object")
    require_plain_members(value, _MEMBERS[what], what, _MISPLACED)
    return value


def _objects(values: Any, what: str) -> list[dict[str, Any]]:
    if not isinstance(values, list | None):
        raise malformed(f"a task's {what}s must be a JSON list")
    return [_object(value, what) for value in values or ()]


def _parts(holder: dict[str, Any]) -> list[dict[str, Any]]:
    parts = _objects(holder.get("parts"), "part")
    if any(len(_PART_KINDS & part.keys()) != 1 for part in parts):
        raise malformed("each part of a task must have exactly one of text, raw, url and data")
    return parts


def _artifact_id(artifact: dict[str, Any]) -> Any:
    return artifact.get("artifactId") or artifact.get("name")


def _text(part: dict[str, Any], name: str) -> str:
    text = part[name]
    if not isinstance(text, str):
        raise malformed(f'"{name}" must be a JSON string')
    return text


def _is_call(data: Any) -> bool:
    return isinstance(data, dict) and isinstance(data.get("skill"), str) and data.keys() <= {"skill", "args"}


def _file(part: dict[str, Any]) -> ShownFile:
    metadata = _object(part.get("metadata"), "part's metadata")
    cids = [_text(metadata, name) for name in _FILE_CIDS if name in metadata]
    sizes = [metadata["anet.size"]] if "anet.size" in metadata else []
    if "raw" in part:
        content = from_base64(_text(part, "raw"), "file")
        cids.append(cid(content))
        sizes.append(len(content))
    return ShownFile(part.get("filename"), part.get("mediaType"), tuple(sizes), tuple(cids))


def _rebuilt_result(data: Any, receipt: Wire) -> tuple[bytes, str | None]:
    """The bytes that the node parsed this from, and why honest data might give others."""
    unknown: list[str] = []
    ordered = _in_order(sorted_members(data), _RESULT_ORDER, unknown)
    may_be_rounded = _has_doubtful_number(data)
    result = _as_signed(_spellings(ordered, may_be_rounded), receipt)
    if unknown:
        return result, f"its member {unknown[0]!r:.60} is unknown"
    if may_be_rounded:
        return result, "a number in it may have been rewritten"
    return result, None


def _spellings(value: Any, may_be_rounded: bool) -> list[bytes]:
    """The same JSON value, in each way that Go may have written it."""
    spellings = [go_json(value)]
    if may_be_rounded:
        spellings.append(go_json(_as_go_spells_numbers(value)))
    # Go escapes this character only where it stands for bytes that were no UTF-8.
    spellings += [each.replace("\ufffd".encode(), rb"\ufffd") for each in spellings]
    return list(dict.fromkeys(spellings))


def _as_signed(spellings: list[bytes], receipt: Wire) -> bytes:
    """This only chooses. `verify_record` compares the bytes with what was signed."""
    with suppress(VerificationError):
        for other in spellings[1:]:
            if cid(other) == read_receipt(receipt).result_cid:
                return other
    return spellings[0]


def _as_go_spells_numbers(value: Any) -> Any:
    """Python saves 0.00005 as 5e-05. A number that a float would change stays as it is."""
    if isinstance(value, dict):
        return {name: _as_go_spells_numbers(member) for name, member in value.items()}
    if isinstance(value, list):
        return [_as_go_spells_numbers(item) for item in value]
    with suppress(VerificationError, ArithmeticError):
        if isinstance(value, Number) and Decimal(value.text) == Decimal(shortest_number(value)):
            return float(value)
    return value


def _in_order(value: Any, order: dict[str, Any] | None, unknown: list[str]) -> Any:
    if order is not None and isinstance(value, list):
        return [_in_order(item, order, unknown) for item in value]
    if order is None or not isinstance(value, dict):
        return value
    others = {name: member for name, member in value.items() if name not in order}
    unknown.extend(others)
    return {name: _in_order(value[name], order[name], unknown) for name in order if name in value} | others


def _has_doubtful_number(value: Any) -> bool:
    return any(map(_may_be_rounded, _numbers(value)))


def _numbers(value: Any) -> Iterator[int | float]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _numbers(member)
    elif isinstance(value, int | float):
        yield value


def _may_be_rounded(number: int | float) -> bool:
    """The node's A2A interface passes numbers through 64-bit floats, and other tools respell them."""
    try:
        is_respelled = isinstance(number, Number) and number.text != shortest_number(number)
    except VerificationError:
        return False
    return is_respelled or abs(number) >= EXACT_INTEGERS
