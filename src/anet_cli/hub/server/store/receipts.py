"""The receipts that the hub has relayed: its count of completed tasks, and when it first saw each."""

import sqlite3

from anet_cli.hub.server.store.registry import Registry
from anet_cli.hub.server.store.schema import value_of
from anet_cli.hub.wire import Outgoing, payloads
from anet_evidence import Policy, Receipt, VerificationError, read_receipt, verify_receipt

RECEIPT_ROW_BYTES = 256


class Receipts:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._registry = Registry(db)

    def unseen_in(self, message: Outgoing, now: int) -> Receipt | None:
        """The receipt in a `result`, if it is new here and proves this task done for the recipient."""
        try:
            result, _ = payloads.decode(message.kind, message.payload)
            if not isinstance(result, payloads.ResultResp) or result.status != "done":
                return None
            receipt = read_receipt(result.receipt)
            if (receipt.requester, receipt.interaction_id) != (message.to_aid, message.interaction_id):
                return None
            if receipt.provider == receipt.requester or self.relayed_at(receipt) is not None:
                return None
            history = self._registry.history(receipt.provider)
            if not history:
                return None
            verify_receipt(result.receipt, history, result=result.deliverable, policy=Policy(at=now))
        except (payloads.PayloadError, VerificationError):
            return None
        return receipt

    def add(self, receipt: Receipt, now: int) -> None:
        self._db.execute("INSERT INTO receipts VALUES (NULL, ?, ?)", (receipt.cid, now))

    def relayed_at(self, receipt: Receipt) -> int | None:
        query = """
            SELECT relayed_at FROM receipts WHERE cid = ?
            UNION ALL SELECT relayed_at FROM results WHERE interaction_id = ?"""
        relayed_at: int | None = value_of(self._db, query, receipt.cid, receipt.interaction_id)
        return relayed_at
