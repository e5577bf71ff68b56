"""Everything that a node keeps, opened from its data directory."""

from pathlib import Path

from anet_cli.node.config import ConfigFile
from anet_cli.node.errors import NodeError
from anet_cli.node.home import DataDir, write_private
from anet_cli.node.state.admission import Admission
from anet_cli.node.state.clock import SLACK_MS, SteadyClock
from anet_cli.node.state.files import Files
from anet_cli.node.state.go_import import import_tasks
from anet_cli.node.state.keys import Keys
from anet_cli.node.state.ledger import Ledger
from anet_cli.node.state.peers import Peers
from anet_cli.node.state.store import Store
from anet_cli.node.state.tasks import Tasks
from anet_evidence import KeyHistory, format_time
from anet_evidence.signing import Identity


class State:
    def __init__(
        self, directory: DataDir, store: Store, settings: ConfigFile, *, restoring: bool = False
    ) -> None:
        """Raises NodeError unless the files belong together. `restoring` accepts a store that is behind."""
        self.directory, self.store, self.settings = directory, store, settings
        self.feed, self.clock = settings.feed, SteadyClock()
        if store.fact("restore_pending") and not restoring:
            raise NodeError(f"the restoring of {directory.path} is unfinished; run `anet restore` again")
        is_first_start = not directory.has_had_store
        is_adopted = is_first_start and directory.exists
        if not directory.exists:
            self._create_identity()
        self.keys = Keys(directory.identity_file)
        self.aid = self.keys.aid
        self.ledger = Ledger(store, directory.ledger_file, lambda: self.keys.identity, self.clock)
        self.files = Files(directory.attachments)
        self.peers = Peers(store)
        self.admission = Admission(store, self.peers, settings, directory.path)
        self.tasks = Tasks(store, self.keys, self.ledger, self.clock, self.feed)

        with store.transaction():
            self.ledger.reconcile(may_adopt=is_first_start or restoring)
            is_import_due = directory.go_store.exists() and (restoring or not store.fact("go_imported"))
            if is_import_due:
                self._import_from_go(is_first_start)
            if is_adopted or (is_import_due and restoring):
                store.set_fact("sealing_since", self.clock.now())
            self.ledger.confirm_key()
        store.commit()
        self._settle_files()

    def _import_from_go(self, is_first_start: bool) -> None:
        folder = self.directory.attachments
        if is_first_start:  # the folder would make a failed first start look like a lost store
            folder = self._staging
        folder.mkdir(mode=0o700, exist_ok=True)
        import_tasks(self.directory, self.store, Files(folder), self.keys.identity)
        self.store.set_fact("go_imported", 1)

    def _settle_files(self) -> None:
        if not self.directory.attachments.exists():
            self._staging.mkdir(mode=0o700, exist_ok=True)
            self._staging.rename(self.directory.attachments)

    @property
    def _staging(self) -> Path:
        return self.directory.path / "attachments.importing"

    def history(self, aid: str) -> KeyHistory | None:
        return self.keys.identity.history if aid == self.aid else self.peers.get(aid).history

    def rotate_key(self, *, ignore_ledger_dates: bool = False) -> None:
        """All that follows the write of identity.kel is also done at every start."""
        self.store.commit()
        now, latest = self.clock.now(), self.ledger.latest_time()
        if latest > now + SLACK_MS and not ignore_ledger_dates:
            raise NodeError(
                f"not rotated: the ledger has a record dated {format_time(latest)}, and the clock says "
                f"{format_time(now)}. If the clock is wrong, set it and restart the daemon. If the record "
                "is, wait until that date, or use --ignore-ledger-dates: the key is then retired at once, "
                "but verifiers will refuse the ledger from that record on",
                409,
            )
        # What the old key signed must be dated before its retirement, even if the clock went back a little.
        self.keys.rotate(at=max(now, self.ledger.latest_time(up_to=now + SLACK_MS)) + 1)
        self.ledger.confirm_key()
        self.store.commit()

    def _create_identity(self) -> None:
        directory = self.directory
        has_ledger = directory.ledger_file.exists() and directory.ledger_file.stat().st_size
        if (
            has_ledger
            or directory.go_store.exists()
            or self.store.ledger_length()
            or not self.store.is_empty()
        ):
            raise NodeError(
                f"{directory.identity_file} is missing from a folder that has been used; "
                "restore it from a backup"
            )
        write_private(directory.identity_file, Identity.incept().to_bytes())
