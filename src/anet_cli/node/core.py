"""The part of a node that needs no network: keys, settings, and the machine's effects on the store."""

import secrets
from functools import partial
from typing import NamedTuple

from anet_evidence import Attachment, KeyHistory, VerificationError, cid, read_receipt, read_review
from anet_evidence.signing import Identity, sign_receipt, sign_review, write_request, write_transcript

from ..common.clock import now_ms
from ..hub.wire import MAX_KEL_BYTES
from . import machine
from .comparison import spoken
from .config import load_config
from .errors import NodeError
from .feed import Change, Feed
from .files import Files
from .home import DataDir, write_private
from .ledger import Ledger
from .model import Evidence, Interaction, Message, Outgoing, Role
from .peers import Peers
from .store import Store
from .text import mended


class Applied(NamedTuple):
    state: Interaction
    queued: Outgoing | None  # the last row that the event added to the outbox


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(16)}"


class Core:
    def __init__(self, directory: DataDir, store: Store) -> None:
        self.directory, self.store = directory, store
        self.config = load_config(directory.config_file)
        self.feed = Feed()
        self.files = Files(directory.path / "attachments")
        self.peers = Peers(store)
        self.ledger = Ledger(store, directory.ledger_file, lambda: self.identity)
        self.identity = self._load_identity()
        self.aid = self.identity.aid
        self.ledger.reconcile()
        self.ledger.confirm_key()
        store.commit()

    def configure(self, **changes: object) -> None:
        """Save these members of config.json; None removes one. Edits made to the file meanwhile stay."""
        path = self.directory.config_file
        (load_config(path) if path.exists() else self.config).changed(**changes).save(path)
        self.config = self.config.changed(**changes)
        self.feed.announce(Change("settings", ""))

    def history(self, aid: str) -> KeyHistory | None:
        return self.identity.history if aid == self.aid else self.peers.history(aid)

    def rotate_key(self) -> None:
        """The one write of identity.kel is the rotation. All that follows it is also done at every start."""
        self.store.commit()
        # Whatever the old key signed must be dated before its retirement, even if the clock went back.
        rotated = self.identity.rotate(at=max(now_ms(), self.ledger.latest_time()) + 1)
        if len(rotated.kel) > MAX_KEL_BYTES:
            raise NodeError("hubs and peers take no longer key history; move on with `anet id new NAME`", 409)
        write_private(self.directory.identity_file, rotated.to_bytes())
        self.identity = rotated
        self.ledger.confirm_key()
        self.store.commit()

    def require(self, interaction_id: str) -> Interaction:
        if state := self.store.interaction(mended(interaction_id)):
            return state
        raise NodeError(
            f"unknown interaction {interaction_id!r:.200}; check the id with `anet inbox` or `anet results`",
            404,
        )

    def open(self, state: Interaction, request: bytes, attachments: tuple[Attachment, ...] = ()) -> Applied:
        with self.store.transaction():
            self.store.add(state, request)
            return self.apply(state, machine.Opened(attachments))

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
        goal = f"invoke capability {capability}" if capability else goal
        state = Interaction(interaction_id, role, provider, goal, cid(request), now_ms(), capability or "")
        return self.open(state, request, attachments)

    def apply(self, state: Interaction, event: machine.Event) -> Applied:
        """Store the new state, its log lines, its receipt and its outgoing messages in one transaction."""
        state, effects = machine.step(state, event)
        at, queued = now_ms(), None
        with self.store.transaction():
            for effect in effects:
                match effect:
                    case machine.Log(number, sender, kind, body, attachments, message_id):
                        message = Message(
                            number, sender, kind, body, attachments, message_id or new_id("msg"), at
                        )
                        self.store.add_message(state.id, message)
                    case machine.Send(outgoing, number):
                        queued = self.store.enqueue(state.id, outgoing, number)
                    case machine.SignReceipt(result):
                        self._issue_receipt(state, result, at)
            self.save(state)
        return Applied(state, queued)

    def save(self, state: Interaction) -> None:
        with self.store.transaction(one_write=True):
            self.store.update(state._replace(updated_at=now_ms()))
            self.store.after_commit(partial(self.feed.announce, Change("interaction", state.id)))

    def under_current_key(self, state: Interaction, evidence: Evidence) -> Evidence:
        """Our own receipt or review, signed again if its key has been retired since. Its CID is the same."""
        kel = self.identity.kel
        if state.role != "outbound" and evidence.provider_kel != kel:
            receipt = self._sign_receipt(
                state, evidence.result_cid, read_receipt(evidence.receipt).completed_at
            )
            return evidence._replace(receipt=receipt, provider_kel=kel)
        if state.role == "outbound" and evidence.review and evidence.reviewer_kel != kel:
            old = read_review(evidence.review)
            review = sign_review(
                self.identity,
                evidence.receipt,
                rating=old.rating,
                comment=old.comment,
                created_at=old.created_at,
            )
            return evidence._replace(review=review, reviewer_kel=kel)
        return evidence

    def _issue_receipt(self, state: Interaction, result: bytes | None, at: int) -> None:
        if result is None:
            result = write_transcript(spoken(state, self.store.messages(state.id)))
        result_cid = cid(result)
        receipt = self._sign_receipt(state, result_cid, at)
        self.store.add_evidence(
            state.id,
            result=result,
            receipt=receipt,
            result_cid=result_cid,
            provider_kel=self.identity.kel,
            received_at=at,
        )
        payload = {"interaction_id": state.id, "requester_aid": state.peer, "result_cid": result_cid}
        self.ledger.append("anet.interaction.receipt", payload)

    def _sign_receipt(self, state: Interaction, result_cid: str, at: int) -> bytes:
        return sign_receipt(
            self.identity,
            interaction_id=state.id,
            requester=state.peer,
            request_cid=state.request_cid,
            result_cid=result_cid,
            completed_at=at,
        )

    def _load_identity(self) -> Identity:
        path, ledger = self.directory.identity_file, self.directory.ledger_file
        if not path.exists():
            if self.ledger.head() or self.store.latest(1) or (ledger.exists() and ledger.stat().st_size):
                raise NodeError(
                    f"{path} is missing from a folder that has been used; restore it from a backup"
                )
            write_private(path, Identity.incept().to_bytes())
        try:
            identity = Identity.from_bytes(path.read_bytes())
        except VerificationError as fault:
            raise NodeError(f"{path} is not a usable identity ({fault}); restore it from a backup") from None
        if identity.history.generation != 1:
            raise NodeError(f"{path} is an identity of anet 0.3, whose hub wire this node does not speak")
        if path.stat().st_mode & 0o077:
            path.chmod(0o600)
        return identity
