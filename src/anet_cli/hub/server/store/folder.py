"""The data directory. A hub starts empty only where there has never been one."""

import fcntl
import logging
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from anet_cli.common.database import DatabaseError, open_database, schema_version, transaction
from anet_cli.hub.server.store import go_import, schema

log = logging.getLogger("anet.hub")

DATABASE_NAME = "anet-hub.db"  # not Go's name, so that its data directory is never misread
_AID_NAME = "hub.aid"
_LOCK_NAME = "hub.lock"
# Each of these is made only after the database, so it shows that there has been one.
_TRACES = DATABASE_NAME, f"{DATABASE_NAME}-wal", _AID_NAME, _LOCK_NAME


def holds_hub(data_dir: Path) -> bool:
    """Whether it holds or has held a hub, ours or Go's."""
    return _has_trace(data_dir) or go_import.holds_go_hub(data_dir)


@contextmanager
def open_store(data_dir: Path, *, to_serve: bool = False) -> Iterator[sqlite3.Connection]:
    """The hub's database, migrated, or made if this is the first start. Raises DatabaseError or OSError."""
    with ExitStack() as stack:
        with _setting_up(data_dir) as folder:
            if _has_trace(data_dir):
                _require_database(data_dir)
            else:
                _create(data_dir, folder)
            if to_serve:  # before a migration, which must not run under another hub
                stack.enter_context(_only_hub_in(data_dir))
            db = open_database(data_dir / DATABASE_NAME, "hub", schema.MIGRATIONS)
            stack.enter_context(closing(db))
            _require_same_hub(data_dir, schema.hub_identity(db).aid)
        yield db


def _has_trace(data_dir: Path) -> bool:
    return any(os.path.lexists(data_dir / name) for name in _TRACES)


@contextmanager
def _setting_up(data_dir: Path) -> Iterator[int]:
    """A descriptor of the folder. Of two commands that start at once, the second waits here."""
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = os.open(data_dir, os.O_RDONLY)
    except OSError as error:
        raise DatabaseError(
            f"cannot use {data_dir} as the data directory ({error.strerror}): choose another with --data"
        ) from error
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield folder
    finally:
        os.close(folder)


@contextmanager
def _only_hub_in(data_dir: Path) -> Iterator[None]:
    with (data_dir / _LOCK_NAME).open("ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DatabaseError(
                f"another hub is running on {data_dir}: stop it, or choose another --data"
            ) from None
        yield


def _create(data_dir: Path, folder: int) -> None:
    """The database gets its name only once it is complete, so a start that is cut short leaves no trace."""
    draft = data_dir / f"{DATABASE_NAME}.new"
    _discard(draft)
    try:
        with closing(open_database(draft, "hub", schema.MIGRATIONS)) as db:
            with transaction(db):
                news = go_import.import_hub(data_dir, db) if go_import.holds_go_hub(data_dir) else []
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # closing would hide a failure to do this
        draft.rename(data_dir / DATABASE_NAME)
        os.fsync(folder)
    finally:
        _discard(draft)
    for line in news or [f"set up a new hub in {data_dir}"]:
        log.info("%s", line)


def _discard(draft: Path) -> None:
    for suffix in "", "-wal", "-shm", "-journal":
        Path(f"{draft}{suffix}").unlink(missing_ok=True)


def _require_database(data_dir: Path) -> None:
    path = data_dir / DATABASE_NAME
    if not path.exists():
        state = "is missing"
    elif not schema_version(path, "hub"):
        state = "has been emptied"
    else:
        return
    raise DatabaseError(
        f"{data_dir} has held a hub, but its {DATABASE_NAME} {state}. Restore that file from a backup. "
        "Or, for a new hub with a new AID and no agents, mail or invite rule, move the directory away "
        "or choose another --data"
    )


def _require_same_hub(data_dir: Path, aid: str) -> None:
    path = data_dir / _AID_NAME
    known = path.read_text(encoding="utf-8-sig", errors="replace").strip() if path.exists() else ""
    if not known:
        with path.open("w", encoding="utf-8") as file:
            print(aid, file=file, flush=True)
            os.fsync(file)
    elif known != aid:
        raise DatabaseError(
            f"{data_dir} has held the hub {known[:100]}, but its {DATABASE_NAME} belongs to {aid}. "
            f"Restore the right file from a backup, or delete {path} to go on as that other hub"
        )
