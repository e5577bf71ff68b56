"""Looking after a node: how far its peers are trusted, its disk, and going on from a backup."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from ..common.terminal import counted
from ..node import answers
from . import layout
from .shared import call, directory, show, suggest, warn

peer = typer.Typer(help="Decide how far other agents are trusted.")

Aid = Annotated[str, typer.Argument(metavar="AID", help="The peer.")]
Off = Annotated[bool, typer.Option("--off", help="Take it back.")]


@peer.command("ls")
def list_peers() -> None:
    """List your decisions, and the strangers that take the most room."""
    show(call("peers"), lambda answer: _peers_view(answer["peers"]))


@peer.command()
def trust(aid: Aid, off: Off = False) -> None:
    """Lift the quotas from a peer."""
    _decide(aid, trusted=not off)


@peer.command()
def allow_unsigned(aid: Aid, off: Off = False) -> None:
    """Take mail without a seal as this peer's own: for one that runs Go."""
    _decide(aid, allow_unsigned=not off)
    if not off:
        warn("whoever has seen one of this peer's requests, or knows a task's id, can now write in its name")


@peer.command()
def allow_repeats(aid: Aid, off: Off = False) -> None:
    """Answer a Go peer that asks the same thing more than once."""
    _decide(aid, allow_repeats=not off)
    if not off:
        warn("whoever has seen one of this peer's requests can now have it answered again")


def _decide(aid: str, **decisions: bool) -> None:
    show(call("peer_set", aid=aid, **decisions), lambda answer: _peers_view([answer]))


def _peers_view(peers: list[answers.Peer]) -> Iterator[str]:
    rows = [
        [
            each["aid"],
            each["seals"],
            each["trusted"],
            each["allow_unsigned"],
            each["allow_repeats"],
            _mebibytes(each["stored_bytes"]),
        ]
        for each in peers
    ]
    headings = ["AID", "SEALS", "TRUSTED", "UNSIGNED", "REPEATS", "QUOTA USED"]
    yield from layout.table(headings, rows, cut=False) if rows else ["No decisions, and no strangers' tasks."]


def prune(
    older_than: Annotated[
        float, typer.Option(metavar="DAYS", min=0, help="Only tasks unchanged for so long.")
    ] = 30,
    only: Annotated[str | None, typer.Option("--peer", metavar="AID", help="Only this peer's tasks.")] = None,
    attachments: Annotated[
        bool, typer.Option("--attachments", help="Also delete the files of finished tasks.")
    ] = False,
    abandoned: Annotated[
        bool,
        typer.Option("--abandoned", help="Also decline open tasks given to you, and delete their files."),
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Delete old tasks that have no receipt. Evidence stays."""
    answer = call(
        "prune",
        older_than_days=older_than,
        peer=only,
        attachments=attachments,
        abandoned=abandoned,
        dry_run=dry_run,
    )
    show(answer, _pruned_view)


def _pruned_view(answer: answers.Pruned) -> Iterator[str]:
    deleted, declined = ("Would delete", "Would decline") if answer["dry_run"] else ("Deleted", "Declined")
    files = f"{counted(answer['files_deleted'], 'file')} ({_mebibytes(answer['file_bytes'])})"
    yield f"{deleted} {counted(answer['tasks_deleted'], 'task')} without a receipt, and {files}."
    if answer["tasks_declined"]:
        yield f"{declined} {counted(answer['tasks_declined'], 'abandoned task')}."
    yield "Receipts, transcripts, reviews and the ledger stay."


def _mebibytes(size: int) -> str:
    return f"{size / (1 << 20):,.1f} MiB"


def restore(
    backup: Annotated[
        Path | None,
        typer.Argument(metavar="BACKUP", help="A copy of the data directory; else what is in place now."),
    ] = None,
    ledger: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The newest ledger that is left: a file or an export.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Go on although records may be lost.")] = False,
) -> None:
    """Go on from a backup, keeping the newest keys and ledger.

    The daemon must be stopped. Nothing is deleted.
    """
    from ..node.restore import restore

    show(restore(directory(), backup, ledger, force=force), _restored_view)


def _restored_view(answer: answers.Restored) -> Iterator[str]:
    yield from layout.fields(answer)
    yield ""
    yield f"Restored. Start the daemon with `{suggest('up')}`; it asks its peers again for what it lacks."
