"""What an item's row unfolds to. As in `items`, every string is printable, and none is HTML."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from anet_cli.common.terminal import counted, printable
from anet_evidence import Finding, Kind, Message, VerificationError, read_transcript

from ..run import with_name
from .items import Context, Key, Line, date, has_no_time_of_day
from .wording import FIELDS, PARTS

RESULT_BYTES_SHOWN = 1024 * 1024
_UNSIGNED = Kind.EXPECTATION, Kind.FILE, Kind.ARTIFACT, Kind.OPENFANG
_SHOWN_ELSEWHERE = frozenset(
    ("review", "payments", "files", "attachments", "states", "columns", "partner", "failed_part", "position")
)
_OF_NO_USE_TO_A_CLIENT = frozenset(("generation", "key_state_seq", "ix_commit"))
_NOT_LISTED = _SHOWN_ELSEWHERE | _OF_NO_USE_TO_A_CLIENT
# They do not compress, and would be a third of a large report.
_NOT_LISTED_IN_BRIEF = _NOT_LISTED | {"request_cid", "result_cid"}
_QUANTITIES = "amount", "size", "length", "balance", "outstanding"

Facts = list[tuple[str, str]]
Turn = tuple[str, str, list[str]]  # the sender, the message, and a line for each attachment


class Details(NamedTuple):
    groups: list[tuple[str, Facts]]
    conversation: list[Turn] | None
    result: tuple[str, str] | None  # a heading, and a result that is no conversation
    technical: str  # the verifier's own words for a failure


def details(finding: Finding, key: Key, line: Line, context: Context) -> Details:
    is_brief = context.is_brief and finding.reason is None
    groups = [(heading, facts) for heading, facts in _groups(finding, key, line, context, is_brief) if facts]
    technical = printable(f"{finding.reason}: {finding.detail}") if finding.reason else ""
    result = finding.result
    if result is None or is_brief:
        return Details(groups, None, None, technical)
    heading = "Signed result"
    if len(result) > RESULT_BYTES_SHOWN:
        heading = f"The first MiB of the signed result. All {len(result):,} bytes were checked"
    elif conversation := _conversation(result):
        return Details(groups, conversation, None, technical)
    shown = _lines(result[:RESULT_BYTES_SHOWN].decode(errors="backslashreplace"))
    return Details(groups, None, (heading, shown), technical)


def key_history(states: list[Mapping[str, Any]]) -> Facts:
    names = {"icp": "First key", "rot": "New key", "dip": "Identity closed"}
    facts = []
    for state in states:
        words = date(state["timestamp"]) if state["timestamp"] else "undated"
        if state["retired_by"]:
            words += f", retired {date(state['retired_at']) if state['retired_at'] else 'at an unknown time'}"
            words += f" by {state['retired_by']}"
        elif state["key"]:
            words += ", current"
        facts.append((names.get(state["event_type"], "Other event"), printable(words)))
    return facts


def _groups(
    finding: Finding, key: Key, line: Line, context: Context, is_brief: bool
) -> Iterator[tuple[str, Facts]]:
    fields, claimed, names = finding.fields, finding.claimed, context.names
    hidden = _NOT_LISTED_IN_BRIEF if is_brief else _NOT_LISTED
    if fields.get("goal") == line.title:
        hidden |= {"goal"}
    if key.shape.is_party_proved and key.party == key.provider:
        hidden |= {"provider"}  # the page has each party once, and shows it from there
    whole_day = has_no_time_of_day(finding)
    heading = "What was found" if finding.kind in _UNSIGNED else "What was signed"
    if key.shape.subject in PARTS:
        heading = "The receipt, which holds"
    yield heading, _facts(fields, names, hidden, whole_day)
    if "review" in fields:
        yield "Signed review", _facts(fields["review"], names, whole_day=whole_day)
    if "states" in fields:
        yield "Keys", key_history(fields["states"])
    if "files" in fields:
        yield "Attached files", list(map(_file, fields["files"]))
    for payment in fields.get("payments", ()):
        yield "Payment, signed by the hub", _facts(payment, names)
    if "columns" in claimed:
        cells = claimed["columns"].items()
        yield "What the sheet says", [(printable(name), _lines(cell)) for name, cell in cells]
    elif claimed:
        yield "What it claims, unproved", _unattributed(_facts(claimed, names, whole_day=whole_day))
        for payment in claimed.get("payments", ()):
            yield "Payment that it claims, unproved", _unattributed(_facts(payment, names))


def _unattributed(facts: Facts) -> Facts:
    """Without a good signature, nobody is known to say them."""
    return [(label.partition(", says ")[0], value) for label, value in facts]


def _facts(
    values: Mapping[str, Any],
    names: Mapping[str, str],
    hidden: frozenset[str] = _NOT_LISTED,
    whole_day: bool = False,
) -> Facts:
    facts = []
    for name, value in values.items():
        if name in hidden or value is None or value == "":
            continue
        if isinstance(value, str):
            shown = with_name(value, names)
        elif name.endswith("_at"):
            shown = date(value, whole_day=whole_day and name in ("completed_at", "created_at"))
        elif isinstance(value, Mapping):
            shown = "\n".join(printable(f"{what}: {amount}") for what, amount in value.items())
        elif isinstance(value, list | tuple):
            shown = "\n".join(printable(with_name(str(each), names)) for each in value)
        else:
            shown = f"{value:,}" if name in _QUANTITIES else str(value)
        facts.append((FIELDS.get(name) or name.replace("_", " ").capitalize(), _lines(shown)))
    return facts


def _file(listed: Mapping[str, Any]) -> tuple[str, str]:
    found = f"matches {listed['path']}" if "path" in listed else "not checked"
    words = f"{listed['name']}, {counted(listed['size'], 'byte')}: {found}"
    return f"From the {listed['sender']}", printable(words)


def _conversation(result: bytes) -> list[Turn] | None:
    try:
        return list(map(_turn, read_transcript(result).messages))
    except VerificationError:
        return None  # a result may be anything


def _turn(message: Message) -> Turn:
    files = [
        printable(f"Attached: {file.name}, {counted(file.size, 'byte')}") for file in message.attachments
    ]
    return message.sender, _lines(message.body), files


def _lines(text: str) -> str:
    return printable(text, keep_newlines=True)
