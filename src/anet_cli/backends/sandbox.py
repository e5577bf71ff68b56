"""Run an agent in bubblewrap, where it sees the system, its own program and only the folders given to it.

The network stays open, since the agent must reach its model.
"""

import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from anet_cli.backends.base import BackendError

# resolv.conf is named by itself because it is often a link into /run.
_SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /etc /etc/resolv.conf /opt /nix/store /run/current-system"
_ISOLATION = ("--unshare-all", "--share-net", "--die-with-parent", "--cap-drop", "ALL")
# Codex starts a sandbox of its own, which Linux refuses to user 0 once it has no capabilities.
_NOT_AS_ROOT = ("--unshare-user", "--uid", "65534", "--gid", "65534")
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy")
_VARIABLES = ("PATH", "LANG", "LC_ALL", "TZ", "USER", *_PROXIES, *_CERTIFICATES)
# How a folder above bin/ shows that it is an installation of Python or Node.js, and which parts are that.
_INSTALLATION_SIGNS = ("pyvenv.cfg", "conda-meta", "lib/node_modules", "lib/python3*")
_INSTALLATION_PARTS = ("bin", "lib", "lib64", "libexec", "ssl", "pyvenv.cfg")
_MAX_LINKS = 40


class _Mount(NamedTuple):
    place: Path
    option: tuple[str, ...]  # bubblewrap's option, less its last argument, which is the place


_FRESH = (
    _Mount(Path("/proc"), ("--proc",)),
    _Mount(Path("/dev"), ("--dev",)),
    _Mount(Path("/tmp"), ("--tmpfs",)),
)


def user_home() -> Path:
    """Its real place, which is the one that a shared folder could expose."""
    return Path.home().resolve()


def require_bubblewrap() -> str:
    """Its path. Raises BackendError if it is missing or cannot isolate anything here."""
    if not (bwrap := shutil.which("bwrap")):
        raise _unavailable("bubblewrap (bwrap, Linux only) is not installed")
    _try_out(bwrap)
    return bwrap


def _isolation() -> tuple[str, ...]:
    return _ISOLATION + (_NOT_AS_ROOT if os.getuid() == 0 else ())


@cache
def _try_out(bwrap: str) -> None:
    command = [bwrap, *_isolation(), "--ro-bind", "/", "/", *_options(_FRESH), "/bin/sh", "-c", ":"]
    try:
        subprocess.run(command, capture_output=True, check=True, timeout=10)
    except subprocess.CalledProcessError as error:
        complaint = error.stderr.decode(errors="replace").strip()
        raise _unavailable(f"bubblewrap fails here ({complaint})") from None
    except (OSError, subprocess.TimeoutExpired):
        raise _unavailable("bubblewrap does not start") from None


def _unavailable(cause: str) -> BackendError:
    return BackendError(
        f"an agent runs in a sandbox, but {cause}; mend that, or give --no-sandbox to let the agent "
        "read all that you can, your private keys included"
    )


def environment(more: Iterable[str]) -> dict[str, str]:
    """The few of the daemon's variables that any program needs, and those named in `more`."""
    passed = {name: os.environ[name] for name in (*_VARIABLES, *more) if name in os.environ}
    return passed | {"HOME": str(user_home())}


def wrap(
    command: Sequence[str],
    *,
    folder: Path,
    home: Path,
    readable: Iterable[Path],
    writable: Sequence[Path],
    hidden: Sequence[Path],
) -> list[str]:
    """The command line that runs `command` in `folder`, with the empty folder `home` in place of the user's.

    Nothing in `hidden` can be seen, even if it lies within a shared folder.
    """
    certificates = [os.environ[name] for name in _CERTIFICATES if os.environ.get(name)]
    system = [Path(name).absolute() for name in (*_SYSTEM.split(), *certificates)]
    mounts = [
        *_FRESH,
        _Mount(user_home(), ("--bind", str(home))),
        *_show([*system, *_program_files(Path(command[0])), *readable], "--ro-bind", hidden, writable),
        *_show(writable, "--bind", hidden),
        _Mount(folder, ("--bind", str(folder))),
    ]
    return [require_bubblewrap(), *_isolation(), *_options(mounts), "--chdir", str(folder), "--", *command]


def _options(mounts: Iterable[_Mount]) -> list[str]:
    # Outer places first: a mount covers whatever was mounted below it before.
    ordered = sorted(mounts, key=lambda mount: len(mount.place.parts))
    return [word for mount in ordered for word in (*mount.option, str(mount.place))]


def _show(
    paths: Iterable[Path], bind: str, hidden: Sequence[Path], shown_anyway: Sequence[Path] = ()
) -> Iterator[_Mount]:
    """Mounts that make each of `paths` lead where it does outside, with the hidden places left empty."""
    wanted = dict.fromkeys(hop for path in paths if path.exists() for hop in _link_chain(path))
    for path in wanted:
        real = path.resolve()
        if _lies_within(path, [*wanted, *shown_anyway]) or any(map(real.is_relative_to, hidden)):
            continue
        if path.is_symlink():
            yield _Mount(path, ("--symlink", str(_link_target(path))))
            continue
        yield _Mount(path, (bind, str(path)))
        for place in hidden:
            if place.is_relative_to(real) and place.is_dir():
                yield _Mount(path / place.relative_to(real), ("--tmpfs",))


def _lies_within(path: Path, folders: Sequence[Path]) -> bool:
    """Whether one of `folders` shows it. The home is replaced, so nothing above the home shows its files."""
    home = user_home()
    above = [parent for parent in path.parents if parent in folders]
    return any(parent.is_relative_to(home) or not path.is_relative_to(home) for parent in above)


def _link_target(link: Path) -> Path:
    return Path(os.path.normpath(link.parent.resolve() / link.readlink()))


def _link_chain(path: Path) -> list[Path]:
    chain = [path]
    while chain[-1].is_symlink() and len(chain) < _MAX_LINKS:
        chain.append(_link_target(chain[-1]))
    return chain


def _program_files(program: Path, *, follow_script: bool = True) -> Iterator[Path]:
    """The program, the installation that it belongs to, and the same for the interpreter of a script."""
    for path in _link_chain(program):
        yield path
        yield from (parent for parent in path.parents if parent.name == "node_modules")
        prefix = path.parent.parent
        if path.parent.name == "bin" and any(any(prefix.glob(sign)) for sign in _INSTALLATION_SIGNS):
            yield from (prefix / part for part in _INSTALLATION_PARTS)
    if follow_script and (interpreter := _interpreter(program)):
        yield from _program_files(Path(interpreter).absolute(), follow_script=False)


def _interpreter(script: Path) -> str | None:
    with script.open("rb") as file:
        line = file.readline(512)
    if not line.startswith(b"#!"):
        return None
    words = [word for word in os.fsdecode(line[2:]).split() if word != "/usr/bin/env" and word[0] != "-"]
    return shutil.which(words[0]) if words else None
