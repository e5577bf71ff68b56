"""anet-audit keygen, sign and check."""

import hashlib
import json
import os
from base64 import b64encode
from collections.abc import Iterator, Sequence

from anet_cli.common.clock import now_ms
from anet_cli.common.terminal import counted
from anet_evidence import (
    DiskFile,
    Reason,
    Summary,
    VerificationError,
    audit,
    check_subjects,
    format_time,
    is_identity_file,
    limits,
    list_files,
    verify_statement,
)
from anet_evidence.signing import Identity, sign_statement

from ..arguments import Arguments, UsageError
from ..inputs.histories import Histories
from ..inputs.parties import read_parties
from ..inputs.questions import hashed_file
from ..inputs.values import read_file
from ..output import remark, say
from ..reports.run import with_name
from ..reports.terminal import failure_line


def keygen(given: Arguments) -> int:
    """Make an auditor's identity, and print its AID."""
    public = f"{given.key}.kel"
    if os.path.lexists(public):
        raise UsageError(
            f"{public} exists, and is never overwritten; `anet-verify --kel {public}` shows its AID"
        )
    _require_new(given.key)
    identity = Identity.incept()
    _write_new(given.key, identity.to_bytes(), mode=0o600)
    _write_new(public, b64encode(identity.kel) + b"\n")
    say([identity.aid])
    remark([f"keep {given.key} secret, and hand out {public} with this AID"])
    return 0


def sign(given: Arguments) -> int:
    """State that you hold exactly these files now."""
    _require_new(given.out)  # an earlier statement vouches for more than a later one can
    key = DiskFile(given.key).read()
    if not is_identity_file(key):
        raise UsageError(f"{given.key} is no private key; make one with `anet-audit keygen`")
    auditor, digests = Identity.from_bytes(key), {}
    for path in _files(given.paths, own=[given.key]):
        name = os.path.normpath(path).replace(os.sep, "/").encode(errors="backslashreplace").decode()
        with open(path, "rb") as file:
            digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
    if not digests:
        raise VerificationError(Reason.MISSING_INPUT, "there is no file to sign for")
    statement = sign_statement(auditor, digests, at=now_ms())
    verify_statement(statement, auditor.history)  # never write what could not be checked later
    _write_new(given.out, json.dumps(statement).encode() + b"\n")
    say([f"✓ {given.out}: {auditor.aid} holds {counted(len(digests), 'file')}"])
    return 0


def check(given: Arguments) -> int:
    """Check that an auditor whom you name signed a statement, and that it lists each file given."""
    if not (given.auditor or given.trust):
        raise UsageError("name the auditor with --auditor or --trust, since anyone can sign a statement")
    policy, trusted, _ = read_parties(given)
    histories = Histories(given.kel, trusted)
    for source, fault in histories.faults:
        raise fault.within(source)
    [path] = given.statement
    saved = read_file(path, limits.LINE_BYTES)
    statement = verify_statement(saved, histories.keyring, policy=policy)
    # A damaged or forked history among those given may be the very one that retires the auditor's key.
    for each in audit([(path, saved), *histories.items], histories.keyring):
        if each.reason:
            raise VerificationError(each.reason, f"{each.source}: {each.detail}")
    findings = list(check_subjects(statement, map(hashed_file, _files(given.paths, own=[path]))))
    if given.paths and not findings:
        raise VerificationError(Reason.MISSING_INPUT, "there is no file to check")

    auditor, listed = with_name(statement.auditor, policy.names), counted(len(statement.subjects), "file")
    say([f"✓ {path}: {auditor} held {listed} at {format_time(statement.held_at)}"])
    say(f"✓ {each.source} is among them" if each else failure_line(each, policy.names) for each in findings)
    given_digests = {finding.fields["sha256"] for finding in findings}
    if absent := sum(digest not in given_digests for digest in statement.subjects.values()):
        say([f"  not checked: {counted(absent, 'file')} that it lists and that you did not give"])
    return 1 if Summary.of(findings).refused else 0


def _files(paths: Sequence[str], own: Sequence[str]) -> Iterator[str]:
    for path in paths:
        if not os.path.isdir(path):
            yield path
            continue
        files, _ = list_files(path, own=own)
        remark(
            f"left out {where}: {why}" for where, why in dict.fromkeys(f.litter for f in files if f.litter)
        )
        for file in files:
            if file.problem:
                raise VerificationError(Reason.UNREADABLE, f"cannot read {file.path}: {file.problem}")
            if not file.litter:
                yield file.path


def _require_new(*paths: str) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise UsageError(f"{path} exists, and is never overwritten")


def _write_new(path: str, content: bytes, mode: int = 0o644) -> None:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        try:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        except BaseException:
            os.unlink(path)
            raise
