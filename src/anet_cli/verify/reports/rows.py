"""The rows of the HTML report's tables. Only what a finding proved is shown as a fact."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from anet_cli.common.terminal import counted
from anet_evidence import (
    Finding,
    Keyring,
    Message,
    Status,
    VerificationError,
    format_time,
    read_transcript,
)

from .listing import Row
from .markup import paragraphs, text
from .run import InputDigest
from .wording import CHECKS, FIELDS, KINDS, REASONS

RESULT_BYTES_SHOWN = 1024 * 1024
_SIGNERS = "provider", "signer", "witness", "aid"
_SEARCHED = "goal", "interaction_id", "requester", "receipt_cid", "chain_did", *_SIGNERS


def item_row(finding: Finding) -> Row:
    fields, status = finding.fields, finding.status
    kind = KINDS[finding.kind]
    signer = next(filter(None, map(fields.get, _SIGNERS)), None)
    time = fields.get("completed_at", fields.get("observed_at"))
    date = "" if time is None else _date(time, whole_day=fields.get("generation") == 2)
    if finding.reason:
        title = REASONS[finding.reason]
    else:
        title = text((fields.get("goal") or fields.get("interaction_id") or kind)[:200])
    notes = [text(finding.source)]
    if finding.duplicate:
        notes.append("repeated, counted once")
    if finding.reason is None and "result" in finding.not_checked:
        notes.append("result not checked")
    cells = (
        f"<td>{badge(status)}</td>"
        f'<td><bdi class="title">{title}</bdi><small><bdi>{"</bdi> · <bdi>".join(notes)}</bdi></small></td>'
        f"<td>{_short(signer) if signer else '<small>not proved</small>'}</td>"
        f"<td>{date[:16].replace('T', ' ')}</td>"
    )
    words = [finding.source, kind, finding.reason, finding.detail, date, *map(fields.get, _SEARCHED)]
    if finding.duplicate:
        words.append("repeated")
    return Row(cells, " ".join(word[:500] for word in words if word), status, "".join(_details(finding)))


def provider_row(aid: str, counts: Mapping[Status, int], keyring: Keyring) -> Row:
    try:
        history = keyring.history(aid)
    except VerificationError as fault:
        keys, more = f'<b class="refused">{text(fault.reason)}</b>', f"<p>{text(fault)}.</p>"
    else:
        keys = counted(len(history.states), "key event") + ", deactivated" * history.tip.deactivated
        states = (state._asdict() | {"key": state.key and state.key.hex()} for state in history.states)
        more = (
            f"<h3>Key history, generation {history.generation}</h3>{_key_states(states)}"
            '<p class="note">This is the longest history among the inputs. A later event may exist.</p>'
        )
    numbers = "".join(
        f'<td class="{status}">{counts[status]:,}</td>' if counts.get(status) else '<td class="none">0</td>'
        for status in Status
    )
    more += f'<button data-find="{text(aid)}">Show this provider’s items</button>'
    return Row(f"<td><code>{text(aid)}</code></td><td>{keys}</td>{numbers}", aid, more=more)


def input_row(given: InputDigest) -> Row:
    name = f"<bdi>{text(given.name)}</bdi>"
    cells = f"<td>{name}</td><td>{given.size:,}</td><td><code>{given.sha256}</code></td>"
    return Row(cells, f"{given.name} {given.sha256}")


def badge(status: Status) -> str:
    return f'<span class="badge {status}">{status.capitalize()}</span>'


def facts(values: Iterable[tuple[str, object]]) -> str:
    pairs = "".join(f"<dt>{label}</dt><dd>{text(value)}</dd>" for label, value in values)
    return f"<dl>{pairs}</dl>"


def _details(finding: Finding) -> Iterator[str]:
    if finding.reason:
        yield f'<p class="why"><b>{finding.reason}</b> <bdi>{text(finding.detail)}</bdi></p>'
    elif finding.detail:
        yield f"<p>{text(finding.detail)}</p>"
    yield _checks(finding.checked, finding.not_checked)
    if fields := finding.fields:
        yield f"<h3>{KINDS[finding.kind]}{', which did not pass' * bool(finding.reason)}</h3>"
        yield facts(_labelled(fields))
        if "states" in fields:
            yield _key_states(fields["states"])
        if "review" in fields:
            yield f"<h3>Signed review</h3>{facts(_labelled(fields['review']))}"
    if finding.result is not None:
        yield _result(finding.result, "attachments" in finding.checked)


@cache
def _checks(checked: tuple[str, ...], not_checked: tuple[str, ...]) -> str:
    def column(heading: str, style: str, names: tuple[str, ...]) -> str:
        lines = "".join(f"<li>{CHECKS[name]}</li>" for name in names)
        return f'<div><h3>{heading}</h3><ul class="{style}">{lines}</ul></div>' * bool(names)

    both = column("Checked", "held", checked) + column("Not checked", "open", not_checked)
    return f'<div class="columns">{both}</div>'


def _labelled(fields: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    for name, value in fields.items():
        if value is None or value == "" or name in ("states", "review"):
            continue
        if name.endswith("_at"):
            value = _date(value, whole_day=name == "completed_at" and fields.get("generation") == 2)
        elif isinstance(value, dict):
            value = ", ".join(f"{key} × {number:,}" for key, number in value.items())
        yield FIELDS.get(name) or name.replace("_", " ").capitalize(), value


def _date(time: int, *, whole_day: bool) -> str:
    return format_time(time)[: 10 if whole_day else None]


def _short(aid: str) -> str:
    # Every AID starts with the same seven characters.
    return f'<code title="{text(aid)}">{text(aid[:12])}…{text(aid[-6:])}</code>'


def _key_states(states: Iterable[Mapping[str, Any]]) -> str:
    names = {"icp": "Created", "rot": "Key rotated", "dip": "Deactivated"}
    lines = []
    for state in states:
        event = names.get(state["event_type"]) or f"Event {state['event_type']}"
        dated = f" at {format_time(state['timestamp'])}" if state["timestamp"] else ""
        standing = "current" if state["key"] else ""
        if state["retired_by"]:
            when = format_time(state["retired_at"]) if state["retired_at"] else "an unknown time"
            standing = f"retired by {state['retired_by']} at {when}"
        key = f"<small>Key <code>{state['key']}</code>, {standing}</small>" if state["key"] else ""
        witness = f"<small>Witness <code>{text(state['witness'])}</code></small>" if state["witness"] else ""
        lines.append(f"<li><b>{text(event)}</b>{dated}{key}{witness}</li>")
    return f'<ol class="history" start="0">{"".join(lines)}</ol>'


def _result(result: bytes, files_checked: bool) -> str:
    heading = "<h3>Signed result</h3>"
    if len(result) > RESULT_BYTES_SHOWN:
        heading += f'<p class="note">All {len(result):,} bytes were checked. The first MiB is shown.</p>'
    else:
        try:
            messages = read_transcript(result).messages
        except VerificationError:
            pass  # a result may be anything
        else:
            turns = "".join(_turn(message, files_checked) for message in messages)
            return f'<h3>Signed transcript, as the provider tells it</h3><ol class="talk">{turns}</ol>'
    return f"{heading}<pre>{paragraphs(result[:RESULT_BYTES_SHOWN].decode(errors='backslashreplace'))}</pre>"


def _turn(message: Message, files_checked: bool) -> str:
    files = "".join(
        f"<small>Attachment <bdi>{text(file.name)}</bdi>, {counted(file.size, 'byte')},"
        f" {'checked' if files_checked else 'file not checked'}: <code>{text(file.cid)}</code></small>"
        for file in message.attachments
    )
    body = f'<p dir="auto">{paragraphs(message.body)}</p>'
    return f'<li class="{message.sender}"><b>{message.sender.capitalize()}</b>{body}{files}</li>'
