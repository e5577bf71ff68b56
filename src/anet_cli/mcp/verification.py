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
from anet_cli.verify.reports import Run
from anet_cli.verify.reports.json_report import write_json
from anet_evidence import Keyring, Policy, VerificationError, audit

Limit = Annotated[int, Field(ge=1, description="The most items to return.")]


def evidence_verify(
    records: Annotated[
        list[dict[str, Any]] | None,
        Field(description="Each has `receipt` and `provider_kel` (base64), and `result` (the exact text)."),
    ] = None,
    files: Annotated[list[str] | None, Field(description="Absolute paths of exports or ledgers.")] = None,
    kels: Annotated[list[str] | None, Field(description="More key histories, in base64.")] = None,
    provider: Annotated[str | None, Field(description="The AID that must have signed.")] = None,
    requester: Annotated[str | None, Field(description="The AID that must have asked.")] = None,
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
    paths = [Path(os.path.expanduser(file)) for file in files or ()]
    if wrong := [path for path in paths if not (path.is_absolute() and path.is_file())]:
        raise ToolError(f"{wrong[0]} is not the absolute path of a file")
    try:
        keyring = Keyring(kels or ())
    except VerificationError as fault:
        raise ToolError(f"one of `kels` is not a valid key history: {fault}") from None
    policy = Policy(
        providers=None if provider is None else [provider],
        requesters=None if requester is None else [requester],
        interaction=interaction_id,
        at=at,
        require_content=require_content,
    )
    return verdict(records or [], policy, paths, keyring, limit)


def verdict(
    records: list[Any],
    policy: Policy,
    paths: Sequence[Path] = (),
    keyring: Keyring | None = None,
    limit: int = 50,
) -> Verdict:
    given = [("records", json.dumps(records).encode())] if records else []
    run = audit([*given, *paths], keyring, policy=policy)
    failures = (finding for finding in run.notable() if finding.reason)
    shown = list(islice(chain(failures, (finding for finding in run if not finding.reason)), limit))
    write_json(Run(shown, run.summary, run.keyring, policy), text := StringIO())
    report = json.loads(text.getvalue())
    answer = Verdict(ok=report["ok"], summary=report["summary"], items=report["items"])
    if omitted := run.summary.total + run.summary.duplicates - len(shown):
        answer["omitted"] = omitted
    return answer
