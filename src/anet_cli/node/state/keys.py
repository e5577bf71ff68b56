"""Our own identity: its file, and the step to the next key."""

from pathlib import Path

from anet_cli.hub.wire import MAX_KEL_BYTES
from anet_cli.node.errors import NodeError
from anet_cli.node.home import write_private
from anet_evidence import VerificationError
from anet_evidence.signing import Identity


class Keys:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.identity = read_identity(path)
        self.aid = self.identity.aid
        if path.stat().st_mode & 0o077:
            path.chmod(0o600)

    def rotate(self, at: int) -> None:
        """The one write of identity.kel is the rotation."""
        rotated = self.identity.rotate(at=at)
        if len(rotated.kel) > MAX_KEL_BYTES:
            raise NodeError("hubs and peers take no longer key history; move on with `anet id new NAME`", 409)
        write_private(self._path, rotated.to_bytes())
        self.identity = rotated


def read_identity(path: Path) -> Identity:
    try:
        identity = Identity.from_bytes(path.read_bytes())
    except VerificationError as fault:
        raise NodeError(f"{path} is not a usable identity ({fault}); restore it from a backup") from None
    if identity.history.generation != 1:
        raise NodeError(f"{path} is an identity of anet 0.3, whose hub wire this node does not speak")
    return identity
