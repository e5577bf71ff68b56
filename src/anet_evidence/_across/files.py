"""Is a folder exactly what the receipts list? Files are matched by content, within what their paths say."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from .._verdict import Check, Reason, VerificationError
from .attachments import File, Fingerprint, base_name, listed_fingerprint, with_files
from .delivery import Cover, covers_of, found, not_found
from .finding import Finding, Kind

_INTERACTION_ID = re.compile("ix_[0-9a-f]{32}")
_NUMBERING = re.compile(r"-\d+(?=(\.[^.]*)?$)")  # `anet pull` saves a second report.pdf as report-1.pdf


class Place(NamedTuple):
    """All that a file's verdict depends on."""

    fingerprint: Fingerprint
    owner: str | None  # the interaction that its path names
    name: str


class FileIndex:
    """Finds files by content. Where a path holds an interaction id, the file is that interaction's."""

    def __init__(self, files: Sequence[File], findings: Iterable[Finding]) -> None:
        # A requester may choose any id. One that is not of anet's form counts as the whole name of a folder.
        self._named_ids: set[str] = set()
        if folders := {folder for file in files for folder in _steps(file)[:-1]}:
            receipts = (finding for finding in findings if finding.kind is Kind.RECEIPT)
            self._named_ids = folders.intersection(receipt.shows("interaction_id") for receipt in receipts)
        self._by_content: dict[tuple[Fingerprint, str | None], File] = {}
        for file in files:
            self._by_content.setdefault((file.fingerprint, self.place(file).owner), file)

    def place(self, file: File) -> Place:
        """The nearest folder that holds an id counts. The file's own name may be about another task."""
        *folders, name = _steps(file)
        owners = _INTERACTION_ID.findall(name) + _INTERACTION_ID.findall(file.path.removesuffix(file.name))
        for folder in folders:
            owners += [folder] if folder in self._named_ids else _INTERACTION_ID.findall(folder)
        return Place(file.fingerprint, owners[-1] if owners else None, base_name(name))

    def find(self, listed: dict[str, Any], interaction: str | None) -> File | None:
        fingerprint = listed_fingerprint(listed)
        return self._by_content.get((fingerprint, interaction)) or self._by_content.get((fingerprint, None))

    def settle(self, finding: Finding) -> Finding:
        """Note on a receipt which of its attachments are here."""
        if finding.kind is not Kind.RECEIPT or not finding or "files" not in finding.fields:
            return finding
        return with_files(
            finding, [self.find(listed, finding.interaction_id) for listed in finding.fields["files"]]
        )


def _steps(file: File) -> list[str]:
    return re.split(r"[/\\]", file.name)


def check_files(files: Sequence[File], findings: Iterable[Finding]) -> Iterator[Finding]:
    """A finding for each file, which a passing receipt must list; and for each delivery that is absent."""
    if isinstance(findings, Iterator):  # they are read several times, and a spent iterator misses no file
        findings = list(findings)
    index, reported = FileIndex(files, findings), set()
    yield from unlisted_files(files, findings, index)
    for finding in findings:
        if finding.kind is not Kind.RECEIPT or not finding:
            continue
        for listed in finding.fields.get("files", ()):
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


class _Listed:
    """The passing receipts that list one content: those of one interaction, or of any."""

    def __init__(self) -> None:
        self.covers: list[Cover] = []
        self.receipts: set[str | None] = set()
        self.names: set[str | None] = set()

    def add(self, cover: Cover) -> None:
        self.covers.append(cover)
        self.receipts.add(cover.receipt.receipt_cid)
        self.names.add(cover.name)

    def may_be_called(self, name: str, receipts_with_that_name: set[str | None]) -> bool:
        """A file may be renamed, but the draft must not pose as the same task's final version."""
        is_its_own = name in self.names or _NUMBERING.sub("", name) in self.names
        return is_its_own or self.receipts.isdisjoint(receipts_with_that_name)


def unlisted_files(files: Sequence[File], findings: Iterable[Finding], index: FileIndex) -> Iterator[Finding]:
    """`index` must hold these files, and may hold others."""
    places = [index.place(file) for file in files]
    # By CID and interaction, since every task may list one same file. Under None are those of any task.
    listed = defaultdict[tuple[str, str | None], _Listed](_Listed)
    for cid, covers in covers_of(files, findings).items():
        for cover in covers:
            # What a task attached belongs in the folder however it ended; the result of a failure does not.
            if cover.receipt and (cover.name is not None or not cover.is_failure):
                for owner in {cover.receipt.interaction_id, None}:
                    listed[cid, owner].add(cover)
    receipts_by_name = _receipts_by_name({place.name for place in places}, findings)

    @cache
    def why_not(place: Place) -> str | None:
        cid, _ = place.fingerprint
        if of_its_task := listed.get((cid, place.owner)):
            if of_its_task.may_be_called(place.name, receipts_by_name[place.name]):
                return None
            return "the receipt that lists these bytes lists other content under this name"
        if of_any_task := listed.get((cid, None)):
            other = of_any_task.covers[0].receipt.interaction_id
            return f"its path names {place.owner}, but these bytes are those of {other}"
        return "no receipt that passes lists these bytes"

    for file, place in zip(files, places, strict=True):
        why = why_not(place)
        if why is None:
            cover = listed[file.cid, place.owner].covers[0]
            checks = {
                Check.RECEIPT: True,
                Check.DELIVERY: cover.sender == "provider",
                Check.PROVIDER: Check.PROVIDER in cover.receipt.checked,
            }
            yield found(file, Kind.FILE, cover, checks)
        elif not file.is_litter:
            yield not_found(file, Kind.FILE, VerificationError(Reason.NOT_DELIVERED, why), place.owner)


def _receipts_by_name(names: set[str], findings: Iterable[Finding]) -> dict[str, set[str | None]]:
    """The CIDs of those that list an attachment of each name."""
    receipts: dict[str, set[str | None]] = {name: set() for name in names}
    for finding in findings:
        for listed in finding.fields.get("files", ()) if finding.kind is Kind.RECEIPT else ():
            if (name := base_name(listed["name"])) in names:
                receipts[name].add(finding.receipt_cid)
    return receipts
