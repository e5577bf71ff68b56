"""Taking over the tasks of a Go node, whose own files are only read."""

import logging
import sqlite3
from datetime import datetime
from typing import get_args

from anet_cli.common.database import DatabaseError, explain
from anet_cli.common.foreign import columns_of, open_foreign, unknown_data
from anet_cli.common.terminal import counted
from anet_cli.node.answers import MessageKind, Side, Status
from anet_cli.node.errors import NodeError
from anet_cli.node.home import DataDir
from anet_cli.node.model import IMPORTED_ID, Interaction, StoredMessage
from anet_cli.node.state.files import Files
from anet_cli.node.state.store import Store
from anet_evidence import Attachment, VerificationError, cid, read_receipt, read_request, read_review
from anet_evidence.signing import Identity

log = logging.getLogger(__name__)

_LAYOUT = {
    "interaction": "seq id role peer_aid goal status request_cid request_doc result_cid result receipt "
    "review end_req_by end_acc_by created_at updated_at",
    "message": "seq interaction_id sender_aid kind body created_at msg_id",
    "attachment": "seq interaction_id msg_seq name mime size cid data created_at",
}


def import_tasks(directory: DataDir, store: Store, files: Files, identity: Identity) -> None:
    """Add the tasks that the store lacks, inside the caller's transaction. Raises NodeError."""
    try:
        with open_foreign(directory.go_store) as go:
            go.row_factory = sqlite3.Row
            _require_known_layout(go)
            importer = _Importer(go, store, files, identity)
            count = sum(map(importer.add, go.execute("SELECT * FROM interaction ORDER BY seq")))
    except (DatabaseError, OSError, sqlite3.Error, ValueError, TypeError, VerificationError) as error:
        raise NodeError(
            f"cannot import the Go node's tasks from {directory.go_store}: {explain(error)}. Nothing has "
            f"been imported; to start without them, move the folder {directory.go_store.parent} away"
        ) from None
    log.info("imported %s from %s, which is unchanged", counted(count, "task"), directory.go_store)


def _require_known_layout(go: sqlite3.Connection) -> None:
    known = {table: columns.split() for table, columns in _LAYOUT.items()}
    for table, columns in known.items():
        present = columns_of(go, table)
        if missing := [column for column in columns if column not in present]:
            raise DatabaseError(f"it is not laid out as by anet 0.1.5: it lacks {table}.{missing[0]}")
    if unknown := unknown_data(go, known):
        raise DatabaseError(
            f"it is not laid out as by anet 0.1.5: the data in {', '.join(unknown)} would be lost"
        )


class _Importer:
    def __init__(self, go: sqlite3.Connection, store: Store, files: Files, identity: Identity) -> None:
        self._go, self._store, self._files, self._identity = go, store, files, identity

    def add(self, row: sqlite3.Row) -> bool:
        """Returns whether the task was new."""
        if self._store.interaction(row["id"]) or self._store.was_pruned(row["id"]):
            return False
        messages = self._messages(row)
        task = self._task(row, messages)
        self._store.add(task, row["request_doc"] or b"")
        for message in messages:
            self._store.add_message(task.id, message)
        if task.role == "inbound":
            self._store.add_request(task.peer, task.request_cid)
        if task.status == "done":
            self._add_evidence(task, row)
        return True

    def _task(self, row: sqlite3.Row, messages: list[StoredMessage]) -> Interaction:
        if row["role"] not in ("inbound", "outbound") or row["status"] not in get_args(Status):
            raise ValueError(f"the task {row['id']!r} has an unknown role or status")
        texts = [message for message in messages if message.kind == "text"]
        heard = [message.number for message in texts if message.sender == "them"]
        last_word = max((message.number for message in messages if message.sender == "me"), default=0)
        request = row["request_doc"]
        task = Interaction(
            row["id"],
            row["role"],
            row["peer_aid"],
            row["goal"],
            row["request_cid"],
            created_at=_ms(row["created_at"]),
            capability=(read_request(request).capability or "") if request else "",
            updated_at=_ms(row["updated_at"]),
            status=row["status"],
            end_req_by=self._side(row["end_req_by"]) if row["end_req_by"] else "",
            end_acc_by=self._side(row["end_acc_by"]) if row["end_acc_by"] else "",
            length=len(messages),
            heard=max(heard, default=0),
            answered=max((number for number in heard if number < last_word), default=0),
            reviewed=bool(row["review"]),
            publication="unknown" if row["review"] and row["role"] == "outbound" else "",
            has_unsigned=any(message.sender == "them" for message in messages),
        )
        if task.status == "failed":
            return task._replace(reason=(row["result"] or b"").decode(errors="replace"))
        if task.is_open and task.role == "inbound" and task.end_acc_by:
            # Go stalled before the receipt. The requester wants the end, so `anet end` signs it.
            return task._replace(end_req_by="them", end_acc_by="")
        return task

    def _messages(self, task: sqlite3.Row) -> list[StoredMessage]:
        receipt_at = read_receipt(task["receipt"]).completed_at if task["receipt"] else None
        messages: list[StoredMessage] = []
        query = "SELECT * FROM message WHERE interaction_id = ? ORDER BY seq"
        for number, row in enumerate(self._go.execute(query, (task["id"],)), 1):
            if row["kind"] not in get_args(MessageKind):
                raise ValueError(f"a message of {task['id']!r} has the unknown kind {row['kind']!r}")
            sender, at = self._side(row["sender_aid"]), _ms(row["created_at"])
            # Only a provider's log shares the receipt's clock.
            late = (
                task["role"] == "inbound" and sender == "them" and receipt_at is not None and at > receipt_at
            )
            files, message_id = (
                self._attachments(task["id"], row["seq"], number == 1),
                row["msg_id"] or f"{IMPORTED_ID}{number}",
            )
            messages.append(
                StoredMessage(number, sender, row["kind"], row["body"], files, message_id, at, late=late)
            )
        if not messages:  # the first message of a task is always its goal
            sender = "me" if task["role"] == "outbound" else "them"
            messages.append(
                StoredMessage(1, sender, "text", task["goal"], (), f"{IMPORTED_ID}1", _ms(task["created_at"]))
            )
        return messages

    def _attachments(self, interaction_id: str, message_seq: int, is_goal: bool) -> tuple[Attachment, ...]:
        attachments = []
        query = "SELECT * FROM attachment WHERE interaction_id = ? AND msg_seq IN (?, ?) ORDER BY seq"
        # A file that names no message goes with the goal.
        for row in self._go.execute(query, (interaction_id, message_seq, 0 if is_goal else message_seq)):
            data = row["data"] or b""
            if cid(data, raw=True) != row["cid"]:
                raise ValueError(f"the attachment {row['name']!r} of {interaction_id!r} is damaged")
            self._files.keep(row["cid"], data)
            attachments.append(Attachment(row["name"], row["mime"], len(data), row["cid"]))
        return tuple(attachments)

    def _add_evidence(self, task: Interaction, row: sqlite3.Row) -> None:
        """What is left without our key history was signed by a retired key, and is signed again on export."""
        receipt = read_receipt(row["receipt"])
        own_kel = self._identity.kel if self._identity.history.tip.seq == 0 else b""
        self._store.add_evidence(
            task.id,
            result=row["result"] or b"",
            receipt=row["receipt"],
            result_cid=receipt.result_cid,
            provider_kel=own_kel if task.role == "inbound" else b"",
            received_at=max(task.updated_at, receipt.completed_at),
        )
        if row["review"]:
            is_ours = read_review(row["review"]).reviewer == self._identity.aid
            self._store.add_evidence(task.id, review=row["review"], reviewer_kel=own_kel if is_ours else b"")

    def _side(self, aid: str) -> Side:
        return "me" if aid == self._identity.aid else "them"


def _ms(text: str) -> int:
    return int(datetime.fromisoformat(text).timestamp() * 1000)
