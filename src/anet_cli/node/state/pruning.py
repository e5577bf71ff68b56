"""Freeing the disk. Receipts, reviews, requests, transcripts, key histories and the ledger always stay."""

from anet_cli.node.answers import Pruned
from anet_cli.node.errors import NodeError
from anet_cli.node.feed import Change
from anet_cli.node.model import Interaction
from anet_cli.node.state import machine
from anet_cli.node.state.parts import State

_ABANDONED = "Declined: the task was left open for too long."


def prune(
    state: State, *, idle_since: int, peer: str | None, attachments: bool, abandoned: bool, dry_run: bool
) -> Pruned:
    """Delete the tasks that ended without a receipt, and every file that no task needs.

    With `attachments`, finished tasks lose their files. With `abandoned`, open tasks that others gave us
    are declined and lose theirs.
    """
    store = state.store
    if state.files.copies_under_way:
        raise NodeError("files are being attached to a message just now; try again in a moment", 409)
    failed: list[str] = []
    finished: list[str] = []
    stale: list[str] = []
    for task in map(state.tasks.require, store.idle_since(idle_since)):
        if peer and task.peer != peer:
            continue
        if task.status == "failed":
            failed.append(task.id)
        elif task.status == "done":
            finished.append(task.id)
        elif abandoned and task.role == "inbound":
            stale.append(task.id)

    files_of = store.attachments_in_use()
    losing_files = {*failed, *stale, *(finished if attachments else ())} & files_of.keys()
    needed = {
        file.cid for task_id, files in files_of.items() if task_id not in losing_files for file in files
    }
    unneeded = {name: size for name, size in state.files.sizes().items() if name not in needed}
    summary = Pruned(
        dry_run=dry_run,
        tasks_deleted=len(failed),
        tasks_declined=len(stale),
        files_deleted=len(unneeded),
        file_bytes=sum(unneeded.values()),
    )
    if dry_run:
        return summary

    def lightened(task: Interaction) -> Interaction:
        """What the owner has chosen to keep no longer counts against a stranger's quota."""
        return task._replace(charged=0, pruned=task.pruned or task.id in losing_files)

    with store.transaction():
        for task in map(state.tasks.require, failed):
            if task.role == "inbound" and not task.turned_away:
                store.add_pruned(task.id)  # else a replay of its delegation would open it again
            store.delete(task.id)
        for task in map(state.tasks.require, finished):
            if lightened(task) != task:
                store.update(lightened(task))
        for task in map(state.tasks.require, stale):
            state.tasks.apply(lightened(task), machine.Decline(_ABANDONED))
        state.admission.recount()
    store.commit()  # first, so that no crash leaves a task without its files
    for name in unneeded:
        state.files.path(name).unlink(missing_ok=True)
    if failed:
        store.compact()
    state.feed.announce(Change("pruned", ""))
    return summary
