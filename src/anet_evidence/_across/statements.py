"""What an auditor's statement does: it confirms files, and vouches for all that they hold."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from .._encoding.cid import hex_digest
from .._others.statement import VerifiedStatement
from .._policy import Policy
from .._receipts.vouchers import VouchedBy
from .._verdict import Check, Reason
from .attachments import File, base_name
from .finding import Finding, Kind


def times_held(statements: Iterable[VerifiedStatement]) -> dict[str, int]:
    """The earliest time at which an auditor whom the user named held each SHA-256. Anyone can sign one."""
    times: dict[str, int] = {}
    for statement in statements:
        if Check.AUDITOR in statement.checked:
            for digest in statement.subjects.values():
                times[digest] = min(statement.held_at, times.get(digest, statement.held_at))
    return times


def judge_held(judge: Callable[[Policy], Finding], policy: Policy, held_at: int | None) -> Finding:
    """What an auditor held existed at that time, so the statement does for its file what `at` does."""
    finding = judge(policy)
    is_partly_vouched = finding.fields.get("vouched_by") not in (None, VouchedBy.SAME_BODY)
    if held_at is None or not (finding.reason is Reason.RETIRED_KEY or is_partly_vouched):
        return finding
    held = judge(policy.replace(at=held_at))
    if held.reason is Reason.RETIRED_KEY:
        return finding  # the statement is younger than the retirement
    if held.fields.get("vouched_by") is not None:
        # It is younger than the provider's, but may be older than the reviewer's or the hub's.
        return held if finding.reason is Reason.RETIRED_KEY else finding
    if not held.checked:
        return held
    return held._replace(fields={**held.fields, "vouched_by": VouchedBy.STATEMENT})


def check_subjects(statement: VerifiedStatement, files: Iterable[File]) -> Iterator[Finding]:
    """One finding for each file: does the statement list these very bytes, and no others under its name?"""
    names = {digest: name for name, digest in statement.subjects.items()}
    by_base_name = defaultdict[str, set[str]](set)
    for name, digest in statement.subjects.items():
        by_base_name[base_name(name)].add(digest)
    for file in files:
        digest = hex_digest(file.cid)
        fields = {"sha256": digest, "size": file.size}
        same_path = statement.subjects.get(file.path.replace("\\", "/").removeprefix("./"))
        namesakes = {same_path} if same_path else by_base_name.get(base_name(file.path), {digest})
        if digest in names and digest not in namesakes:
            detail = f"the statement lists these bytes as {names[digest]}, and others under this name"
            yield Finding(file.path, Kind.FILE, Reason.CLAIM_MISMATCH, detail, (), (), fields)
        elif digest in names:
            not_checked = statement.not_checked
            fields |= {"name": names[digest], "auditor": statement.auditor, "held_at": statement.held_at}
            yield Finding(file.path, Kind.FILE, None, "", statement.checked, not_checked, fields)
        else:
            detail = "the statement does not list these bytes: the file has changed, or is another"
            yield Finding(file.path, Kind.FILE, Reason.CLAIM_MISMATCH, detail, (), (), fields)
