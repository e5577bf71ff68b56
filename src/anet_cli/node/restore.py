"""Going on from a backup, without forking the key history or the ledger."""

import asyncio
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

from anet_cli.common.clock import now_ms
from anet_cli.common.database import DatabaseError
from anet_cli.common.foreign import open_foreign
from anet_cli.hub.client import HubClient, HubError
from anet_cli.hub.wire.card import claimed_seq
from anet_cli.node.answers import Restored
from anet_cli.node.config import ConfigFile
from anet_cli.node.errors import NodeError
from anet_cli.node.feed import Feed
from anet_cli.node.home import DataDir, write_private
from anet_cli.node.relay.link import checked_url
from anet_cli.node.relay.registration import Registration
from anet_cli.node.state import folder
from anet_cli.node.state.keys import read_identity
from anet_cli.node.state.parts import State
from anet_cli.node.state.store import Store
from anet_evidence import VerificationError, read_ledger_record

_FINISHED_SINCE = "it was finished after the backup was made; the requester has the receipt"
# Not simply copied: each has a rule of its own, belongs to a running daemon, or is another identity's.
_SPECIAL = {"identity.kel", "evidence.ael.jsonl", "daemon.lock", "ids", "current"}
_STORE_FILES = "node.db", "node.db-wal", "node.db-shm"


def restore(directory: DataDir, backup: Path | None, ledger: Path | None, *, force: bool) -> Restored:
    """`ledger` is the newest copy of the ledger that is left. `force` accepts possible losses."""
    with folder.explained(directory):
        return asyncio.run(_restore(directory, DataDir(backup) if backup else None, ledger, force))


async def _restore(directory: DataDir, backup: DataDir | None, ledger: Path | None, force: bool) -> Restored:
    if backup and backup.is_running():
        raise NodeError(f"a daemon is running on {backup.path}; stop it first")
    if backup and backup.path.resolve() == directory.path.resolve():
        backup = None
    if backup:
        _require_sound(backup)
    if not (backup or directory.exists):
        raise NodeError(f"there is no identity in {directory.path}; name the backup: `anet restore BACKUP`")
    async with folder.locked(directory):
        is_store_usable = _is_store_usable(directory)
        if not (backup or force or is_store_usable):
            raise NodeError(
                f"{directory.store_file} is gone or damaged. Name a backup, or add --force to go on with "
                "the same identity and ledger but without the tasks and receipts"
            )
        copies = [directory.ledger_file, *([backup.ledger_file] if backup else []), *_named_ledger(ledger)]
        longest = _longest_ledger(copies)
        if longest:
            _require_own(longest, [backup, directory] if backup else [directory])
        if not directory.ledger_file.exists():
            directory.card_seq_file.unlink(missing_ok=True)  # it would vouch for a ledger that is gone
        if backup:
            _keep_newer_identity(backup, directory)
        set_aside = _set_store_aside(directory) if backup or not is_store_usable else None
        for source in backup.path.iterdir() if backup else ():
            if source.name not in _SPECIAL:
                _copy_missing(source, directory.path / source.name)
        if longest and longest != directory.ledger_file:
            write_private(directory.ledger_file, longest.read_bytes())
        with closing(Store(directory.store_file)) as store:
            answer = await _go_on(
                directory, store, is_from_backup=bool(backup), is_vouched_for=bool(ledger) or force
            )
    if set_aside:
        answer["set_aside"] = str(set_aside)
    return answer


async def _go_on(directory: DataDir, store: Store, *, is_from_backup: bool, is_vouched_for: bool) -> Restored:
    stored = store.ledger_length()
    store.set_fact("restore_pending", 1)  # no daemon starts until the owner has settled any doubt
    store.commit()
    state = State(directory, store, ConfigFile(directory.config_file, Feed()), restoring=True)
    recovered = store.ledger_length() - stored
    with store.transaction():
        closed = _close_finished(state, since=stored)
    store.commit()

    # Where only the store was replaced, the ledger's file is as new as the last card noted beside it.
    doubt = await _doubt(state, directory.card_seq() if is_from_backup or recovered else 0)
    if doubt and not is_vouched_for:
        raise NodeError(
            f"{doubt}, so the ledger may have records that this copy lacks. New records would then fork it, "
            "and it would contradict any export made since. Give the newest copy that is left with --ledger "
            "(evidence.ael.jsonl, or a folder from `anet audit --export`), or accept the risk with --force"
        )
    with store.transaction():
        state.ledger.append("anet.node.restored", {"records_recovered": recovered})
        store.set_fact("restore_pending", 0)
        store.set_fact("restored", 1)
        store.set_fact("resend_due", 1)
    store.commit()
    return Restored(
        aid=state.aid,
        data_dir=str(directory.path),
        ledger_records=store.ledger_length(),
        records_recovered=recovered,
        tasks_closed=closed,
    )


async def _doubt(state: State, card_seq: int) -> str:
    """Empty if the hub knows of no later run. Raises Outdated if it knows of a later key."""
    if not (url := state.settings.config.hub_url):
        return "there is no hub to ask whether the identity has run since"
    registration = Registration(state)
    async with HubClient(checked_url(url)) as hub:
        try:
            await registration.history_at(hub)
            if claimed_seq(await hub.card(state.aid)) > max(card_seq, registration.last_offered()):
                return "the hub shows that the identity has run since"
        except HubError as error:
            return f"the hub cannot tell whether the identity has run since ({error})"
    return ""


def _close_finished(state: State, since: int) -> int:
    """A second receipt would contradict the first, so tasks that the ledger has seen end stay over."""
    closed = 0
    for record in map(read_ledger_record, list(state.ledger.lines(since))):
        if record.event_type != "anet.interaction.receipt" or not isinstance(record.payload, dict):
            continue
        interaction_id = str(record.payload.get("interaction_id"))
        task = state.store.interaction(interaction_id)
        if task is None:
            state.store.add_pruned(interaction_id)
        elif task.is_open:
            state.tasks.unsend(state.store.outbox.rows(task.id), _FINISHED_SINCE)
            state.tasks.save(task._replace(status="failed", reason=_FINISHED_SINCE, serving=False))
            closed += 1
    return closed


def _require_sound(backup: DataDir) -> None:
    """The backup is only read, so it may be on a read-only disk."""
    if not (backup.exists and backup.store_file.exists()):
        raise NodeError(f"{backup.path} is not a copy of a data directory: it needs identity.kel and node.db")
    try:
        with open_foreign(backup.store_file) as db:
            db.execute("SELECT 1 FROM interactions")
            [verdict] = db.execute("PRAGMA quick_check(1)").fetchone()
    except (DatabaseError, sqlite3.Error) as error:
        verdict = str(error)
    if verdict != "ok":
        raise NodeError(f"{backup.store_file} is not usable ({verdict}); nothing was changed")


def _is_store_usable(directory: DataDir) -> bool:
    try:
        return folder.has_store(directory)
    except NodeError:
        return False


def _set_store_aside(directory: DataDir) -> Path | None:
    """Move the store, if there is any, into a new folder, which this returns."""
    if not (present := [name for name in _STORE_FILES if (directory.path / name).exists()]):
        return None
    set_aside = directory.path / f"before-restore-{now_ms()}"
    set_aside.mkdir(mode=0o700)
    for name in present:
        (directory.path / name).rename(set_aside / name)
    return set_aside


def _copy_missing(source: Path, target: Path) -> None:
    if source.is_dir() and not source.is_symlink():
        target.mkdir(mode=0o700, exist_ok=True)
        for child in source.iterdir():
            _copy_missing(child, target / child.name)
    elif not (target.exists() or target.is_symlink()) and (source.is_file() or source.is_symlink()):
        unfinished = target.with_name(".restored.new")
        shutil.copy(source, unfinished, follow_symlinks=False)
        if not source.is_symlink():
            # The modes of a backup are its medium's: read-only on a disc, open to all on a memory stick.
            is_program = source.stat().st_mode & stat.S_IXUSR
            unfinished.chmod(0o700 if is_program else 0o600)
        unfinished.rename(target)


def _keep_newer_identity(backup: DataDir, directory: DataDir) -> None:
    saved = read_identity(backup.identity_file)
    if directory.exists:
        try:
            present = read_identity(directory.identity_file)
        except NodeError:
            directory.identity_file.rename(directory.path / f"identity.kel.damaged-{now_ms()}")
        else:
            if present.aid != saved.aid:
                raise NodeError(f"{directory.path} holds another identity; restore with --id and a new name")
            if present.history.extends(saved.history):
                return
            if not saved.history.extends(present.history):
                raise NodeError("the backup's key history contradicts the one in place; nothing was changed")
    write_private(directory.identity_file, saved.to_bytes())


def _named_ledger(path: Path | None) -> list[Path]:
    if path is None:
        return []
    places = path, path / "evidence.ael.jsonl", path / "ledger" / "evidence.ael.jsonl"
    if not (found := [place for place in places if place.is_file()]):
        raise NodeError(f"there is no ledger at {path}")
    return found[:1]


def _longest_ledger(copies: list[Path]) -> Path | None:
    """The first of the longest. Each of the others must be its beginning."""
    ids = {path: _record_ids(path) for path in copies if path.exists()}
    longest = max(ids, key=lambda path: len(ids[path]), default=None)
    for path, known in ids.items():
        if longest and known != ids[longest][: len(known)]:
            raise NodeError(f"the ledgers {path} and {longest} contradict each other; nothing was changed")
    return longest


def _require_own(ledger: Path, holders: list[DataDir]) -> None:
    with ledger.open("rb") as file:
        first = next(filter(bytes.strip, file), None)
    if first and read_ledger_record(first).signer_aid not in [holder.aid() for holder in holders]:
        raise NodeError(f"{ledger} is another identity's ledger; nothing was changed")


def _record_ids(path: Path) -> list[str]:
    ids = []
    with path.open("rb") as file:
        for line in filter(bytes.strip, file):
            try:
                ids.append(read_ledger_record(line).id)
            except VerificationError:
                raise NodeError(
                    f"record {len(ids)} of {path} is damaged; cut the file off before it, or move it away"
                ) from None
    return ids
