"""The commands about evidence: results, reviews, exports and the ledger."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from anet_cli.node import answers
from anet_cli.node.answers import sparse
from anet_cli.node.control import handover, views
from anet_cli.node.control.arguments import Command, Count
from anet_cli.node.control.bundle import Bundle
from anet_cli.node.errors import NodeError
from anet_cli.node.model import Interaction, OutboxRow
from anet_cli.node.relay.link import Link
from anet_cli.node.state import machine
from anet_cli.node.state.files import absolute
from anet_cli.node.state.parts import State
from anet_cli.node.state.store import Listing
from anet_cli.node.state.tasks import new_id
from anet_cli.node.text import trimmed, valid_utf8
from anet_evidence import read_review
from anet_evidence.signing import sign_review

_MOST_LEDGER_RECORDS = 1000
_COMMENT_BYTES = 32 * 1024  # a whole review may have 64 KiB


class Records:
    def __init__(self, state: State, link: Link) -> None:
        self._state, self._link = state, link
        self._store, self._tasks = state.store, state.tasks
        self.commands: list[Command] = [
            self.results,
            self.review,
            self.export,
            self.record,
            self.evidence,
            self.audit_export,
            self.handover,
        ]

    async def results(self, refresh: bool = True, limit: Count | None = None) -> answers.Results:
        if refresh:
            await self._refresh()
        tasks, omitted = self._store.latest(Listing.RESULTS, limit)
        results = [views.result(task, self._store.evidence(task.id)) for task in tasks]
        return sparse(answers.Results, answers.Results(results=results, omitted=omitted))

    async def export(self, interaction_ids: Sequence[str] = ()) -> answers.Export:
        await self._refresh()
        named = list(map(self._finished, dict.fromkeys(interaction_ids)))
        return {"results": list(map(self._exported, named or self._store.listing(Listing.FINISHED)))}

    async def record(self, interaction_id: str) -> answers.HeldRecord:
        """The stored bytes under the longest histories known, and the time at which we had the receipt."""
        task = self._store.interaction(valid_utf8(interaction_id))
        if not (task and task.status == "done" and self._providers_kel(task)):
            await self._refresh()
            task = self._finished(interaction_id)
        # A review is younger than `at`, and would count as dated in the future.
        evidence = self._store.evidence(task.id)._replace(
            provider_kel=self._providers_kel(task), review=b"", reviewer_kel=b""
        )
        return {"record": views.record(task, evidence, self._state.aid), "at": evidence.received_at}

    def sign_run(self, goal: str, result: bytes, interaction_id: str | None = None) -> answers.Record:
        """Sign a receipt for work that this node did for itself, and return its evidence record."""
        with self._store.transaction():
            opened = self._tasks.open_own(
                "local", interaction_id or new_id("ix"), self._state.aid, trimmed(goal)
            )
            return self._exported(self._tasks.apply(opened.task, machine.Deliver(result)).task)

    async def review(
        self, interaction_id: str, rating: Annotated[int, Field(ge=1, le=5)], comment: str = ""
    ) -> answers.Reviewed:
        """Uploading publishes the goal and the whole result. Giving the same review again only uploads it."""
        if (task := self._tasks.require(interaction_id)).role != "outbound":
            raise NodeError("only the requester can review an interaction", 409)
        if task.status != "done":
            await self._link.refresh()
        upload = self._sign_review(self._finished(task.id), rating, trimmed(comment))
        answer = answers.Reviewed(interaction_id=task.id, rating=rating, subject=task.peer)
        try:
            hub = self._link.require_hub()
            if not (hub_error := await self._link.sender.outcome(upload)):
                return {"hub": hub.url, **answer, "uploaded": True}
            hub_error += "; the upload will be tried again"
        except NodeError as refusal:
            hub_error = str(refusal)
        return {"hub_error": hub_error, **answer}

    def _sign_review(self, task: Interaction, rating: int, comment: str) -> OutboxRow:
        state, evidence = self._state, self._store.evidence(task.id)
        if len(comment.encode()) > _COMMENT_BYTES:
            raise NodeError(f"the comment is longer than {_COMMENT_BYTES >> 10} KiB", 413)
        if evidence.review:
            given = read_review(evidence.review)
            if (given.rating, given.comment) != (rating, comment):
                raise NodeError(f"you have already rated this {given.rating}; a signed review is final", 409)
        with self._store.transaction():
            upload = self._store.outbox.add(task.id, "upload")
            self._tasks.save(task._replace(reviewed=True, publication="queued"))
            if not evidence.review:
                identity = state.keys.identity
                review = sign_review(
                    identity, evidence.receipt, rating=rating, comment=comment, created_at=state.clock.now()
                )
                self._store.add_evidence(task.id, review=review, reviewer_kel=identity.kel)
                if state.peers.get(task.peer).signs:  # a hub shows reviews without their signatures
                    self._store.outbox.add(task.id, "review")
        return upload

    async def evidence(
        self,
        event_type: str | None = None,
        since: Annotated[int, Field(ge=0, le=2**62)] = 0,
        limit: Annotated[int, Field(ge=0)] = 50,
    ) -> answers.Ledger:
        records = self._state.ledger.last_records(min(limit or 50, _MOST_LEDGER_RECORDS), event_type, since)
        return {"head": self._head(), "records": list(map(views.ledger_record, records))}

    async def audit_export(self, out: str, as_filed: bool = False) -> answers.LedgerExport:
        """The records come from the store or, with `as_filed`, from the file that other programs read."""
        ledger, folder, bundle = self._state.ledger, absolute(out), self._bundle()
        fault = ledger.file_fault()
        files = await asyncio.to_thread(bundle.write, folder, ledger.read_file() if as_filed else None)
        head = bundle.head
        written = answers.LedgerExport(
            dir=str(folder), length=head["length"], head_id=head["head_id"], files=files, file_fault=fault
        )
        return sparse(answers.LedgerExport, written)

    async def handover(
        self, out: str, role: Literal["requester", "provider"] | None = None
    ) -> answers.Handover:
        """Write all that an auditor needs into a new folder. `role` keeps only the receipts of that role."""
        state, folder = self._state, absolute(out)
        handover.require_new(folder)
        await self._refresh()
        peers = (task.peer for task in self._finished_as(role) if task.role != "local")
        warnings = await self._link.update_histories(peers)

        # From here to the writing nothing is awaited, so records and ledger show the same moment.
        bundle, records, delivered = self._bundle(), [], {}
        for task in self._finished_as(role):
            evidence = self._tasks.under_current_key(task, self._store.evidence(task.id))
            evidence = evidence._replace(provider_kel=self._providers_kel(task))
            if task.role == "inbound":
                # Nothing of ours can vouch for a peer's review, so its next rotation would spoil the record.
                evidence = evidence._replace(review=b"", reviewer_kel=b"")
            if not evidence.provider_kel:
                warnings.append(f"no key history is known for {task.peer}, the provider of {task.id}")
            records.append(views.record(task, evidence, state.aid))
            delivered[task.id] = handover.delivered_in(evidence.result)

        files, missing = await asyncio.to_thread(
            handover.write, folder, records, bundle, delivered, state.files
        )
        written = answers.Handover(
            dir=str(folder),
            records=len(records),
            ledger_records=bundle.head["length"],
            files=files,
            providers=sorted({record["provider"] for record in records}),
            requesters=sorted({record["requester"] for record in records}),
            warnings=warnings + missing,
        )
        return sparse(answers.Handover, written)

    def _finished_as(self, role: str | None) -> list[Interaction]:
        tasks = self._store.listing(Listing.FINISHED)
        return [
            task for task in tasks if role in (None, "requester" if task.role == "outbound" else "provider")
        ]

    async def _refresh(self) -> None:
        await self._link.refresh()
        await self._link.supply_histories()

    def _bundle(self) -> Bundle:
        self._store.commit()
        return Bundle(list(self._state.ledger.lines()), self._state.keys.identity.history, self._head())

    def _head(self) -> answers.Head:
        seq, head_id = self._state.ledger.head() or (-1, "")
        did = f"did:anet:{self._state.aid}"
        return {"chain_did": did, "head_id": head_id, "length": seq + 1, "state": "ACTIVE"}

    def _providers_kel(self, task: Interaction) -> bytes:
        state = self._state
        return state.peers.get(task.peer).kel if task.role == "outbound" else state.keys.identity.kel

    def _finished(self, interaction_id: str) -> Interaction:
        if (task := self._tasks.require(interaction_id)).status != "done":
            next_step = "; `anet end` it, then `anet wait`" if task.is_open else ""
            standing = task.outcome or task.status
            raise NodeError(f"interaction {task.id} has no receipt: it is {standing}{next_step}", 409)
        return task

    def _exported(self, task: Interaction) -> answers.Record:
        evidence = self._tasks.under_current_key(task, self._store.evidence(task.id))
        return views.record(task, evidence, self._state.aid)
