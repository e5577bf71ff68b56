"""The sections between the verdict and the list of items. One that has nothing to show yields nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from anet_cli.common.terminal import counted, printable
from anet_evidence import Check, Keyring, Kind, Reason, Status, VerificationError

from ..markup import text
from ..run import Run
from .batch import FILE_COLUMNS, INVOICE_COLUMNS, PAYMENT_COLUMNS
from .details import key_history
from .items import Shape, date
from .survey import Problem, Sample, Survey
from .tables import ITEM_COLUMNS, ROWS_AT_MOST, badge, count_link, facts, link, party, row, table
from .wording import CHECKS, KINDS, PARTS, REASONS, problem

_FAILURES_SHOWN = 3  # of each problem, on screen
_WORST_FIRST = Status.REFUSED, Status.UNCHECKED, Status.VERIFIED
_OVERVIEW_COLUMNS = "Problem", "Status", "Items"
_PROVIDER_COLUMNS = "Provider", "Verified", "Refused", "Unchecked", "Failed beside them"


def note(words: str) -> str:
    return f'<p class="note">{words}</p>'


def failures(survey: Survey) -> Iterator[str]:
    def worst_first(found: Problem) -> tuple[int, int, str]:
        return _WORST_FIRST.index(found[1].status), -len(survey.failures[found]), problem(*found)

    problems = sorted(survey.failures, key=worst_first)
    if len(problems) > 2:  # more than one screen shows
        overview = [_overview_row(*found, len(survey.failures[found])) for found in problems]
        yield from table("overview", _OVERVIEW_COLUMNS, overview, shown=len(overview))
    for subject, reason in problems:
        rows = survey.failures[subject, reason]
        filters = {"reason": reason, "kind": subject}
        yield (
            f'<article class="{reason.status}"><header>{badge(reason.status)}'
            f"<h3>{problem(subject, reason)}</h3>{link(counted(len(rows), 'item'), **filters)}</header>"
        )
        yield note(REASONS[reason].meaning)
        more = link(f"Show all {len(rows):,}", **filters)
        yield from table("lines", ITEM_COLUMNS, rows[:ROWS_AT_MOST], shown=_FAILURES_SHOWN, more=more)
        if overflow := rows[ROWS_AT_MOST:]:
            # A browser with script keeps this as text, and stays quick. report.js adds it for printing.
            yield "<noscript>"
            yield from table("lines", ITEM_COLUMNS, overflow, shown=0, more=more)
            yield "</noscript>"
        yield "</article>"


def _overview_row(subject: str, reason: Reason, number: int) -> str:
    cells = problem(subject, reason), badge(reason.status), count_link(number, reason=reason, kind=subject)
    return row(_OVERVIEW_COLUMNS, cells)


def invoices(survey: Survey) -> Iterator[str]:
    counts = survey.invoices.counts
    if counts:
        backed = count_link(counts[Status.VERIFIED], kind=Kind.EXPECTATION, status=Status.VERIFIED)
        rows = link(counted(counts.total(), "row"), kind=Kind.EXPECTATION)
        yield note(
            f"A receipt backs {backed} of the sheet’s {rows}. “Paid” is what a hub signed for the task."
        )
        yield from _sample("invoices", INVOICE_COLUMNS, survey.invoices)


def files(survey: Survey) -> Iterator[str]:
    counts = survey.files.counts
    if counts:
        yield note(
            f"A receipt backs {counts[Status.VERIFIED]:,} of {counted(counts.total(), 'file')}."
            " Files are matched by their content, and may have been renamed."
        )
        yield from _sample("files", FILE_COLUMNS, survey.files)


def _sample(name: str, columns: tuple[str, ...], sample: Sample) -> Iterator[str]:
    yield from table(name, columns, sample.worst_first())
    if sample.counts.total() > ROWS_AT_MOST:
        yield note(f"This table has the first {ROWS_AT_MOST:,}. The list of items has them all.")


def payments(run: Run, survey: Survey) -> Iterator[str]:
    if not survey.payments:
        return
    names, columns = run.policy.names, ("Paid to", "Through the hub", "Total")
    yield note(
        "A payment counts, once, if its hub’s signature held and the item that shows it passed. Amounts are"
        " in each hub’s own credits. An unproved payment is in no total."
    )
    totals = [
        row(columns, (party(printable(payee), names), party(hub, names), f"{amount:,}"))
        for payee, amounts in run.summary.paid.items()
        for hub, amount in amounts.items()
    ]
    if totals:
        yield from table("paid", columns, totals)
    yield "<h4>Each payment</h4>"
    unproved_first = sorted(survey.payments.values(), key=lambda payment: payment.is_proved)
    yield from table("payments", PAYMENT_COLUMNS, [payment.html for payment in unproved_first])
    if len(survey.payments) == ROWS_AT_MOST:
        yield note(f"This table stops at {ROWS_AT_MOST:,} payments. The totals count them all.")


def vouchers(run: Run) -> Iterator[str]:
    columns = "Vouched for by", "Verified items"
    rows = [
        row(
            columns, (text(voucher.capitalize()), count_link(number, voucher=voucher, status=Status.VERIFIED))
        )
        for voucher, number in run.summary.by_voucher.items()
    ]
    if rows:
        yield note(
            "These items were signed with a key that has since been retired, and a thief of such a key could"
            " backdate. They pass because something that a thief could not have made records them."
        )
        yield from table("vouchers", columns, rows)


def providers(run: Run, survey: Survey) -> Iterator[str]:
    tallies = defaultdict[str, Counter[Shape]](Counter)
    for (provider, shape), number in survey.by_provider.items():
        tallies[provider][shape] = number
    if not tallies:
        return

    def worst_first(provider: str) -> tuple[list[int], str]:
        statuses = _receipts(tallies[provider])
        return [-statuses[status] for status in _WORST_FIRST], provider

    yield note(
        "Receipts by their provider. An unproved one only claims to be that provider’s, and anyone may have"
        " made it. A review, file or payment that fails beside a good receipt is counted apart."
    )
    listed = sorted(tallies, key=worst_first)[:ROWS_AT_MOST]
    yield from table(
        "providers", _PROVIDER_COLUMNS, [_provider_row(aid, tallies[aid], run) for aid in listed]
    )
    if len(tallies) > ROWS_AT_MOST:
        yield note(f"These are {ROWS_AT_MOST:,} of {len(tallies):,}. The list of items can filter by any.")


def _receipts(shapes: Mapping[Shape, int], *, only_unproved: bool = False) -> Counter[str]:
    statuses = Counter[str]()
    for shape, number in shapes.items():
        if shape.subject == Kind.RECEIPT and not (only_unproved and shape.is_party_proved):
            statuses[shape.status] += number
    return statuses


def _provider_row(aid: str, shapes: Counter[Shape], run: Run) -> str:
    receipts, unproved = _receipts(shapes), _receipts(shapes, only_unproved=True)
    whose = link(f"<bdi>{text(run.policy.names.get(aid, aid))}</bdi>", provider=aid)
    cells = [whose + _keys(aid, run.keyring)]
    for status in Status:
        cell = count_link(receipts[status], provider=aid, kind=Kind.RECEIPT, status=status)
        if unproved[status]:
            cell += f'<br><span class="unproved">{unproved[status]:,} unproved</span>'
        cells.append(f'<span class="count {status}">{cell}</span>')
    beside = []
    for part, noun in PARTS.items():
        if number := sum(number for shape, number in shapes.items() if shape.subject == part):
            beside.append(link(counted(number, noun.lower()), provider=aid, kind=part))
    cells.append("<br>".join(beside))
    return row(_PROVIDER_COLUMNS, cells)


def _keys(aid: str, keyring: Keyring) -> str:
    try:
        history = keyring.history(aid)
    except VerificationError as fault:
        is_forked = fault.reason is Reason.KEL_FORK
        return f"<small>{'Two key histories that disagree' if is_forked else 'No valid key history'}</small>"
    summary = counted(sum(state.key is not None for state in history.states), "key")
    if history.tip.deactivated:
        summary += ", and the identity is closed"
    events = key_history([state._asdict() for state in history.states])
    lines = facts((label, text(words)) for label, words in events)
    return f"<details><summary>{summary}</summary>{lines}</details>"


def names(run: Run) -> Iterator[str]:
    policy, columns = run.policy, ("Name", "Trusted as", "Identity")
    roles = {
        "provider": policy.providers,
        "requester": policy.requesters,
        "witness": policy.witnesses,
        "auditor": policy.auditors,
    }
    rows = []
    for aid, name in sorted(policy.names.items(), key=lambda entry: entry[::-1]):
        its_roles = ", ".join(role for role, aids in roles.items() if aid in (aids or ()))
        cells = f"<bdi>{text(name)}</bdi>", its_roles or "not in this audit", f"<code>{aid}</code>"
        rows.append(row(columns, cells))
    if rows:
        yield note(
            "The auditor gave these names. The evidence proves identities, and not who is behind them."
        )
        yield from table("names", columns, rows)


def proved(run: Run, survey: Survey) -> Iterator[str]:
    if not run.summary.verified:
        yield note("No item was verified.")
        return
    yield note("How many verified items each claim was proved for. Some claims apply only to some items.")
    for kind, label in KINDS.items():
        total, held, left_open = 0, Counter[Check](), Counter[Check]()
        for shape, number in survey.shapes.items():
            if shape.subject == kind and shape.status == Status.VERIFIED:
                total += number
                held.update(dict.fromkeys(shape.checked, number))
                left_open.update(dict.fromkeys(shape.not_checked, number))
        columns = f"{label}: {total:,} verified", "Proved", "Not checked"
        rows = []
        for check in Check:
            if held[check] or left_open[check]:
                numbers = _tinted(held[check], Status.VERIFIED), _tinted(left_open[check], Status.UNCHECKED)
                rows.append(row(columns, (CHECKS[check], *numbers)))
        if rows:
            yield from table("proved", columns, rows, shown=len(rows))


def _tinted(number: int, status: Status) -> str:
    return f'<span class="count {status}">{number:,}</span>' if number else ""


def expectations(run: Run) -> Iterator[tuple[str, str]]:
    policy = run.policy
    parties = {
        "Providers": policy.providers,
        "Requesters": policy.requesters,
        "Witnesses": policy.witnesses,
        "Auditors": policy.auditors,
    }
    for label, aids in parties.items():
        listed = ", ".join(sorted(policy.names.get(aid, aid) for aid in aids or ()))
        yield label, "any" if aids is None else text(listed) or "none"
    yield "Task", text(policy.interaction or "any")
    yield "Results", "required" if policy.require_content else "checked where supplied"
    dates = {None: "not stated", "claimed": "each signer’s own date, taken on trust"}
    yield "Known to exist by", f"{date(policy.at)} UTC" if isinstance(policy.at, int) else dates[policy.at]
    if run.head:
        yield "Ledgers must reach", text(run.head)


def inputs(run: Run) -> Iterator[str]:
    columns = "Input", "Bytes", "SHA-256"
    cells = (
        (f"<bdi>{text(name)}</bdi>", f"{size:,}", f"<code>{digest}</code>")
        for name, size, digest in run.inputs
    )
    yield from table("inputs", columns, [row(columns, each) for each in cells])
    if run.left_out:
        headings = "Left out, and not checked", "Why"
        rows = [row(headings, (f"<bdi>{text(path)}</bdi>", text(why))) for path, why in run.left_out]
        yield from table("left-out", headings, rows)
