"""From relayed mail to an event of the machine: everything that a peer sends is checked here."""

import binascii
import json
from collections import Counter
from contextlib import suppress
from time import monotonic
from typing import NamedTuple, cast

from anet_cli.hub.wire import MAX_ID_BYTES, Mail, payloads
from anet_cli.hub.wire.payloads import ChatMsg, DelegateReq, Payload, PayloadError, ResultResp, Seal
from anet_cli.node import limits
from anet_cli.node.answers import MessageKind
from anet_cli.node.model import Interaction
from anet_cli.node.state import machine
from anet_cli.node.state.admission import NO_ROOM
from anet_cli.node.state.clock import SLACK_MS
from anet_cli.node.state.comparison import differences
from anet_cli.node.state.parts import State
from anet_cli.node.state.peers import Peer
from anet_evidence import (
    Attachment,
    Policy,
    VerificationError,
    format_time,
    verify_receipt,
    verify_request,
    verify_review,
)

DECLINED = "Declined: this agent is not accepting delegations."

_ROW_BYTES = 4096  # what a task, a message or a file takes beyond its content, at most
_EXCERPT_CHARACTERS = 200  # all that is kept of a goal that was turned away
_REASON_CHARACTERS = 4096
_TURNED_AWAY_KEPT = 1000
_OPEN_REPEATS = 20  # of one peer; a Go node that asks the same twice cannot be told from a replay
# A message may cross the receipt. So much of that is kept, marked as late.
_LATE_MESSAGES, _LATE_CHARACTERS = 32, 4096
# A request to send a task's mail again is cheap to replay, and its answer may be large.
_REPEATS_ANSWERED, _REPEAT_WINDOW_SECONDS = 5, 600


class NeedsHistory(Exception):
    """A result came without the provider's key history. Ask the hub, and give the mail again."""


class NeedsCard(Exception):
    """Mail came without a seal. Ask the hub whether `peer` seals, and give the mail again."""

    def __init__(self, peer: Peer) -> None:
        self.peer = peer


class MailFacts(NamedTuple):
    """What the mailbox has found out about one mail. None means that the hub has not been asked."""

    hubs_kel: bytes | None = None  # empty if the hub has none
    must_be_sealed: bool | None = None  # by its sender's card
    has_room: bool = True  # False after a write of it has failed for lack of space


class Receiver:
    def __init__(self, state: State) -> None:
        self._state, self._store, self._tasks = state, state.store, state.tasks
        self._repeats, self._repeats_since = Counter[str](), monotonic()

    def receive(self, mail: Mail, facts: MailFacts) -> Interaction:
        """Store what the mail means, once however often it comes. Raises PayloadError to have it dropped."""
        payload, seal = payloads.decode(mail.kind, mail.payload)
        try:
            with self._store.transaction():
                if isinstance(payload, DelegateReq):
                    return self._delegation(payload, seal, facts)
                return self._follow_up(mail, payload, seal, facts)
        except VerificationError as fault:
            raise PayloadError(f"{fault.reason}: {fault}") from None

    def _authenticated(
        self, peer: Peer, payload: Payload, seal: Seal | None, interaction_id: str, facts: MailFacts
    ) -> Peer:
        """The peer as this mail shows it, not yet saved. Refuses a bad seal, or none where one is due."""
        if seal:
            peer = peer.having_seen(seal.kel)
            assert peer.history
            seal.verify(payload, peer.history, to=self._state.aid, interaction_id=interaction_id)
            return peer._replace(signs=True)
        is_receipt = isinstance(payload, ResultResp) and payload.status == "done"
        if not is_receipt:  # which has its own signature
            _require_no_seal_due(peer, facts)
        return peer

    def _remember(self, task: Interaction, peer: Peer) -> Interaction:
        """Save what a mail of this task has shown about its sender."""
        before = self._state.peers.get(peer.aid)
        if peer == before:
            return task
        self._state.peers.save(peer)
        if task.role == "inbound":  # a provider's history comes with its receipt, which no quota may stop
            task = self._charged(task, len(peer.kel) - len(before.kel))
        self._tasks.save(task)
        return task

    # A new task

    def _delegation(self, delegation: DelegateReq, seal: Seal | None, facts: MailFacts) -> Interaction:
        state, requester = self._state, delegation.envelope.signer_aid
        # No hub would relay our answers under the one, and no command line can name the other.
        if len(delegation.interaction_id.encode()) > MAX_ID_BYTES or "\0" in delegation.interaction_id:
            raise PayloadError("its interaction id is too long, or holds a NUL")
        if requester == state.aid:
            raise PayloadError("it is in our own name")
        peer = state.peers.get(requester).having_seen(delegation.kel)
        assert peer.history
        request = verify_request(delegation.task_doc, delegation.envelope, peer.history)
        peer = self._authenticated(peer, delegation, seal, delegation.interaction_id, facts)

        if task := self._store.interaction(delegation.interaction_id):
            if (task.role, task.peer, task.request_cid) != ("inbound", requester, request.cid):
                raise PayloadError("its interaction id belongs to another task")
            if seal and not task.turned_away:  # the first copy may have come with its seal taken off
                task = self._remember(task, peer)
            if task.is_open:
                return task
            self._count_repeat(task)
            return self._tasks.apply(task, machine.DelegatedAgain()).task
        if self._store.was_pruned(delegation.interaction_id):
            raise PayloadError("its task is long over")

        signature = delegation.envelope.sig
        task = Interaction(
            delegation.interaction_id,
            "inbound",
            requester,
            request.goal,
            request.cid,
            created_at=state.clock.now(),
            capability=request.capability or "",
            # Without a seal the signature covers no id, so anyone who has seen it can send it again.
            repeated=not seal and self._store.has_request(requester, request.cid, signature),
            has_unsigned=not seal,
        )
        is_replay = task.repeated and not peer.allow_repeats
        if is_replay and self._store.open_repeats(requester) >= _OPEN_REPEATS:
            raise PayloadError("it repeats a request, and enough such copies wait already")
        new_history = len(peer.kel) - len(state.peers.get(requester).kel)
        # The goal is in the request, the task, its first message and later the transcript.
        size = (
            len(delegation.task_doc) + new_history + _disk_bytes(task.goal, delegation.attachments, copies=3)
        )
        if why := self._reason_to_turn_away(task, delegation, size, facts):
            if is_replay:
                raise PayloadError("it repeats a request, and a replay gets no answer")
            return self._turn_away(task, why)
        state.peers.save(peer)
        if not seal:
            self._store.add_signature(signature)
        task = state.admission.charge(task, size)
        return self._tasks.open(task, delegation.task_doc, self._store_files(delegation.attachments)).task

    def _reason_to_turn_away(
        self, task: Interaction, delegation: DelegateReq, size: int, facts: MailFacts
    ) -> str:
        if not self._state.settings.config.accept_delegations:
            return DECLINED
        why = _broken_limit(task.goal, delegation.attachments) or self._lack_of_room(task, size, facts)
        if len(delegation.task_doc) > limits.REQUEST_BYTES:
            why = why or f"the request is larger than {limits.REQUEST_BYTES >> 20} MiB"
        return f"Declined: {why}." if why else ""

    def _turn_away(self, task: Interaction, reason: str) -> Interaction:
        """Decline, and keep only a small note in a list of bounded length."""
        note = task._replace(
            goal=task.goal[:_EXCERPT_CHARACTERS],
            capability=task.capability[:_EXCERPT_CHARACTERS],
            turned_away=True,
        )
        declined = self._tasks.apply(self._tasks.open(note, b"").task, machine.Decline(reason)).task
        for interaction_id in self._store.turned_away_beyond(_TURNED_AWAY_KEPT):
            self._store.delete(interaction_id)
        return declined

    # Mail within a task

    def _follow_up(
        self, mail: Mail, payload: ChatMsg | ResultResp, seal: Seal | None, facts: MailFacts
    ) -> Interaction:
        task = self._store.interaction(mail.interaction_id)
        if task is None or task.role == "local" or mail.from_aid != task.peer:
            raise PayloadError("we have no such interaction with its sender")
        if task.turned_away:
            raise PayloadError("its task was declined")
        peer = self._authenticated(self._state.peers.get(task.peer), payload, seal, task.id, facts)
        task = self._remember(task, peer)

        if isinstance(payload, ResultResp):
            return self._result(task, payload, bool(seal), facts)
        if payload.kind == "review":
            return self._review(task, payload.body)
        if payload.kind in ("resend", "refusal", "cancel", "end_withdraw") and not seal:
            raise PayloadError(f"a {payload.kind} counts only under a seal")
        if payload.kind == "resend":
            self._count_repeat(task)
            self._tasks.resend(task, ask_peer=False)
            return task
        if payload.kind == "refusal":
            return self._refusal(task, payload)
        # Without an id of its own, a message is a repeat only if the hub hands over the same mail again.
        message_id = payload.message_id or f"mail {mail.id} {mail.created_at}"
        return self._chat(task, payload, message_id, bool(seal), facts)

    def _chat(
        self, task: Interaction, chat: ChatMsg, message_id: str, signed: bool, facts: MailFacts
    ) -> Interaction:
        if len(message_id.encode()) > MAX_ID_BYTES:
            raise PayloadError("its message id is too long")
        if self._store.message_number(task.id, "them", message_id):
            return task
        if signed:
            task = machine.under_seal(task)
        if task.status == "failed":
            raise PayloadError("its task is over")
        if chat.kind == "cancel" and task.role != "inbound":
            raise PayloadError("only a requester cancels")

        body, files = (chat.body, chat.attachments) if chat.kind == "text" else ("", ())
        if chat.kind == "cancel":
            body = chat.body[:_REASON_CHARACTERS]
        size = _disk_bytes(body, files, copies=2)  # the transcript repeats the text
        if task.status == "done":
            if self._store.late_count(task.id) >= _LATE_MESSAGES:
                raise PayloadError("its task is over")
            refused = "it came after the task was over" if files or len(body) > _LATE_CHARACTERS else ""
            body, files = body[:_LATE_CHARACTERS], ()
            size = _disk_bytes(body, files, copies=1)
        elif chat.kind != "text":
            refused = ""
        elif refused := _broken_limit(body, files) or self._lack_of_room(task, size, facts):
            body, files, size = "", (), _ROW_BYTES
        task = self._charged(task, size)
        heard = machine.Heard(
            cast(MessageKind, chat.kind), body, self._store_files(files), message_id, signed, refused
        )
        return self._tasks.apply(task, heard).task

    def _refusal(self, task: Interaction, notice: ChatMsg) -> Interaction:
        if number := self._store.message_number(task.id, "me", notice.message_id):
            reason = notice.body[:_EXCERPT_CHARACTERS] or "the peer gave no reason"
            self._store.mark_message(task.id, number, "refused", reason)
            self._tasks.save(task)
        return task

    def _review(self, task: Interaction, text: str) -> Interaction:
        reviewer = self._state.history(task.peer)
        if task.role != "inbound" or task.status != "done" or reviewer is None:
            raise PayloadError("it reviews no receipt of ours")
        if task.reviewed:
            return task
        try:
            review = binascii.a2b_base64(text, strict_mode=True)
        except ValueError:
            raise PayloadError("its review is not base64") from None
        receipt = self._tasks.under_current_key(task, self._store.evidence(task.id)).receipt
        verify_review(review, receipt, [self._state.keys.identity.history, reviewer])
        self._store.add_evidence(task.id, review=review, reviewer_kel=reviewer.wire)
        task = self._charged(task._replace(reviewed=True), len(review) + len(reviewer.wire))
        self._tasks.save(task)
        return task

    def _result(self, task: Interaction, result: ResultResp, signed: bool, facts: MailFacts) -> Interaction:
        if task.role != "outbound":
            raise PayloadError("only a provider sends a result")
        if task.status == "done":
            return task
        if result.status == "failed":
            reason = result.deliverable[:_REASON_CHARACTERS].decode(errors="replace")
            failure = machine.Failed(reason or "the provider gave no reason", signed)
            return self._tasks.apply(machine.under_seal(task) if signed else task, failure).task
        peer = self._state.peers.get(task.peer)
        if not result.kel and facts.hubs_kel is None:
            raise NeedsHistory
        if facts.hubs_kel:
            with suppress(PayloadError, VerificationError):  # the history that we hold may still do
                peer = peer.having_seen(facts.hubs_kel)
                self._state.peers.save(peer)
        try:
            with self._store.transaction():
                return self._accept_receipt(task, peer, result, facts)
        except (PayloadError, VerificationError) as fault:
            if not signed:
                _require_no_seal_due(peer, facts)  # else a forger could put up this warning
            task = task._replace(warnings=f"a result was refused: {str(fault)!r:.400}")
            self._tasks.save(task)
            return task

    def _accept_receipt(
        self, task: Interaction, peer: Peer, result: ResultResp, facts: MailFacts
    ) -> Interaction:
        state = self._state
        if result.kel and (longer := peer.having_seen(result.kel)) != peer:
            peer = longer
            state.peers.save(peer)
        if peer.history is None:
            raise PayloadError(f"no key history for {task.peer}")
        # With no time given, any retired key is refused, and a provider's fast clock cannot strand the task.
        proof = verify_receipt(
            result.receipt,
            peer.history,
            result=result.deliverable,
            request=self._store.evidence_part(task.id, "request"),
            policy=Policy(providers={task.peer}, requesters={state.aid}, interaction=task.id),
        )
        if not (facts.has_room and state.admission.fits_disk(len(result.deliverable))):
            raise PayloadError("the disk has no room for it; free some, then run `anet resend`")
        at, result_cid, dated = state.clock.now(), proof.receipt.result_cid, proof.receipt.completed_at
        self._store.add_evidence(
            task.id,
            result=result.deliverable,
            receipt=result.receipt,
            result_cid=result_cid,
            provider_kel=peer.kel,
            received_at=max(at, dated),
        )
        accepted = {"result_cid": result_cid, "receipt_bytes": len(result.receipt), "receipt_verified": True}
        state.ledger.append("anet.result.accepted", {"interaction_id": task.id, **accepted})
        warnings = differences(task, self._store.messages(task.id), result.deliverable)
        if dated > at + SLACK_MS:
            warnings.append(
                f"the receipt is dated in the future, {format_time(dated)}: one of the clocks is wrong"
            )
        return self._tasks.apply(task, machine.Completed("\n".join(warnings))).task

    def _lack_of_room(self, task: Interaction, size: int, facts: MailFacts) -> str:
        return self._state.admission.lack_of_room(task, size) if facts.has_room else NO_ROOM

    def _charged(self, task: Interaction, size: int) -> Interaction:
        """For mail that may go a little past a quota. Beyond that it is dropped without a trace."""
        if why := self._state.admission.lack_of_room(task, size, overdraw=True):
            raise PayloadError(why)
        return self._state.admission.charge(task, size)

    def _count_repeat(self, task: Interaction) -> None:
        if monotonic() - self._repeats_since > _REPEAT_WINDOW_SECONDS:
            self._repeats, self._repeats_since = Counter(), monotonic()
        self._repeats[task.id] += 1
        if self._repeats[task.id] > _REPEATS_ANSWERED:
            raise PayloadError("it asks again for what has been sent several times just now")

    def _store_files(self, files: tuple[payloads.InlineFile, ...]) -> tuple[Attachment, ...]:
        self._state.files.keep_all({file.cid: file.data for file in files})
        return tuple(Attachment(file.name, file.mime, file.size, file.cid) for file in files)


def _require_no_seal_due(peer: Peer, facts: MailFacts) -> None:
    if peer.allow_unsigned:
        return
    if not peer.signs and facts.must_be_sealed is None:
        raise NeedsCard(peer)
    if peer.signs or facts.must_be_sealed:
        raise PayloadError(
            f"it is unsigned, but {peer.aid} signs its messages; "
            "if it has gone back to Go, admit it with `anet peer allow-unsigned`"
        )


def _disk_bytes(text: str, files: tuple[payloads.InlineFile, ...], *, copies: int) -> int:
    """About how much of the disk a message takes, if its text and its files' names are stored so often."""
    labels = len(json.dumps([(file.name, file.mime) for file in files]))
    contents = sum(file.size + _ROW_BYTES for file in files)
    return _ROW_BYTES + contents + copies * (len(text.encode()) + labels)


def _broken_limit(text: str, files: tuple[payloads.InlineFile, ...]) -> str:
    """Which of the limits on a message this breaks, or nothing."""
    if len(text.encode()) > limits.TEXT_BYTES:
        return f"the text is longer than {limits.TEXT_BYTES >> 20} MiB"
    if len(files) > limits.ATTACHMENTS_PER_MESSAGE:
        return f"it has more than {limits.ATTACHMENTS_PER_MESSAGE} attachments"
    if sum(file.size for file in files) > limits.MESSAGE_BYTES:
        return f"its attachments are larger than {limits.MESSAGE_BYTES >> 20} MiB together"
    return ""
