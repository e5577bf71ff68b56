"""Files at hand, held to the attachments that signed transcripts list. They are matched by content."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple
from unicodedata import normalize

from .._encoding.cid import parse_cid
from .._encoding.content import Content, bind, measure
from .._receipts.proof import VerifiedReceipt
from .._receipts.result import Attachment, read_result, read_transcript
from .._verdict import Check, Reason, VerificationError, is_delivery, malformed, missing
from .finding import Finding, Kind, spoiled

Fingerprint = tuple[str, int]
"""A CID in its `bafyrei…` form, and a size. Versions of anet differ in the codec that they write."""


class File(NamedTuple):
    """A file that the user holds."""

    path: str
    cid: str
    size: int
    name: str  # within the folder that was given
    reports_failure: bool = False  # it is itself the result of a call that failed
    is_litter: bool = False  # of an operating system or git, so that nobody need have delivered it
    may_list_files: bool = False  # it is itself a transcript with attachments, or one that cannot be read

    @classmethod
    def of(cls, path: str, content: Content, *, name: str | None = None) -> "File":
        """Hash bytes, or a binary stream of any size."""
        measured = measure(content)
        says = read_result(measured)
        return cls(
            path,
            measured.cid,
            measured.size,
            path if name is None else name,
            reports_failure=not is_delivery(says.status),
            may_list_files=says.may_list_files,
        )

    @property
    def fingerprint(self) -> Fingerprint:
        return self.cid, self.size


def base_name(path: str) -> str:
    """Without folders of any system, and with each accent in one form."""
    return normalize("NFC", path.replace("\\", "/").rpartition("/")[2])


def listed_fingerprint(listed: Mapping[str, Any]) -> Fingerprint:
    """One whose CID is none is kept as it is, and so matches no file."""
    try:
        return parse_cid(listed["cid"]), listed["size"]
    except ValueError:
        return listed["cid"], listed["size"]


class AttachmentFolder:
    """--attachments: it needs the provider's files, and checks the requester's when they are there."""

    def __init__(self, files: Iterable[File]) -> None:
        self._by_name = {file.name: file for file in files}
        self._by_content = {file.fingerprint: file for file in reversed(self._by_name.values())}
        self._listed_under = defaultdict[str, set[Fingerprint]](set)
        self.providers_files = 0

    def note(self, listed_files: Iterable[Mapping[str, Any]]) -> None:
        """Two tasks may each list a file of one name."""
        for listed in listed_files:
            self.providers_files += listed["sender"] == "provider"
            if listed["name"] in self._by_name:
                self._listed_under[listed["name"]].add(listed_fingerprint(listed))

    def find(self, listed_files: Sequence[Mapping[str, Any]]) -> list[File | None]:
        found: list[File | None] = []
        for listed in listed_files:
            fingerprint, namesake = listed_fingerprint(listed), self._by_name.get(listed["name"])
            if namesake and namesake.fingerprint not in self._listed_under[listed["name"]]:
                actual = namesake.cid.replace("bafyrei", "bafkrei", 1)
                detail = f"the transcript lists other content for {listed['name']}, which hashes to {actual}"
                raise VerificationError(Reason.RESULT_MISMATCH, detail, actual=actual)
            is_same = namesake is not None and namesake.fingerprint == fingerprint
            found.append(namesake if is_same else self._by_content.get(fingerprint))
        for listed, file in zip(listed_files, found, strict=True):
            if file is None and listed["sender"] == "provider":
                raise missing(f"no file holds the provider's attachment {listed['name']} ({listed['cid']})")
        return found

    def settle(self, finding: Finding) -> Finding:
        if finding.kind is not Kind.RECEIPT or not finding or "files" not in finding.fields:
            return finding
        try:
            return with_files(finding, self.find(finding.fields["files"]))
        except VerificationError as fault:
            return spoiled(finding, fault.within("attachment"), failed_part=Check.ATTACHMENTS)


def with_files(finding: Finding, found: Sequence[File | None]) -> Finding:
    """Say which file holds each attachment. They count as checked once all of them have been found."""
    listed = [
        {**entry, "path": file.path} if file else entry
        for entry, file in zip(finding.fields["files"], found, strict=True)
    ]
    count = sum("path" in entry for entry in listed)
    if not count:
        return finding
    finding = finding._replace(fields={**finding.fields, "files": listed, "attachments": count})
    if count < len(listed) or Check.ATTACHMENTS in finding.checked:
        return finding
    not_checked = tuple(check for check in finding.not_checked if check is not Check.ATTACHMENTS)
    return finding._replace(checked=(*finding.checked, Check.ATTACHMENTS), not_checked=not_checked)


def verify_attachments(
    proof: VerifiedReceipt, result: bytes | str, files: Iterable[tuple[str, Content]]
) -> dict[Attachment, str]:
    """Find the attachments of a signed transcript among named files, and return the name of each one found.

    A file may have been renamed, but one that bears a listed name must have content listed under it.
    Raises RESULT_MISMATCH if it does not, and MISSING_INPUT if one of the provider's is absent. To ask
    whether the provider delivered a file, use `check_artifacts`.
    """
    if not isinstance(proof, VerifiedReceipt):
        raise TypeError("give the VerifiedReceipt of a pass")
    transcript = read_transcript(
        bind(result, proof.receipt.result_cid, "result", Reason.RESULT_MISMATCH).data
    )
    attachments, listed = [], []
    for message in transcript.messages:
        for attachment in message.attachments:
            try:
                parse_cid(attachment.cid)
            except ValueError as error:
                raise malformed(f"the attachment {attachment.name}: {error}") from None
            attachments.append(attachment)
            listed.append({"sender": message.sender, **attachment._asdict()})
    folder = AttachmentFolder(File.of(name, content) for name, content in files)
    folder.note(listed)
    found = zip(attachments, folder.find(listed), strict=True)
    return {attachment: file.name for attachment, file in found if file}
