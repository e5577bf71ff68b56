"""The commands about evidence: results, reviews, exports and the ledger."""

import asyncio
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from anet_evidence import read_review
from anet_evidence.signing import sign_review

from ..common.clock import now_ms
from . import bundle, machine, views
from .core import new_id
from .errors import NodeError
from .files import absolute
from .linked import Count, Linked
from .model import Interaction, Outgoing
from .store import Listing
from .text import trimmed
from .views import Json

_MOST_LEDGER_RECORDS = 1000
_COMMENT_BYTES = 32 * 1024  # a whole review may have 64 KiB


class Records(Linked):
    async def results(self, refresh: bool = True, limit: Count | None = None) -> Json:
        if refresh:
            await self.refresh()
        return self._listed(
            "results",
            Listing.RESULTS,
            limit,
            lambda state: views.result(state, self.store.evidence(state.id)),
        )

    async def export(self, interaction_ids: Sequence[str] = ()) -> Json:
        await self.refresh()
        states = list(map(self._finished, dict.fromkeys(interaction_ids))) or self.store.listing(
            Listing.FINISHED
        )
        return {"results": list(map(self._exported, states))}

    async def record(self, interaction_id: str) -> Json:
        """The stored bytes under the longest histories known, and the time at which we had the receipt."""
        if not (state := self.store.interaction(interaction_id)) or state.status != "done":
            await self.refresh()
            state = self._finished(interaction_id)
        evidence = self.store.evidence(state.id)
        provider = self.history(state.peer if state.role == "outbound" else self.aid)
        assert provider  # it was stored with the receipt
        # A review is younger than `at`, and would count as dated in the future.
        evidence = evidence._replace(provider_kel=provider.wire, review=b"", reviewer_kel=b"")
        return {"record": views.record(state, evidence, self.aid), "at": evidence.received_at}

    def sign_run(self, goal: str, result: bytes, interaction_id: str | None = None) -> Json:
        """Sign a receipt for work that this node did for itself, and return its evidence record."""
        with self.store.transaction():
            opened = self.open_own("local", interaction_id or new_id("ix"), self.aid, trimmed(goal))
            return self._exported(self.apply(opened.state, machine.Deliver(result)).state)

    async def review(
        self, interaction_id: str, rating: Annotated[int, Field(ge=1, le=5)], comment: str = ""
    ) -> Json:
        """Uploading publishes the goal and the whole result. Giving the same review again only uploads it."""
        if (state := self.require(interaction_id)).role != "outbound":
            raise NodeError("only the requester can review an interaction", 409)
        if state.status != "done":
            await self.refresh()
        upload = self._sign_review(self._finished(state.id), rating, trimmed(comment))
        answer = {"interaction_id": state.id, "rating": rating, "subject": state.peer}
        try:
            hub = self.require_hub()
            if not (trouble := await self.sender.outcome(upload)):
                return {"hub": hub.url, **answer, "uploaded": True}
            trouble += "; the upload will be tried again"
        except NodeError as refusal:
            trouble = str(refusal)
        return {"hub_error": trouble, **answer}

    def _sign_review(self, state: Interaction, rating: int, comment: str) -> Outgoing:
        evidence = self.store.evidence(state.id)
        if len(comment.encode()) > _COMMENT_BYTES:
            raise NodeError(f"the comment is longer than {_COMMENT_BYTES >> 10} KiB", 413)
        with self.store.transaction():
            upload = self.store.enqueue(state.id, "upload")
            if evidence.review:
                given = read_review(evidence.review)
                if (given.rating, given.comment) != (rating, comment):
                    raise NodeError(
                        f"you have already rated this {given.rating}; a signed review is final", 409
                    )
                return upload
            review = sign_review(
                self.identity, evidence.receipt, rating=rating, comment=comment, created_at=now_ms()
            )
            self.store.add_evidence(state.id, review=review, reviewer_kel=self.identity.kel)
            self.save(state._replace(reviewed=True))
            if self.peers.signs(state.peer):  # a hub shows reviews without their signatures
                self.store.enqueue(state.id, "review")
        return upload

    async def evidence(
        self,
        event_type: str | None = None,
        since: Annotated[int, Field(ge=0, le=2**62)] = 0,
        limit: Annotated[int, Field(ge=0)] = 50,
    ) -> Json:
        records = self.ledger.last_records(min(limit or 50, _MOST_LEDGER_RECORDS), event_type, since)
        return {"head": self._head(), "records": list(map(views.ledger_record, records))}

    async def audit_export(self, out: str) -> Json:
        self.store.commit()
        folder, head = absolute(out), self._head()
        lines = list(self.ledger.lines())
        files = await asyncio.to_thread(bundle.write, folder, lines, self.identity.history, head)
        return {"dir": str(folder), "length": head["length"], "head_id": head["head_id"], "files": files}

    def _head(self) -> Json:
        seq, head_id = self.ledger.head() or (-1, "")
        return {"chain_did": f"did:anet:{self.aid}", "head_id": head_id, "length": seq + 1, "state": "ACTIVE"}

    def _finished(self, interaction_id: str) -> Interaction:
        if (state := self.require(interaction_id)).status != "done":
            next_step = "; `anet end` it, then `anet wait`" if state.is_open else ""
            raise NodeError(f"interaction {state.id} has no receipt: it is {state.status}{next_step}", 409)
        return state

    def _exported(self, state: Interaction) -> Json:
        return views.record(state, self.under_current_key(state, self.store.evidence(state.id)), self.aid)
