"""Runs the state machine against the store: each event's state, log, receipt and mail in one transaction."""

import secrets
from functools import partial
from typing import NamedTuple

from anet_cli.common.clock import DAY_MS
from anet_cli.node.errors import NodeError
from anet_cli.node.feed import Change, Feed
from anet_cli.node.model import (
    IMPORTED_ID,
    Interaction,
    OutboxRow,
    OutgoingKind,
    Role,
    StoredEvidence,
    StoredMessage,
)
from anet_cli.node.state import machine
from anet_cli.node.state.clock import SteadyClock
from anet_cli.node.state.comparison import transcript_of
from anet_cli.node.state.keys import Keys
from anet_cli.node.state.ledger import Ledger
from anet_cli.node.state.store import Listing, Store
from anet_cli.node.text import valid_utf8
from anet_evidence import Attachment, cid, read_receipt, read_review
from anet_evidence.signing import sign_receipt, sign_review, write_request, write_transcript

# After a hub's loss, so many of the tasks that we closed within so long are sent again as well.
_CLOSED_TO_RESEND = 100
_CLOSED_TO_RESEND_MS = 7 * DAY_MS


class Applied(NamedTuple):
    task: Interaction
    queued: OutboxRow | None  # the last row that the event added to the outbox


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(16)}"


class Tasks:
    def __init__(self, store: Store, keys: Keys, ledger: Ledger, clock: SteadyClock, feed: Feed) -> None:
        self._store, self._keys, self._ledger, self._clock, self._feed = store, keys, ledger, clock, feed

    def require(self, interaction_id: str) -> Interaction:
        if task := self._store.interaction(valid_utf8(interaction_id)):
            return task
        raise NodeError(f"unknown interaction {interaction_id!r:.200}; check the id with `anet threads`", 404)

    def open(self, task: Interaction, request: bytes, attachments: tuple[Attachment, ...] = ()) -> Applied:
        with self._store.transaction():
            self._store.add(task, request)
            return self.apply(task, machine.Opened(attachments))

    def open_own(
        self,
        role: Role,
        interaction_id: str,
        provider: str,
        goal: str,
        attachments: tuple[Attachment, ...] = (),
        call: tuple[str, str] | None = None,
    ) -> Applied:
        """Start a task of ours. `call` is a capability with its arguments as JSON."""
        capability, args = call or (None, "")
        request = write_request(goal, capability=capability, args=args)
        if capability:
            goal = f"invoke capability {capability}"
        task = Interaction(
            interaction_id, role, provider, goal, cid(request), self._clock.now(), capability or ""
        )
        return self.open(task, request, attachments)

    def apply(self, task: Interaction, event: machine.Event) -> Applied:
        task, effects = machine.step(task, event)
        at, queued = self._clock.now(), None
        with self._store.transaction():
            for effect in effects:
                match effect:
                    case machine.Log(message):
                        stamped = message._replace(id=message.id or new_id("msg"), created_at=at)
                        self._store.add_message(task.id, stamped)
                    case machine.Send(kind, number):
                        queued = self._store.outbox.add(task.id, kind, number)
                    case machine.Unsend(reason):
                        self.unsend(self._store.outbox.rows(task.id), reason)
                    case machine.SignReceipt(result):
                        self._issue_receipt(task, result, at)
            self._write(task._replace(updated_at=at))
        return Applied(task, queued)

    def save(self, task: Interaction) -> None:
        with self._store.transaction(checks_first=True):
            self._write(task._replace(updated_at=self._clock.now()))

    def _write(self, task: Interaction) -> None:
        self._store.update(task)
        self._store.after_commit(partial(self._feed.announce, Change("interaction", task.id)))

    def announce_delivery(self, interaction_id: str) -> None:
        """Inside a transaction that changes what waits to be sent."""
        self._store.after_commit(partial(self._feed.announce, Change("delivery", interaction_id)))

    def unsend(self, rows: list[OutboxRow], reason: str) -> None:
        """Take rows out of the outbox for good, and mark the messages that they carried."""
        for row in rows:
            self._store.outbox.remove(row)
            if row.kind in ("delegate", "message"):
                self._store.mark_message(row.interaction_id, row.number, "undelivered", reason)

    def resend(self, task: Interaction, *, ask_peer: bool) -> OutboxRow | None:
        """Queue again, in order, all that we have said in a task. The peer skips what it has.

        Returns the last row, if there is any.
        """
        outbox = self._store.outbox
        with self._store.transaction():
            waiting = outbox.rows(task.id)
            if waiting and waiting[0].kind == "delegate":
                return waiting[-1]  # the hub never had any of it
            said = self._said(task, ask_peer, {row.number for row in waiting if row.kind == "message"})
            for row in waiting:
                if (row.kind, row.number) in said:
                    outbox.remove(row)
            self.announce_delivery(task.id)
            rows = [outbox.add(task.id, kind, number) for kind, number in said]
            if rows:
                self.save(task)  # the day for which a stranger is tried starts now, however long the task lay
        return rows[-1] if rows else None

    def resend_recent(self) -> None:
        """For a hub that has lost its mail."""
        earliest = self._clock.now() - _CLOSED_TO_RESEND_MS
        with self._store.transaction():
            for interaction_id in self._store.open_ids():
                if not (task := self.require(interaction_id)).repeated:
                    self.resend(task, ask_peer=True)
            for task in self._store.listing(Listing.CLOSED_BY_US, _CLOSED_TO_RESEND):
                if task.updated_at > earliest:
                    self.resend(task, ask_peer=False)

    def _said(self, task: Interaction, ask_peer: bool, unsent: set[int]) -> list[tuple[OutgoingKind, int]]:
        said: list[tuple[OutgoingKind, int]] = []
        if ask_peer and task.is_open:
            said.append(("resend", 0))  # first, so that the peer's messages come before its result
        if task.role == "outbound" and task.is_open:
            said.append(("reminder", 0))
        if task.role == "inbound" or task.is_open or task.outcome == "cancelled":
            said += [
                ("message" if message.number in unsent else "repeat", message.number)
                for message in self._store.messages(task.id)
                if _can_be_repeated(task, message)
            ]
        return said + [(send.kind, send.number) for send in machine.conclusion(task)]

    def under_current_key(self, task: Interaction, evidence: StoredEvidence) -> StoredEvidence:
        """Our own receipt or review, signed again if its key has been retired since. Its CID is the same."""
        identity = self._keys.identity
        if task.role != "outbound" and evidence.provider_kel != identity.kel:
            completed_at = read_receipt(evidence.receipt).completed_at
            receipt = self._sign_receipt(task, evidence.result_cid, completed_at)
            return evidence._replace(receipt=receipt, provider_kel=identity.kel)
        if task.role == "outbound" and evidence.review and evidence.reviewer_kel != identity.kel:
            old = read_review(evidence.review)
            review = sign_review(
                identity, evidence.receipt, rating=old.rating, comment=old.comment, created_at=old.created_at
            )
            return evidence._replace(review=review, reviewer_kel=identity.kel)
        return evidence

    def _issue_receipt(self, task: Interaction, result: bytes | None, at: int) -> None:
        if result is None:
            result = write_transcript(transcript_of(task, self._store.messages(task.id)))
        result_cid = cid(result)
        self._store.add_evidence(
            task.id,
            result=result,
            receipt=self._sign_receipt(task, result_cid, at),
            result_cid=result_cid,
            provider_kel=self._keys.identity.kel,
            received_at=at,
        )
        payload = {"interaction_id": task.id, "requester_aid": task.peer, "result_cid": result_cid}
        self._ledger.append("anet.interaction.receipt", payload)

    def _sign_receipt(self, task: Interaction, result_cid: str, at: int) -> bytes:
        return sign_receipt(
            self._keys.identity,
            interaction_id=task.id,
            requester=task.peer,
            request_cid=task.request_cid,
            result_cid=result_cid,
            completed_at=at,
        )


def _can_be_repeated(task: Interaction, message: StoredMessage) -> bool:
    if message.sender != "me" or message.number == 1:  # the first travels as the delegation
        return False
    if message.undelivered or message.refused or (task.pruned and message.attachments):
        return False
    return message.kind != "text" or not message.id.startswith(IMPORTED_ID)
