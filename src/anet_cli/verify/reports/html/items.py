"""One finding as a client reads it: what it is, whose it is, and what of that is only claimed.

Every string that leaves here is printable, and none is HTML yet.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from anet_cli.common.terminal import counted, printable
from anet_evidence import Check, Finding, Kind, Reason, Status, format_time

from .wording import PARTS, RECORDED, REPEAT, SUBJECTS

MINUTE = 60_000
IDENTITY = re.compile("bafyrei[a-z2-7]{52}")
_DAY = 1440 * MINUTE
_TITLE_LENGTH, _NOTE_LENGTH = 200, 500
_SIGNERS = "provider", "signer", "witness", "auditor", "aid"
_DATES = "completed_at", "observed_at", "held_at", "issued_at"
_NAMED_BY_PATH = Kind.FILE, Kind.ARTIFACT
_POSITION = re.compile(r"(?::(\d+))?((?:#\d+)*)$")
_INDEX_IN_A_SENTENCE = re.compile(r"(?<=\S)#(\d+)(?=[ ,;]|$)")
# The verifier's own sentence says which value or file it was. For other reasons it only adds jargon.
_TOLD_IN_DETAIL = {
    Reason.POLICY_MISMATCH,
    Reason.CLAIM_MISMATCH,
    Reason.CONFLICT,
    Reason.DISPUTED,
    Reason.MISSING_INPUT,
    Reason.UNREADABLE,
    Reason.UNSUPPORTED,
    Reason.LIMIT_EXCEEDED,
}


class Context(NamedTuple):
    """What a worker needs of the run."""

    names: Mapping[str, str]
    odd_inputs: frozenset[str]  # files whose own names end like a position, as in `notes#2`
    is_brief: bool  # receipts that passed go without their transcripts


class Shape(NamedTuple):
    """What many items have in common."""

    subject: str
    status: str
    reason: Reason | None
    voucher: str | None
    is_party_proved: bool
    is_date_proved: bool
    checked: tuple[Check, ...]
    not_checked: tuple[Check, ...]


class Key(NamedTuple):
    """What the filters and the counts go by. Both read this, so that they cannot disagree."""

    shape: Shape
    party: str | None  # whose the object is, or claims to be
    provider: str | None
    minute: int | None


class Line(NamedTuple):
    """What an item's row says before it is unfolded."""

    source: str
    place: str  # its task, unless that is its title, and where it stands in the inputs
    title: str
    notes: list[str]
    date: str
    partner: tuple[str, str] | None  # another item's source, and the words of the link to it


def describe(finding: Finding, context: Context) -> tuple[Key, Line]:
    subject = _subject(finding)
    party, is_party_proved = _party(finding, subject)
    time, is_date_proved = _time(finding)
    shape = Shape(
        subject,
        REPEAT if finding.duplicate else finding.status,
        finding.reason,
        finding.fields.get("vouched_by"),
        is_party_proved,
        is_date_proved,
        finding.checked,
        finding.not_checked,
    )
    provider = _identity(finding.shows("provider"), context.names)
    key = Key(shape, _identity(party, context.names), provider, None if time is None else time // MINUTE)
    task = _task(finding)
    title = _own_title(finding, subject) or task or SUBJECTS[subject]
    where = _where(finding, subject, context)
    line = Line(
        printable(finding.source),
        f"{printable(_cut(task, _TITLE_LENGTH))} · {where}" if task and task != title else where,
        _one_line(title, _TITLE_LENGTH),
        [printable(_cut(note, _NOTE_LENGTH)) for note in _notes(finding, shape, context.names)],
        "" if time is None else date(time, whole_day=has_no_time_of_day(finding)),
        _partner(finding, context),
    )
    return key, line


def _where(finding: Finding, subject: str, context: Context) -> str:
    if finding.reason is Reason.MISSING_FILE:  # it is nowhere, and the link to its receipt says the rest
        return "not among the files"
    if finding.source == "(run)":
        return "the audit as a whole"
    return _place(finding.source, subject, context)


def _place(source: str, subject: str, context: Context) -> str:
    """`file:12#3` in words. People count from 1."""
    position = _POSITION.search(source)
    if position is None or subject in _NAMED_BY_PATH or source in context.odd_inputs:
        return printable(source)
    words = source[: position.start()]
    if position[1]:
        words += f", {'row' if subject == Kind.EXPECTATION else 'line'} {position[1]}"
    for index in position[2].split("#")[1:]:
        words += f", {'record' if subject == RECORDED else 'item'} {int(index) + 1}"
    return printable(words)


def looks_like_a_position(name: str) -> bool:
    return re.search(r"[:#]\d+$", name) is not None


def date(time: int, *, whole_day: bool = False) -> str:
    day = _day(time // _DAY)
    if whole_day:
        return day
    hour, minute = divmod(time % _DAY // MINUTE, 60)
    return f"{day} {hour:02}:{minute:02}"


def has_no_time_of_day(finding: Finding) -> bool:
    """A generation-2 receipt signs only a day, and an invoice row does not say which kind backs it."""
    return finding.shows("generation") == 2 or finding.kind is Kind.EXPECTATION


def short(party: str, names: Mapping[str, str]) -> str:
    """The auditor's name for a party, or enough of its identity to tell it from others."""
    if party in names:
        return printable(names[party])
    return f"{party[:13]}…{party[-6:]}" if IDENTITY.fullmatch(party) else party


@lru_cache(maxsize=4096)
def _day(number: int) -> str:
    return format_time(number * _DAY)[:10]


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}…"


def _one_line(text: str, length: int) -> str:
    """The details have the whole text, with its line breaks."""
    return printable(_cut(text, length).replace("\r\n", " ").replace("\n", " ").replace("\t", " "))


def _subject(finding: Finding) -> str:
    """The object that the verdict is about."""
    if finding.duplicate:
        return REPEAT
    if "failed_part" in finding.fields:
        return str(finding.fields["failed_part"])
    if finding.kind is Kind.EXPECTATION and "columns" not in finding.claimed:
        return RECORDED
    return finding.kind


def _party(finding: Finding, subject: str) -> tuple[str | None, bool]:
    fields, claimed = finding.fields, finding.claimed
    if subject == Check.REVIEW and "review" in fields:
        return fields["review"]["reviewer"], True
    if subject == Check.REVIEW:
        return claimed.get("reviewer"), False
    if subject in PARTS:
        return None, False
    for said in fields, claimed:
        for role in _SIGNERS:
            if said.get(role):
                return said[role], said is fields
    if finding.kind is Kind.SETTLEMENT and "payments" in fields:
        return fields["payments"][0]["hub"], True
    signers = claimed.get("signers", ())
    return signers[0] if len(signers) == 1 else None, False


def _identity(party: str | None, names: Mapping[str, str]) -> str | None:
    """A sheet may give a provider by the auditor's name for it, and a forger may give any text."""
    if not party or IDENTITY.fullmatch(party):
        return party or None
    named = [aid for aid, name in names.items() if name.casefold() == party.casefold()]
    return named[0] if len(named) == 1 else printable(_cut(party, _TITLE_LENGTH))


def _time(finding: Finding) -> tuple[int | None, bool]:
    fields = finding.fields
    for name in _DATES:
        if name in fields:
            return fields[name], Check.DATE not in finding.not_checked
    if finding.kind is Kind.SETTLEMENT and "payments" in fields:
        return fields["payments"][0]["settled_at"], Check.DATE not in finding.not_checked
    return finding.claimed.get("completed_at"), False


def _task(finding: Finding) -> str | None:
    if finding.interaction_id:
        return f"Task {finding.interaction_id}"
    claimed = finding.claimed.get("interaction_id")
    return f"Task {claimed} (unproved)" if claimed else None


def _own_title(finding: Finding, subject: str) -> str | None:
    fields = finding.fields
    if finding.kind in _NAMED_BY_PATH:
        return str(fields.get("name") or re.split(r"[/\\]", finding.source)[-1])
    if "length" in fields:
        return f"{SUBJECTS[subject]} of {counted(fields['length'], 'record')}"
    if subject == Kind.EXPECTATION:  # a sheet usually starts with the client's own number for the row
        known = "", *(finding.claimed.get(name) for name in ("interaction_id", "provider", "amount"))
        own_cells = ((name, cell.strip()) for name, cell in finding.claimed["columns"].items())
        return next((f"{name}: {cell}" for name, cell in own_cells if cell not in known), None)
    return finding.goal and finding.goal.strip()


def _notes(finding: Finding, shape: Shape, names: Mapping[str, str]) -> Iterator[str]:
    fields = finding.fields
    if "position" in fields:
        yield _first_bad_record(finding)
    if finding.reason and (detail := _plain_detail(finding, shape, names)):
        yield detail
    if shape.subject == Check.REVIEW and finding.shows("generation") == 2:
        yield "Its author would be the requester, whom this kind of review does not name"
    if shape.subject in PARTS:
        yield f"The receipt itself, by {short(fields['provider'], names)}, holds"
    if finding.result_status not in (None, "OK", "ok"):
        yield f"The signed outcome is {finding.result_status}, and not a success"
    if shape.voucher:
        yield f"Its key is retired, and {shape.voucher} vouches for it"
    if finding.reason is None and Check.RESULT in finding.not_checked:
        yield "The result was not checked"
    yield from map(capitalised, finding.notes)


def _first_bad_record(finding: Finding) -> str:
    position = finding.fields["position"]
    if finding.kind is Kind.OPENFANG:  # whose entries show their own numbers
        return f"The first bad entry is the one numbered {position}"
    line = re.match(r"record \d+ \(line (\d+)\)", finding.detail)
    return f"The first bad record is number {position + 1}" + (f", on line {line[1]}" if line else "")


def _plain_detail(finding: Finding, shape: Shape, names: Mapping[str, str]) -> str | None:
    is_a_question = finding.kind is Kind.EXPECTATION or finding.kind in _NAMED_BY_PATH
    if not (is_a_question or finding.reason in _TOLD_IN_DETAIL or shape.subject == Check.ATTACHMENTS):
        return None
    detail = re.sub(r"^record \d+ \(line \d+\): ", "", finding.detail)  # the row has said which
    if is_a_question and finding.reason not in (Reason.POLICY_MISMATCH, Reason.MISSING_FILE):
        # These quote no goal or file name, so a `#` can only be that of a receipt's source.
        detail = _INDEX_IN_A_SENTENCE.sub(lambda index: f" (item {int(index[1]) + 1})", detail)
    return IDENTITY.sub(lambda found: short(found[0], names), capitalised(detail))


def capitalised(sentence: str) -> str:
    """Unless it starts with a file's name or a member's, whose case matters."""
    first_word = sentence.partition(" ")[0]
    is_a_word = first_word.replace("'", "").isalpha() and first_word.isascii()
    return sentence[0].upper() + sentence[1:] if is_a_word else sentence


def _partner(finding: Finding, context: Context) -> tuple[str, str] | None:
    source = finding.fields.get("partner")
    if source is None:
        return None
    if finding.duplicate:
        relation = "Repeats"
    elif finding.reason is Reason.CONFLICT and finding.kind is Kind.RECEIPT:
        relation = "Conflicts with"
    elif finding.status is Status.VERIFIED:
        relation = "Backed by"
    else:
        relation = "See"
    return printable(source), f"{relation} {_place(source, Kind.RECEIPT, context)}"
