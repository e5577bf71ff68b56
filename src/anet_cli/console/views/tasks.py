"""The list of tasks, and one task's conversation."""

from anet_cli.console.names import Names
from anet_cli.console.views import Json, search_text
from anet_cli.node.control.arguments import Count
from anet_cli.node.extension import Host
from anet_cli.node.model import Interaction
from anet_cli.node.search import Selection, Standing, folded

_GOAL_CHARACTERS = 200


class TaskViews:
    def __init__(self, node: Host, names: Names) -> None:
        self._node, self._names = node, names

    async def tasks(self, limit: Count, query: str = "", status: Standing | None = None) -> Json:
        """The newest that match, and how many of all tasks wait for us."""
        words = search_text(query)
        named = {word: self._names.containing(word) for word in folded(words).split()}
        found = self._node.tasks.search(Selection(words, named=named, standing=status), limit + 1)
        return {
            "tasks": [_row(task) for _, task in found[:limit]],
            "has_more": len(found) > limit,
            "my_turn": self._node.tasks.count(Selection(standing="my_turn")),
        }

    async def thread(self, interaction_id: str) -> Json:
        """With the ids of our messages, by which the page knows that the node has stored one."""
        thread = (await self._node.conversations.thread(interaction_id, refresh=False))["thread"]
        task = self._node.tasks.require(interaction_id)
        stored = [message.id for message in self._node.tasks.messages(task.id) if message.sender == "me"]
        return {**thread, "standing": _standing(task), "stored": [task.id, *stored]}


def _row(task: Interaction) -> Json:
    return {
        "id": task.id,
        "role": task.role,
        "peer": task.peer,
        "goal": task.goal[:_GOAL_CHARACTERS],
        "standing": _standing(task),
        "created_at": task.created_at,
    }


def _standing(task: Interaction) -> str:
    if task.turn == "me":
        return "my_turn"
    return task.outcome or task.status
