"""OpenFang's audit log: a hash chain that nobody signs."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Any, NamedTuple

from .._verdict import Check, Checks, Reason, VerificationError, malformed, sort_checks

_GENESIS = "0" * 64
_HASHED_TEXTS = ("timestamp", "agent_id", "action", "detail", "outcome")
# Fields are hashed with nothing between them, so strict syntax is all that holds their borders in place.
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.(\d{3}){1,3})?\+00:00", re.ASCII)
_HASH = re.compile("[0-9a-f]{64}")
_ACTIONS = {
    *("AgentKill", "AgentMessage", "AgentSpawn", "AuthAttempt", "CapabilityCheck", "ConfigChange"),
    *("FileAccess", "MemoryAccess", "NetworkAccess", "ShellExec", "ToolInvoke", "WireConnect"),
}


class VerifiedOpenFangLog(NamedTuple):
    """A consistent chain. Whoever can write the log can also rewrite it consistently."""

    first_seq: int  # above 0 for a window, whose first entry is only the anchor for the rest
    length: int
    tip_hash: str
    actions: Mapping[str, int]
    checked: Checks
    not_checked: Checks


def verify_openfang_log(
    log: Iterable[Mapping[str, Any]] | Mapping[str, Any], *, head: str | None = None
) -> VerifiedOpenFangLog:
    """Check the rows of `audit_entries` by ascending seq, or the parsed JSON export, whole or a window.

    Raises VerificationError, whose `position` is the first bad seq. `head` is a hash kept elsewhere,
    without which a cut-off end cannot show. A log with no entry to check is MISSING_INPUT.
    """
    if not isinstance(log, Mapping) and isinstance(log, Iterable):
        return _verify_entries(log, head, exported=False)
    if not isinstance(log, Mapping) or not isinstance(log.get("entries"), list):
        raise malformed("the audit export has no list of entries")
    proof = _verify_entries(log["entries"], head, exported=True)
    for name, fact in ("total", proof.first_seq + proof.length), ("tip_hash", proof.tip_hash):
        if name in log and log[name] != fact:
            detail = f"{name} is {log[name]!r:.80}, but the entries end at {fact}; export the log again"
            raise VerificationError(Reason.CLAIM_MISMATCH, detail)
    return proof


def _verify_entries(entries: Iterable[Any], head: str | None, *, exported: bool) -> VerifiedOpenFangLog:
    first_seq, seq, tip, head_found = 0, 0, _GENESIS, False
    actions = Counter[str]()
    for entry in entries:
        try:
            _check_fields(entry)
            if exported and seq == 0 and entry["seq"] > 0:
                first_seq = seq = entry["seq"]
            else:
                _check_link(entry, seq, tip, exported)
                actions[entry["action"]] += 1
        except VerificationError as fault:
            raise fault.within(f"entry {seq}", seq) from None
        seq, tip = seq + 1, entry["hash"]
        head_found = head_found or tip == head
    if head is not None and not head_found:
        if first_seq:
            raise VerificationError(Reason.BROKEN_CHAIN, f"no entry from {first_seq} on has the hash {head}")
        raise VerificationError(
            Reason.BROKEN_CHAIN, f"no entry has the hash {head}: the log is cut off or rewritten"
        )
    if not actions:
        raise VerificationError(Reason.MISSING_INPUT, "the audit log has no entry whose hash can be checked")
    checks = {Check.CHAIN: True, Check.ORIGIN: False, Check.LENGTH: head_found}
    if first_seq:
        checks[Check.START] = False
    return VerifiedOpenFangLog(first_seq, seq - first_seq, tip, dict(actions), *sort_checks(checks))


def _check_fields(entry: Any) -> None:
    if not isinstance(entry, Mapping) or type(entry.get("seq")) is not int or abs(entry["seq"]) >> 64:
        raise malformed("it has no 64-bit integer seq")
    for name in (*_HASHED_TEXTS, "hash"):
        if type(entry.get(name)) is not str:
            raise malformed(f"its {name} is missing or not text")
    if entry["action"] not in _ACTIONS:
        raise malformed(f"{entry['action']!r:.40} is not an OpenFang action")
    if not _TIMESTAMP.fullmatch(entry["timestamp"]):
        raise malformed(f"{entry['timestamp']!r:.60} is not a timestamp as OpenFang writes them")
    if not _HASH.fullmatch(entry["hash"]):
        raise malformed("its hash is not 64 lower-case hex digits")


def _check_link(entry: Mapping[str, Any], seq: int, tip: str, exported: bool) -> None:
    if entry["seq"] != seq:
        raise VerificationError(Reason.BROKEN_CHAIN, f"seq {entry['seq']} stands in its place")
    if entry.get("prev_hash", tip if exported else None) != tip:
        raise VerificationError(Reason.BROKEN_CHAIN, "it does not link to the entry before")
    text = "".join([str(seq), *(entry[name] for name in _HASHED_TEXTS), tip])
    if sha256(text.encode(errors="surrogatepass")).hexdigest() != entry["hash"]:
        raise VerificationError(Reason.BROKEN_CHAIN, "its content does not have its hash")
