"""The store as extensions see it: tasks to read, and tables of their own to write."""

from collections.abc import Sequence
from pathlib import Path

from anet_cli.common import database
from anet_cli.node.errors import NodeError
from anet_cli.node.model import Interaction, StoredMessage
from anet_cli.node.search import Selection
from anet_cli.node.state.parts import State
from anet_cli.node.state.store import Store
from anet_evidence import Attachment


class TaskReader:
    def __init__(self, state: State) -> None:
        self._state = state

    def get(self, interaction_id: str) -> Interaction | None:
        return self._state.store.interaction(interaction_id)

    def require(self, interaction_id: str) -> Interaction:
        return self._state.tasks.require(interaction_id)

    def open_ids(self) -> list[str]:
        return self._state.store.open_ids()

    def search(self, wanted: Selection, limit: int, before: int = 2**62) -> list[tuple[int, Interaction]]:
        """Newest first, each with its place in the order of creation."""
        return self._state.store.search(wanted, limit, before)

    def count(self, wanted: Selection) -> int:
        return self._state.store.count(wanted)

    def peers(self) -> list[str]:
        """Everyone with whom there is a conversation."""
        return self._state.store.conversation_peers()

    def messages(self, interaction_id: str) -> list[StoredMessage]:
        return self._state.store.messages(interaction_id)

    def review(self, interaction_id: str) -> bytes:
        return self._state.store.evidence_part(interaction_id, "review")

    def file_path(self, content_id: str) -> Path:
        return self._state.files.path(content_id)

    def read_file(self, attachment: Attachment) -> bytes:
        return self._state.files.read(attachment)


class Tables:
    """An extension's own tables. They are in node.db, so that they share each commit with the ledger."""

    def __init__(self, store: Store) -> None:
        self.db = store.db
        self.transaction, self.durable, self.commit = store.transaction, store.durable, store.commit

    def migrate(self, name: str, steps: Sequence[database.Migration]) -> None:
        self.commit()
        try:
            database.migrate(self.db, name, steps)
        except database.DatabaseError as error:
            raise NodeError(f"cannot use the node's database: {error}") from None
