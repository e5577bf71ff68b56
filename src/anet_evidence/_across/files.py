"""Is a folder exactly what the receipts list? Files are matched by content, within what their paths say."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .._verdict import Check, Reason, VerificationError
from .attachments import File, Fingerprint, listed_fingerprint, with_files
from .delivery import Cover, covers_of, found, not_found
from .finding import Finding, Kind

_INTERACTION_ID = re.compile("ix_[0-9a-f]{32}")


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
        """Of several ids in its path, the one nearest to the file counts."""
        *folders, name = _steps(file)
        owners = _INTERACTION_ID.findall(file.path.removesuffix(file.name))
        for folder in folders:
            owners += [folder] if folder in self._named_ids else _INTERACTION_ID.findall(folder)
        owners += _INTERACTION_ID.findall(name)
        return Place(file.fingerprint, owners[-1] if owners else None, name)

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
    """A finding for each file, which a passing receipt must list; and one for each delivery that is absent.

    `findings` is read several times.
    """
    yield from unlisted_files(files, findings)
    index, reported = FileIndex(files, findings), set()
    for finding in findings:
        if finding.kind is not Kind.RECEIPT or not finding or finding.failure:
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


def unlisted_files(files: Sequence[File], findings: Iterable[Finding]) -> Iterator[Finding]:
    index = FileIndex(files, findings)
    # By CID and interaction, since every task may list one same file. Under None are those of any task.
    listing = defaultdict[tuple[str, str | None], list[Cover]](list)
    for cid, covers in covers_of(files, findings).items():
        for cover in covers:
            if cover.receipt and not cover.is_failure:
                for owner in {cover.receipt.interaction_id, None}:
                    listing[cid, owner].append(cover)

    for file in files:
        place = index.place(file)
        of_its_task = listing.get((file.cid, place.owner), [])
        if fitting := next((cover for cover in of_its_task if _may_bear(place.name, file, cover)), None):
            checks = {
                Check.RECEIPT: True,
                Check.DELIVERY: fitting.sender == "provider",
                Check.PROVIDER: Check.PROVIDER in fitting.receipt.checked,
            }
            yield found(file, Kind.FILE, fitting, checks)
        elif not file.is_litter:
            if of_its_task:
                why = f"{of_its_task[0].receipt.source} lists other content under this name"
            elif of_any_task := listing.get((file.cid, None)):
                other = of_any_task[0].receipt.interaction_id
                why = f"its path names {place.owner}, but these bytes are those of {other}"
            else:
                why = "no receipt that passes lists these bytes"
            yield not_found(file, Kind.FILE, VerificationError(Reason.NOT_DELIVERED, why), place.owner)


def _may_bear(name: str, file: File, cover: Cover) -> bool:
    """A file may be renamed, but the draft must not pose as the same task's final version."""
    return name not in cover.names or file.cid in cover.names[name]
