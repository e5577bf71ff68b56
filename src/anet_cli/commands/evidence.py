"""Receipts, reviews and the ledger: looking at them, and handing them to others."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from ..common.go_json import go_json
from ..common.terminal import counted
from ..node import answers
from ..node.home import write_private
from . import layout
from .shared import Interaction, call, complete_interaction, invocation, print_json, show, warn

_REFUSED = 1  # the verifier's exit status


def results() -> None:
    """List your finished tasks, with their receipts."""
    show(call("results"), _results_view)


def review(
    ix: Interaction,
    rating: Annotated[int, typer.Argument(metavar="1-5", min=1, max=5, help="5 is best.")],
    words: Annotated[list[str] | None, typer.Argument(metavar="COMMENT", help="Shown at the hub.")] = None,
) -> None:
    """Sign a review of a finished task and publish it.

    The hub checks it against the receipt, so this also publishes the goal and the whole conversation.
    """
    show(call("review", interaction_id=ix, rating=rating, comment=" ".join(words or ())), _review_view)


def verify(ix: Interaction) -> None:
    """Check a receipt, an export or a ledger."""
    # Here for help and completion: `main` sends real runs to the verifier before Typer loads.
    from .verify import verify

    raise typer.Exit(verify([ix]))


def export(
    ixs: Annotated[
        list[str] | None,
        typer.Argument(metavar="IX", help="Else all finished tasks.", autocompletion=complete_interaction),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write here, not to stdout.")] = None,
) -> None:
    """Write evidence records that anyone can verify."""
    answer = call("export", interaction_ids=ixs)
    if out is None:
        print_json(answer)
        return
    data = f"{go_json(answer)}\n".encode()
    if out.exists() and not out.is_file():
        out.write_bytes(data)  # a pipe or a device
    else:
        write_private(out, data)  # a failure leaves an earlier export whole
    count = len(answer["results"])
    show({"count": count, "path": str(out.absolute())}, lambda _: _exported(count, out))


def evidence(
    event_type: Annotated[str | None, typer.Option("--type", metavar="TYPE", help="Only this event.")] = None,
    since: Annotated[int, typer.Option(metavar="SEQ", min=0, help="Only from this position on.")] = 0,
    limit: Annotated[int, typer.Option(metavar="N", min=0, help="The last N, at most 1000.")] = 50,
) -> None:
    """Show the latest records of your ledger."""
    show(call("evidence", event_type=event_type, since=since, limit=limit), _ledger_view)


def audit(
    folder: Annotated[
        Path | None,
        typer.Option("--export", metavar="DIR", help="Write the ledger and its key history here."),
    ] = None,
) -> None:
    """Verify your ledger, or export it for an auditor."""
    if folder is not None:
        written: answers.LedgerExport = call("audit_export", out=str(folder.absolute()))
        show(written, lambda _: _exported(written["length"], folder))
        if "file_fault" in written:
            warn(f"{written['file_fault']}; the export is whole, since it comes from the node's store")
        return
    from contextlib import chdir
    from tempfile import TemporaryDirectory

    from ..verify.main import main

    with TemporaryDirectory(prefix="anet-audit-") as scratch:
        fault = call("audit_export", out=f"{scratch}/ledger", as_filed=True).get("file_fault")
        expected = ["--provider", call("status")["aid"]]
        with chdir(scratch):  # so that the verdict names no temporary path
            status = main(["ledger", *expected, *(["--json"] if invocation.json else [])])
    if fault:
        warn(f"{fault}; stop the daemon and move the file away, and the next start writes it again")
    raise typer.Exit(_REFUSED if fault else status)


def handover(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that does not exist yet.")],
    role: Annotated[
        str | None, typer.Option(metavar="requester|provider", help="Only the receipts of your one role.")
    ] = None,
) -> None:
    """Write all that an auditor needs into one folder."""
    if role not in (None, "requester", "provider"):
        raise typer.BadParameter("it must be requester or provider", param_hint="--role")
    written: answers.Handover = call("handover", out=str(folder.absolute()), role=role)
    show(written, lambda _: _handed_over(written, folder))
    for warning in written.get("warnings", ()):
        warn(warning)


def _handed_over(written: answers.Handover, folder: Path) -> Iterator[str]:
    import shlex

    receipts, files = counted(written["records"], "receipt"), counted(written["files"], "delivered file")
    yield layout.text(f"Wrote {receipts}, the ledger and {files} to {folder}.")
    yield "The receipts hold whole conversations, so hand the folder only to those who may read them."
    # Naming us as a requester lets our ledger vouch for receipts under a provider's retired key.
    owner = call("status")["aid"]
    if written["providers"] == [owner]:
        parties = ["--provider", owner]
    else:
        parties = [
            word for aid in dict.fromkeys([owner, *written["requesters"]]) for word in ("--requester", aid)
        ]
    yield layout.text(f"They can check it with: {shlex.join(['anet-verify', str(folder), *parties])}")


def _exported(count: int, path: Path) -> Iterator[str]:
    import shlex

    yield layout.text(f"Wrote {counted(count, 'record')} to {path}.")
    yield layout.text(f"Anyone can check them with: anet-verify {shlex.quote(str(path))}")


def _results_view(answer: answers.Results) -> Iterator[str]:
    items = answer["results"]
    rows = [
        [
            item["interaction_id"],
            layout.short_aid(item["provider"]),
            item["reviewed"],
            layout.opening(item["goal"]),
        ]
        for item in items
    ]
    yield from (
        layout.table(["INTERACTION", "PROVIDER", "REVIEWED", "GOAL"], rows) if rows else ["No results yet."]
    )
    for item in items:
        for warning in item.get("warnings", ()):
            yield layout.alert(f"Warning on {item['interaction_id']}: {warning}")


def _review_view(answer: answers.Reviewed) -> Iterator[str]:
    stars = "★" * answer["rating"] + "☆" * (5 - answer["rating"])
    if "hub_error" in answer:
        yield f"Review signed and saved: {stars}"
        yield layout.alert(f"The hub does not have it: {answer['hub_error']}")
    else:
        yield layout.text(f"Review signed and published at {answer['hub']}: {stars}")


def _ledger_view(answer: answers.Ledger) -> Iterator[str]:
    head = answer["head"]
    yield from layout.fields(
        {"ledger": head["chain_did"], "records": head["length"], "head": head["head_id"]}
    )
    rows = [
        [
            record["seq"],
            layout.local_time(record["timestamp"]),
            record["event_type"],
            _subject(record["payload"]),
        ]
        for record in answer["records"]
    ]
    yield ""
    yield from layout.table(["SEQ", "TIME", "EVENT", "ABOUT"], rows) if rows else ["No records match."]


def _subject(payload: object) -> object:
    return payload.get("interaction_id", payload) if isinstance(payload, dict) else payload
