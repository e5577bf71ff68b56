"""One receipt, with its result, request, review and attachments."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, BinaryIO

import anet_evidence
from anet_evidence import Keyring, Policy, Reason, VerificationError, VerifiedReceipt, limits

from .arguments import Arguments
from .values import explained, kel_files, opened, read_file, read_value, replay_kel, source_of

if TYPE_CHECKING:
    from anet_evidence import Attachment, VerifiedReview, VerifiedReviewAttestation

_SHOWN_RESULT_BYTES = 8 * 1024 * 1024


class ReceiptCheck:
    """Runs the steps in order and keeps what each proved. `fault` is what stopped step `stage`."""

    def __init__(self, given: Arguments, policy: Policy) -> None:
        self.given, self.policy = given, policy
        self.source = source_of("--receipt", given.receipt or "")
        self.keyring = Keyring()
        self.fetched: dict[str, bool] = {}  # whether the hub knew each signer
        self.result: bytes | None = None  # when it is held whole
        self.stage = "receipt"
        self.fault: VerificationError | None = None
        self.proof: VerifiedReceipt | None = None
        self.review: VerifiedReview | None = None
        self.attestation: VerifiedReviewAttestation | None = None
        self.attachments: dict[Attachment, str] | None = None

    def run(
        self, receipt: bytes | str | None = None, kel: str | None = None, request: bytes | None = None
    ) -> None:
        """The arguments are what a node holds; anything else comes from the command line."""
        try:
            self._run(receipt or read_value(self.given.receipt or ""), kel, request)
        except VerificationError as fault:
            self.fault, self.proof = fault, self.proof or fault.established

    def _run(self, receipt: bytes | str, stored_kel: str | None, request: bytes | None) -> None:
        given = self.given
        with explained("--receipt", receipt):
            claimed = anet_evidence.read_receipt(receipt)
        review = read_value(given.review) if given.review else None
        attestation = read_value(given.attestation[0]) if given.attestation else None
        if stored_kel:
            self.keyring.add(stored_kel)
        for value in kel_files(given.kel):
            self.keyring.add(replay_kel(value, name_it=given.kel != [value]))
        if given.hub:
            self._fetch(given.hub, [claimed.provider, *_other_signers(review, attestation)])

        if given.request:
            request = read_file(given.request, limits.REQUEST_BYTES)
        with ExitStack() as files:
            self.proof = anet_evidence.verify_receipt(
                receipt,
                self.keyring,
                result=self._result(files),
                request=request,
                policy=self.policy,
                nonce=given.nonce,
                requester_salt=given.requester_salt,
            )
        if review is not None:
            self.stage = "review"
            with explained("--review", review):
                self.review = anet_evidence.verify_review(
                    review, self.proof, self.keyring, policy=self.policy
                )
        if attestation is not None and self.review:
            self.stage = "review attestation"
            self.attestation = anet_evidence.verify_review_attestation(
                attestation, self.review, self.keyring, policy=self.policy
            )
        if given.attachments:
            self.stage = "attachment"
            if self.result is None:
                raise VerificationError(Reason.MISSING_INPUT, "the result lists them; give it with --result")
            self.attachments = anet_evidence.verify_attachments(
                self.proof, self.result, _files_in(given.attachments)
            )
        if claimed.generation == 1 and (given.nonce or given.requester_salt):
            self.stage = "receipt"
            detail = "a generation-1 receipt hides nothing for --nonce or --requester-salt to open"
            raise VerificationError(Reason.MISSING_INPUT, detail)

    def _result(self, files: ExitStack) -> bytes | BinaryIO | None:
        """A stream, unless the transcript in it has to be read or shown."""
        path = self.given.result
        if not path:
            return self.result
        to_show = self.given.html and os.path.isfile(path) and os.path.getsize(path) <= _SHOWN_RESULT_BYTES
        if not (self.given.attachments or to_show):
            self.result = None
            return files.enter_context(opened(path))
        self.result = read_file(path, limits.LINE_BYTES)
        return self.result

    def _fetch(self, hub: str, signers: list[str]) -> None:
        from .hub import fetch_histories

        for aid, answer in fetch_histories(hub, signers):
            if isinstance(answer, VerificationError):
                raise answer
            self.fetched[aid] = answer is not None
            if answer:
                self.keyring.add(answer)
            elif aid not in self.keyring:
                raise VerificationError(Reason.NO_KEY_HISTORY, f"no key history for {aid} at {hub}")


def _other_signers(*objects: bytes | str | None) -> list[str]:
    signers = []
    for value in filter(None, objects):
        with suppress(VerificationError, LookupError):  # its own check will say what is wrong
            signers.append(str(anet_evidence.inspect(value).fields["envelope"]["signer_aid"]))
    return signers


def _files_in(folder: str) -> Iterator[tuple[str, BinaryIO]]:
    try:
        names = sorted(entry.name for entry in os.scandir(folder) if entry.is_file())
    except OSError as error:
        raise VerificationError(Reason.UNREADABLE, f"cannot read {folder}: {error.strerror}") from None
    for name in names:
        with opened(os.path.join(folder, name)) as stream:
            yield name, stream
