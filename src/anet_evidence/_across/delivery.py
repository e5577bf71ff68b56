"""Did the provider deliver this file?"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .._encoding.cid import cid
from .._encoding.content import measure
from .._receipts.request import write_request
from .._receipts.result import read_result
from .._verdict import Check, Reason, VerificationError, missing, sort_checks
from .attachments import File, base_name, listed_fingerprint
from .finding import Finding, Kind

# Unicode's White_Space, which `anet delegate` trims. `str.strip` would also remove U+001C to U+001F.
WHITE_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)


class Cover(NamedTuple):
    """A receipt that lists a file's bytes: as its result, or as an attachment."""

    receipt: Finding
    sender: str
    is_failure: bool
    name: str | None = None  # of an attachment


def covers_of(
    files: Sequence[File], findings: Iterable[Finding], keep_results: bool = False
) -> dict[str, list[Cover]]:
    """By the CID of the file."""
    by_cid = {file.cid: file for file in files}
    covers = defaultdict[str, list[Cover]](list)
    failures = set[str | None]()
    for finding in findings:
        if finding.kind is not Kind.RECEIPT:
            continue
        failed = finding.failure is not None
        if failed and finding:
            failures.add(finding.receipt_cid)
        slim = finding if keep_results else finding._replace(result=None)
        if file := by_cid.get(finding.shows("result_cid")):
            covers[file.cid].append(Cover(slim, "provider", failed or file.reports_failure))
        for listed in finding.fields.get("files", ()):
            listed_cid, size = listed_fingerprint(listed)
            if listed_cid in by_cid and by_cid[listed_cid].size == size:
                covers[listed_cid].append(Cover(slim, listed["sender"], failed, base_name(listed["name"])))
    for of_one_file in covers.values():
        for place, cover in enumerate(of_one_file):
            if cover.receipt.receipt_cid in failures:  # a copy that says less takes nothing back
                of_one_file[place] = cover._replace(is_failure=True)
        of_one_file.sort(key=lambda cover: (cover.sender, cover.receipt.source))
    return covers


def check_artifacts(
    artifacts: Sequence[File], findings: Iterable[Finding], *, goal: str | None = None
) -> Iterator[Finding]:
    """One finding for each file: did a provider that the audit's policy names deliver these bytes?

    With `goal`, it must have done so for that request. Audit with `keep_content` for that.
    """
    covers = covers_of(artifacts, findings, keep_results=True)
    for file in artifacts:
        try:
            delivering = _delivering(covers.get(file.cid, []))
            checks = {Check.DELIVERY: True, Check.PROVIDER: True, Check.GOAL: goal is not None}
            cover = delivering[0] if goal is None else _for_goal(delivering, goal.strip(WHITE_SPACE))
            yield found(file, Kind.ARTIFACT, cover, checks)
        except VerificationError as fault:
            yield not_found(file, Kind.ARTIFACT, fault)


def _delivering(covers: list[Cover]) -> list[Cover]:
    passing = [cover for cover in covers if cover.receipt]
    providers = [cover for cover in passing if cover.sender == "provider"]
    successes = [cover for cover in providers if not cover.is_failure]
    # Anyone can sign for any file.
    delivering = [cover for cover in successes if Check.PROVIDER in cover.receipt.checked]
    if delivering:
        return delivering
    if successes:
        raise missing("a receipt covers it, but anyone can sign for any file; name the provider")
    if providers:
        why = f"{providers[0].receipt.source} covers it, but is a receipt for a failure"
    elif passing:
        why = f"only the requester sent it, in {passing[0].receipt.source}"
    elif covers:
        why = f"{covers[0].receipt.source} lists it, but did not pass"
    else:
        why = "no receipt covers these bytes"
    raise VerificationError(Reason.NOT_DELIVERED, why)


def _for_goal(covers: list[Cover], goal: str) -> Cover:
    plain_request = cid(write_request(goal))
    for cover in covers:
        receipt = cover.receipt
        # A voucher may leave the request open, and then the receipt's word for it proves nothing.
        is_signed_for = receipt.request_cid == plain_request and "vouched_by" not in receipt.fields
        if receipt.goal == goal:
            return cover
        if is_signed_for:
            quoted = read_result(measure(receipt.result or b"")).quoted_goal
            if quoted not in (None, goal):
                detail = f"that was the request, but {receipt.source} gives it as {quoted!r:.200}"
                raise VerificationError(Reason.DISPUTED, detail)
            return cover
    for cover in covers:
        if cover.receipt.goal is not None:
            detail = f"it was delivered for another goal: {cover.receipt.goal!r:.200}"
            raise VerificationError(Reason.POLICY_MISMATCH, detail)
    raise missing(f"nothing proves the goal of {covers[0].receipt.source}; add its request (`anet export`)")


def found(file: File, kind: Kind, cover: Cover, checks: dict[Check, bool]) -> Finding:
    receipt = cover.receipt
    fields = {
        "cid": file.cid,
        "size": file.size,
        "sender": cover.sender,
        "provider": receipt.provider,
        "interaction_id": receipt.interaction_id,
        "receipt_cid": receipt.receipt_cid,
        "partner": receipt.source,
    }
    return Finding(file.path, kind, None, "", *sort_checks(checks), fields)


def not_found(file: File, kind: Kind, fault: VerificationError, owner: str | None = None) -> Finding:
    claimed = {"interaction_id": owner} if owner else {}
    fields = {"cid": file.cid, "size": file.size}
    return Finding(file.path, kind, fault.reason, fault.detail, (), (), fields, claimed=claimed)
