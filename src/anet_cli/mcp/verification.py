"""The tool that checks evidence. It needs no daemon and opens no socket."""

import json
import os
from collections.abc import Sequence
from io import StringIO
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import AwareDatetime, Field

from anet_cli.mcp.shapes import Verdict
from anet_cli.verify.arguments import UsageError, parse
from anet_cli.verify.inputs.parties import ROLES, read_parties
from anet_cli.verify.inputs.questions import read_questions
from anet_cli.verify.reports.caveats import item_caveats, run_caveats
from anet_cli.verify.reports.json_report import write_json
from anet_cli.verify.reports.run import Run
from anet_evidence import (
    Keyring,
    Policy,
    Questions,
    VerificationError,
    audit,
)

Limit = Annotated[int, Field(ge=1, description="The most items to return.")]


def evidence_verify(
    records: Annotated[
        list[dict[str, Any]] | None,
        Field(description="Each has `receipt` and `provider_kel` (base64), and `result` (the exact text)."),
    ] = None,
    files: Annotated[
        list[str] | None, Field(description="Absolute paths of evidence, or of folders of it.")
    ] = None,
    kels: Annotated[list[str] | None, Field(description="More key histories, in base64.")] = None,
    trust: Annotated[str | None, Field(description="Absolute path of a folder of trusted parties.")] = None,
    provider: Annotated[
        str | None, Field(description="Who must have signed: an AID, or a name in `trust`.")
    ] = None,
    requester: Annotated[str | None, Field(description="Who must have asked.")] = None,
    witness: Annotated[str | None, Field(description="The hub whose settlements and notices count.")] = None,
    artifacts: Annotated[
        list[str] | None, Field(description="Absolute paths of files that the provider must have delivered.")
    ] = None,
    goal: Annotated[str | None, Field(description="The request that the artifacts must answer.")] = None,
    invoices: Annotated[
        str | None, Field(description="Absolute path of a CSV sheet; a receipt must back each row.")
    ] = None,
    delivered: Annotated[
        str | None, Field(description="Absolute path of a folder that must hold exactly the delivered files.")
    ] = None,
    attachments: Annotated[
        str | None, Field(description="Absolute path of a folder that must hold the providers' attachments.")
    ] = None,
    complete: Annotated[
        bool, Field(description="Every result that a ledger records needs its receipt.")
    ] = False,
    interaction_id: Annotated[str | None, Field(description="The interaction that must be named.")] = None,
    at: Annotated[
        AwareDatetime | None, Field(description="A time when you know that the evidence already existed.")
    ] = None,
    require_content: Annotated[bool, Field(description="Do not pass a receipt without its result.")] = False,
    limit: Limit = 50,
) -> Verdict:
    """Verify receipts, reviews or ledgers offline. Trust them only if `ok` is true, and read `not_checked`.

    Anyone can make an identity, so give `provider` when you know who should have signed.
    A receipt proves who delivered which bytes, not that the work is good.
    """
    paths = list(map(_absolute, files or ()))
    # Through the command line's own options, so that both read names and files alike.
    given = parse([])
    given.trust = str(_absolute(trust)) if trust else None
    parties = {"provider": provider, "requester": requester, "witness": witness}
    for role, party in parties.items() if trust else ():
        setattr(given, role, [] if party is None else [party])
    given.interaction, given.at, given.require_content = interaction_id, at, require_content
    given.expect = str(_absolute(invoices)) if invoices else None
    given.files = str(_absolute(delivered)) if delivered else None
    given.attachments = str(_absolute(attachments)) if attachments else None
    given.complete = complete
    if goal is not None and not artifacts:
        raise ToolError("`goal` needs `artifacts`")
    try:
        policy, trusted, _ = read_parties(given)
        if not trust:
            named = {ROLES[role]: [party] for role, party in parties.items() if party is not None}
            policy = policy.replace(**named)
        given.artifact = [str(_absolute(path)) for path in artifacts or ()]
        questions = read_questions(given).questions._replace(goal=goal)
    except (UsageError, VerificationError) as error:
        raise ToolError(str(error)) from None
    keyring = Keyring(trusted)
    try:
        for kel in kels or ():
            keyring.add(kel)
    except VerificationError as fault:
        raise ToolError(f"one of `kels` is not a valid key history: {fault}") from None
    return verdict(records or [], policy, paths, keyring, limit, questions)


def _absolute(text: str) -> Path:
    path = Path(os.path.expanduser(text))
    if not path.is_absolute() or not (path.is_file() or path.is_dir()):
        raise ToolError(f"{path} is not the absolute path of a file or folder")
    return path


def verdict(
    records: list[Any],
    policy: Policy,
    paths: Sequence[Path] = (),
    keyring: Keyring | None = None,
    limit: int = 50,
    questions: Questions = Questions(),  # noqa: B008
) -> Verdict:
    given = [("records", json.dumps(records).encode())] if records else []
    run = audit([*given, *paths], keyring, policy=policy, questions=questions)
    failures = (finding for finding in run.notable() if finding.reason)
    shown = list(islice(chain(failures, (finding for finding in run if not finding.reason)), limit))
    notes = [*run_caveats(run, policy), *item_caveats(run)]
    write_json(Run(shown, run.summary, run.keyring, policy, caveats=notes), text := StringIO())
    report = json.loads(text.getvalue())
    answer = Verdict(
        ok=report["ok"], summary=report["summary"], items=report["items"], notes=report.get("notes", [])
    )
    if omitted := len(run) - len(shown):
        answer["omitted"] = omitted
    return answer
