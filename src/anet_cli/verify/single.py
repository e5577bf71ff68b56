"""One receipt: the options make a record, and `verify_record` decides."""

from typing import TYPE_CHECKING, Any

import anet_evidence
from anet_evidence import Policy, Reason, Record, VerificationError, is_json, limits, measure, verify_record

from .arguments import Arguments
from .inputs.histories import Histories
from .inputs.values import explained, opened, read_file, read_value, source_of

if TYPE_CHECKING:
    from anet_evidence import Established


class ReceiptCheck:
    """`known` is what was proved, and `fault` what kept the receipt from passing."""

    def __init__(
        self, given: Arguments, policy: Policy, histories: Histories, source: str | None = None
    ) -> None:
        self.given, self.policy, self.histories = given, policy, histories
        self.source = source or source_of("--receipt", given.receipt or "")
        self.fetched: dict[str, bool] = {}  # whether the hub knew each signer
        self.is_of_a_task = False
        self.record: Record | None = None  # once all of it has been read
        self.known: Established | None = None
        self.fault: VerificationError | None = None

    def run(self, stored: dict[str, Any] | None = None) -> None:
        """`stored` is a node's record. Anything else comes from the command line."""
        try:
            record = anet_evidence.read_record(stored) if stored else self._read_receipt()
            self._require_histories()
            record = self._with_options(record)
            if self.given.hub:
                self._fetch(self.given.hub, record)
            self.record = record
            self.known = verify_record(record, self.histories.keyring, policy=self.policy).details
        except VerificationError as fault:
            self.fault, self.known = fault, fault.established

    def as_input(self) -> Any:
        """For an audit, which comes to the same verdict and adds the rules between items."""
        if self.record is None:
            assert self.fault
            return anet_evidence.Finding.failed(self.source, "receipt", self.fault)
        return self.source, self.record

    def _read_receipt(self) -> Record:
        value = read_value(self.given.receipt or "", limits.LINE_BYTES)
        if is_json(value) or anet_evidence.is_identity_file(value):
            self.is_of_a_task = True
            return anet_evidence.find_receipt(value)
        with explained("--receipt", value):
            anet_evidence.read_receipt(value)
        return Record(value)

    def _require_histories(self) -> None:
        for source, fault in self.histories.faults:
            raise fault.within(source) if len(self.given.kel) > 1 else fault

    def _with_options(self, record: Record) -> Record:
        given = self.given
        if given.review:
            record = record._replace(review=read_value(given.review))
        if given.attestation:
            record = record._replace(attestation=read_value(given.attestation[0]))
        if given.request:
            record = record._replace(request=read_file(given.request, limits.REQUEST_BYTES))
        if given.result:
            with opened(given.result) as stream:
                record = record._replace(result=measure(stream))
        if given.attachments and record.result is None:
            raise VerificationError(
                Reason.MISSING_INPUT, "the result lists the attachments; give it with --result"
            )
        return record._replace(nonce=given.nonce, requester_salt=given.requester_salt)

    def _fetch(self, hub: str, record: Record) -> None:
        from .inputs.hub import fetch_histories

        for aid, answer in fetch_histories(hub, anet_evidence.signers_of(record)):
            if isinstance(answer, VerificationError):
                raise answer
            self.fetched[aid] = answer is not None
            if answer:
                self.histories.keyring.add(answer)
        provider = anet_evidence.read_receipt(record.receipt).provider
        if provider in self.fetched and provider not in self.histories.keyring and not record.provider_kel:
            raise VerificationError(Reason.NO_KEY_HISTORY, f"no key history for {provider} at {hub}")
