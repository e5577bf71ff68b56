"""Where identities live, and which one is selected. Every command imports this, so it stays light."""

import fcntl
import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from anet_cli.node.errors import NodeError

DEFAULT = "default"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


class DataDir(NamedTuple):
    """One identity's folder. `name` is empty when it was selected by path."""

    path: Path
    name: str = ""

    @property
    def identity_file(self) -> Path:
        return self.path / "identity.kel"

    @property
    def config_file(self) -> Path:
        return self.path / "config.json"

    @property
    def token_file(self) -> Path:
        return self.path / "control_token.txt"

    @property
    def ledger_file(self) -> Path:
        return self.path / "evidence.ael.jsonl"

    @property
    def store_file(self) -> Path:
        return self.path / "node.db"

    @property
    def attachments(self) -> Path:
        return self.path / "attachments"

    @property
    def card_seq_file(self) -> Path:
        return self.path / "card_seq"

    @property
    def go_store(self) -> Path:
        return self.path / "interactions" / "interactions.db"

    @property
    def log_file(self) -> Path:
        return self.path / "daemon.log"

    @property
    def lock_file(self) -> Path:
        """Locked for as long as a daemon runs; it holds the daemon's address while that answers."""
        return self.path / "daemon.lock"

    @property
    def exists(self) -> bool:
        return os.path.exists(self.identity_file)

    @property
    def has_had_store(self) -> bool:
        """A first start makes this folder once its store is complete. Go has none."""
        return self.attachments.exists()

    def card_seq(self) -> int:
        try:
            return int(self.card_seq_file.read_bytes())
        except (FileNotFoundError, ValueError):
            return 0

    def create(self) -> None:
        """Folders that are missing above it are made private too."""
        for folder in reversed([self.path, *self.path.parents]):
            if not folder.is_dir():
                folder.mkdir(mode=0o700, exist_ok=True)

    def is_running(self) -> bool:
        return self._lock_content() is not None

    def listening(self) -> str | None:
        """The address of this directory's own daemon. Whoever else took its port is never contacted."""
        return self._lock_content() or None

    def control_addr(self) -> str:
        try:
            return self.listening() or str(json.loads(self.config_file.read_bytes())["control_addr"])
        except (OSError, ValueError, LookupError, TypeError, NodeError):
            return ""

    def aid(self) -> str:
        from anet_evidence import VerificationError
        from anet_evidence.signing import Identity

        try:
            return Identity.from_bytes(self.identity_file.read_bytes()).aid
        except (OSError, VerificationError):
            return ""

    def _lock_content(self) -> str | None:
        try:
            with self.lock_file.open(encoding="utf-8") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return lock.read()
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            raise NodeError(f"cannot read {self.lock_file}: {error.strerror}") from None
        return None


def select(name: str | None = None) -> DataDir:
    """The identity named by `--id`, ANET_ID, ANET_DATA_DIR or `id use`, else the default one."""
    if name is not None:
        return named(name)
    if name := os.environ.get("ANET_ID"):
        return named(name)
    if path := os.environ.get("ANET_DATA_DIR"):
        return DataDir(_expanded(path))
    return named(current())


def named(name: str) -> DataDir:
    if not _NAME.fullmatch(name) or name == "ids":
        raise NodeError(
            f"{name!r} is not an identity name: use up to 64 letters, digits, dots, dashes and underscores, "
            "starting with a letter or digit (`ids` is reserved)"
        )
    return DataDir(_root() if name == DEFAULT else _root() / "ids" / name, name)


def identities() -> list[DataDir]:
    names = sorted(path.name for path in _root().glob("ids/*") if _NAME.fullmatch(path.name))
    found = (named(name) for name in dict.fromkeys([DEFAULT, *names]) if name != "ids")
    return [directory for directory in found if directory.exists]


def current() -> str:
    try:
        return (_root() / "current").read_text(encoding="utf-8-sig").strip() or DEFAULT
    except (FileNotFoundError, NotADirectoryError):
        return DEFAULT
    except (OSError, UnicodeError) as error:
        raise NodeError(f"cannot read {_root() / 'current'}: {error}; run `anet id use NAME`") from None


def use(name: str) -> None:
    if not named(name).exists and name != DEFAULT:
        raise NodeError(f"there is no identity {name}; create it with `anet id new {name}`")
    named(DEFAULT).create()
    write_private(_root() / "current", f"{name}\n".encode())


def remove(directory: DataDir) -> None:
    import shutil

    if directory.name in ("", DEFAULT):
        raise NodeError("only a named identity can be removed: the default one's folder holds all the others")
    if directory.is_running():
        raise NodeError(f"the daemon of {directory.name} is still running; stop it first")
    shutil.rmtree(directory.path)
    if current() == directory.name:
        use(DEFAULT)


def write_private(path: Path, data: bytes) -> None:
    """Replace a file with mode 0600. After a crash it holds all of the old or all of the new bytes."""
    import tempfile

    path = path.resolve()  # a link to keys on another volume stays a link
    try:
        descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".new")
        try:
            with open(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            os.replace(temporary, path)
        finally:
            Path(temporary).unlink(missing_ok=True)
    except OSError as error:
        error.filename = str(path)  # else it names the temporary file, or none
        raise
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _root() -> Path:
    return _expanded(os.environ.get("ANET_HOME") or "~/.anet")


def _expanded(path: str) -> Path:
    try:
        return Path(path).expanduser().absolute()
    except RuntimeError:  # `~name`, and there is no such user
        raise NodeError(
            f"cannot tell whose home folder {path} is in; give ANET_HOME or ANET_DATA_DIR as a full path"
        ) from None
