"""The evidence ledger. Records are committed with the store, and the file follows as their copy."""

import logging
import os
from collections.abc import Callable, Iterator
from itertools import chain, zip_longest
from pathlib import Path
from typing import BinaryIO

from anet_cli.common.terminal import counted
from anet_cli.node.errors import NodeError
from anet_cli.node.state.clock import SteadyClock
from anet_cli.node.state.store import Store
from anet_evidence import LedgerRecord, Policy, VerificationError, read_ledger_record, verify_ledger
from anet_evidence.signing import Identity, sign_ledger_record

log = logging.getLogger(__name__)


class Ledger:
    def __init__(
        self, store: Store, path: Path, identity: Callable[[], Identity], clock: SteadyClock
    ) -> None:
        self._store, self._path, self._identity, self._clock = store, path, identity, clock
        self._filed = 0  # records in the file
        self._size = 0  # bytes that they take

    def append(self, event_type: str, payload: object) -> LedgerRecord:
        with self._store.transaction(checks_first=True):
            record = sign_ledger_record(
                self._identity(), event_type, payload, at=self._clock.now(), after=self.head()
            )
            self._insert(record)
            self._store.after_commit(self._write_file)
        return record

    def head(self) -> tuple[int, str] | None:
        """The seq and id of the last record."""
        return next(self._store.db.execute("SELECT seq, id FROM ledger ORDER BY seq DESC LIMIT 1"), None)

    def latest_time(self, up_to: int = 2**63 - 1) -> int:
        query = "SELECT max(timestamp) FROM ledger WHERE timestamp <= ?"
        return self._store.db.execute(query, (up_to,)).fetchone()[0] or 0

    def lines(self, since: int = 0) -> Iterator[bytes]:
        rows = self._store.db.execute("SELECT line FROM ledger WHERE seq >= ? ORDER BY seq", (since,))
        return (line for (line,) in rows)

    def last_records(self, limit: int, event_type: str | None = None, since: int = 0) -> list[LedgerRecord]:
        of_type = "AND event_type = :event_type" if event_type else ""
        rows = self._store.db.execute(
            f"SELECT line FROM ledger WHERE seq >= :since {of_type} ORDER BY seq DESC LIMIT :limit",
            {"since": since, "event_type": event_type, "limit": limit},
        )
        return [read_ledger_record(line) for (line,) in rows][::-1]

    def confirm_key(self) -> None:
        """Records under a retired key count only once a record under the current key links to them."""
        identity, last = self._identity(), self.last_records(1)
        current, used = identity.history.tip.seq, last[0].key_state_seq if last else 0
        if last and (last[0].signer_aid != identity.aid or used > current):
            raise NodeError(
                f"the ledger in {self._path.parent} was signed by {last[0].signer_aid} under key state "
                f"{used}, and identity.kel is another identity or an older copy; put the right one back"
            )
        if used < current:
            self.append("anet.identity.rotated", {"seq": current})

    def read_file(self) -> bytes:
        self._store.commit()
        return self._path.read_bytes() if self._path.exists() else b""

    def file_fault(self) -> str:
        """How the file differs from the store, or nothing."""
        self._store.commit()
        try:
            with self._path.open("rb") as file:
                lines = filter(bytes.strip, file)
                for seq, (stored, line) in enumerate(zip_longest(self.lines(), lines)):
                    if line is None:
                        return f"{self._path} ends before record {seq}"
                    if stored is None or not _is_same_record(line, stored):
                        return f"record {seq} of {self._path} is not the one that this node wrote"
        except OSError as error:
            return f"cannot read {self._path}: {error.strerror}"
        return ""

    def reconcile(self, *, may_adopt: bool) -> None:
        """Write the records that the file lacks. With `may_adopt`, take over those that only the file has."""
        with open(self._path, "a+b", opener=_private) as file:
            file.seek(0)
            if self._skip_common_records(file):
                self._adopt(file, may_adopt)
            self._size = file.truncate(file.tell())
            file.seek(max(0, self._size - 1))
            if file.read(1).strip(b"\n"):
                self._size += file.write(b"\n")
        self._write_file()

    def _skip_common_records(self, file: BinaryIO) -> bool:
        """Leave the file's position after them. Returns whether the store has no others."""
        for stored in self.lines():
            start = file.tell()
            line = next(filter(bytes.strip, file), b"")
            if not _is_same_record(line, stored):
                if not stored.startswith(line.rstrip(b"\0")):  # else a crash cut the last line short
                    raise NodeError(
                        f"record {self._filed} of {self._path} is not the one that this node wrote; "
                        "move the file away, and it will be written again from the node's store"
                    )
                file.seek(start)
                return False
            self._filed += 1
        return True

    def _adopt(self, file: BinaryIO, is_expected: bool) -> None:
        if not (lines := list(filter(bytes.strip, file))):
            return
        try:
            verify_ledger(chain(self.lines(), lines), self._identity().history, policy=Policy(at="claimed"))
        except VerificationError as fault:
            raise NodeError(
                f"{self._path} does not verify under identity.kel ({fault.reason}: {fault}); "
                "restore it from a backup, or move it away to go on without it"
            ) from None
        if not is_expected:
            raise NodeError(
                f"node.db is older than {self._path}, which has {counted(len(lines), 'record')} more: it "
                "comes from a backup, or Go has run here since. Put the latest node.db back, or go on "
                "from this one with `anet restore`"
            )
        with self._store.transaction():
            for line in lines:
                self._insert(read_ledger_record(line))
        self._filed += len(lines)

    def _insert(self, record: LedgerRecord) -> None:
        row = (record.seq, record.id, record.event_type, record.timestamp, record.line)
        self._store.db.execute("INSERT INTO ledger VALUES (?, ?, ?, ?, ?)", row)

    def _write_file(self) -> None:
        if not (lines := list(self.lines(self._filed))):
            return
        try:
            with open(self._path, "ab", opener=_private) as file:
                if file.tell() < self._size:  # it was moved away or cut short
                    self._filed, self._size, lines = 0, 0, list(self.lines())
                if file.tell() != self._size:
                    file.truncate(self._size)
                size = file.write(b"".join(lines))
        except OSError as error:
            log.warning("cannot write %s yet; its records are safe in the store: %s", self._path, error)
        else:
            self._filed += len(lines)
            self._size += size


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _is_same_record(line: bytes, stored: bytes) -> bool:
    try:
        return line == stored or read_ledger_record(line).line == stored
    except VerificationError:
        return False
