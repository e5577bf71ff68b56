"""Did the provider deliver this file? And is a folder exactly what the receipts list?"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .._encoding.cid import cid
from .._encoding.content import measure
from .._receipts.request import write_request
from .._receipts.result import is_delivery, read_result
from .._verdict import Check, Reason, VerificationError, missing, sort_checks
from .attachments import File, listed_fingerprint, with_files
from .finding import Finding, Kind

_INTERACTION_ID = re.compile("ix_[0-9a-f]{32}")
# Unicode's White_Space, which `anet delegate` trims. `str.strip` would also remove U+001C to U+001F.
WHITE_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)


class Cover(NamedTuple):
    """A receipt that lists a file's bytes: as its result, or as an attachment."""

    receipt: Finding
    sender: str
    is_failure: bool


def _covers(
    files: Sequence[File], findings: Iterable[Finding], keep_results: bool = False
) -> dict[str, list[Cover]]:
    """By the CID of the file."""
    by_cid = {file.cid: file for file in files}
    covers = defaultdict[str, list[Cover]](list)
    for finding in findings:
        if finding.kind is not Kind.RECEIPT:
            continue
        failed = not is_delivery(finding.result_status)
        slim = finding if keep_results else finding._replace(result=None)
        if file := by_cid.get(finding.shows("result_cid")):
            covers[file.cid].append(Cover(slim, "provider", failed or file.reports_failure))
        for listed in finding.fields.get("files", ()):
            listed_cid, size = listed_fingerprint(listed)
            if listed_cid in by_cid and by_cid[listed_cid].size == size:
                covers[listed_cid].append(Cover(slim, listed["sender"], failed))
    for found in covers.values():
        found.sort(key=lambda cover: (cover.sender, cover.receipt.source))
    return covers


def check_artifacts(
    artifacts: Sequence[File], findings: Iterable[Finding], *, goal: str | None = None
) -> Iterator[Finding]:
    """One finding for each file: did a provider that the audit's policy names deliver these bytes?

    With `goal`, it must have done so for that request. Audit with `keep_content` for that.
    """
    covers = _covers(artifacts, findings, keep_results=True)
    for file in artifacts:
        try:
            delivering = _delivering(covers.get(file.cid, []))
            checks = {Check.DELIVERY: True, Check.PROVIDER: True, Check.GOAL: goal is not None}
            cover = delivering[0] if goal is None else _for_goal(delivering, goal.strip(WHITE_SPACE))
            yield _found(file, Kind.ARTIFACT, cover, checks)
        except VerificationError as fault:
            yield _not_found(file, Kind.ARTIFACT, fault)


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


class FileIndex:
    """Finds files by content. Where a path holds an interaction id, the file is that interaction's."""

    def __init__(self, files: Iterable[File]) -> None:
        self._by_content = defaultdict[tuple[tuple[str, int], str | None], list[File]](list)
        for file in files:
            self._by_content[file.fingerprint, owner(file)].append(file)

    def find(self, listed: dict[str, Any], interaction: str | None) -> File | None:
        fingerprint = listed_fingerprint(listed)
        files = self._by_content.get((fingerprint, interaction)) or self._by_content.get((fingerprint, None))
        return files[0] if files else None

    def settle(self, finding: Finding) -> Finding:
        """Note on a receipt which of its attachments are here."""
        if finding.kind is not Kind.RECEIPT or not finding or "files" not in finding.fields:
            return finding
        return with_files(
            finding, [self.find(listed, finding.interaction_id) for listed in finding.fields["files"]]
        )


def owner(file: File) -> str | None:
    """The interaction that a file's path names. The one nearest to the file counts."""
    named = _INTERACTION_ID.findall(file.path)
    return str(named[-1]) if named else None


def check_files(files: Sequence[File], findings: Iterable[Finding]) -> Iterator[Finding]:
    """A finding for each file, which a passing receipt must list; and one for each delivery that is absent.

    `findings` is read twice.
    """
    yield from unlisted_files(files, findings)
    index, reported = FileIndex(files), set()
    for finding in findings:
        for listed in finding.fields.get("files", ()) if finding.kind is Kind.RECEIPT and finding else ():
            key = finding.receipt_cid, listed["cid"]
            if (
                listed["sender"] != "provider"
                or key in reported
                or index.find(listed, finding.interaction_id)
            ):
                continue
            reported.add(key)
            task = finding.interaction_id or finding.source
            detail = (
                f"the provider delivered {listed['name']!r:.200} in {task}, and no file here has its bytes"
            )
            fields = {
                "provider": finding.provider,
                "interaction_id": finding.interaction_id,
                "partner": finding.source,
            }
            fields |= {"name": listed["name"], "cid": listed["cid"], "size": listed["size"]}
            yield Finding(
                f"{finding.source}/{listed['name']}", Kind.FILE, Reason.MISSING_FILE, detail, (), (), fields
            )


def unlisted_files(files: Sequence[File], findings: Iterable[Finding]) -> Iterator[Finding]:
    covers = _covers(files, findings)
    for file in files:
        listing = [cover for cover in covers.get(file.cid, []) if cover.receipt and not cover.is_failure]
        fitting = [cover for cover in listing if owner(file) in (None, cover.receipt.interaction_id)]
        if fitting:
            cover = fitting[0]
            checks = {
                Check.DELIVERY: cover.sender == "provider",
                Check.PROVIDER: Check.PROVIDER in cover.receipt.checked,
            }
            yield _found(file, Kind.FILE, cover, {Check.RECEIPT: True, **checks})
        elif not file.is_litter:
            why = "no receipt that passes lists these bytes"
            if listing:
                other = listing[0].receipt.interaction_id
                why = f"its path names {owner(file)}, but these bytes are those of {other}"
            yield _not_found(file, Kind.FILE, VerificationError(Reason.NOT_DELIVERED, why))


def _found(file: File, kind: Kind, cover: Cover, checks: dict[Check, bool]) -> Finding:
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


def _not_found(file: File, kind: Kind, fault: VerificationError) -> Finding:
    claimed = {"interaction_id": owner(file)} if owner(file) else {}
    fields = {"cid": file.cid, "size": file.size}
    return Finding(file.path, kind, fault.reason, fault.detail, (), (), fields, claimed=claimed)
