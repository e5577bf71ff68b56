"""What a tool is, and the guarded world that it acts on."""

import json
import os
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from anet_cli.hands.errors import Refused, ToolError
from anet_cli.hands.guards.rules import matches
from anet_cli.hands.guards.taint import Guard, Label, Sink, Tainted
from anet_cli.hands.tools import fetch
from anet_cli.node.home import write_private

MAX_FILE_BYTES = 1 << 20
MAX_DEPTH = 64  # each part of a path costs a look-up of its labels
MAX_VALUE_BYTES = 64 << 10


class Tool(Protocol):
    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema of the arguments
    operations: frozenset[str]  # those of OPERATIONS that it may perform

    async def call(self, arguments: dict[str, Any], context: "RunContext") -> str:
        """The text for the model. Raises ToolError; is cancelled when the hand is paused."""


class Memory(Protocol):
    """Durable labelled values."""

    def get(self, key: str, /) -> Tainted | None: ...
    def __setitem__(self, key: str, value: Tainted, /) -> None: ...


@dataclass
class RunContext:
    """Reading adds the data's labels to the run, and writing is checked against all of them.

    Neither a model nor a module can be asked which input an output came from, so every output
    carries every label seen so far. Methods raise ToolError, and belong on the event loop's thread.
    """

    hand: str
    folder: Path
    guard: Guard
    memory: Memory
    # record(kind, name, input, output, outcome) appends a ledger record with the digests of both texts.
    record: Callable[[str, str, str, str, str], None]
    # The labels of what was put in each file or server. Hands can share those, so they share this too.
    marks: Memory = field(default_factory=dict[str, Tainted])
    file_labels: Mapping[str, Label] = field(default_factory=dict)
    private_hosts: Sequence[str] = ()
    labels: frozenset[Label] = frozenset()

    def absorb(self, value: Tainted) -> str:
        self.labels |= value.labels | self.guard.label(value.text)
        return value.text

    def release(self, text: str, sink: Sink) -> str:
        return self.guard.release(Tainted(text, self.labels), sink)

    async def fetch(
        self, url: str, method: str = "GET", body: str | None = None, grants: Sequence[str] | None = None
    ) -> fetch.Response:
        """With `grants`, only those hosts can be reached, and they replace the hand's private hosts."""
        self.release(f"{method} {url} {body}", Sink.NETWORK)
        if grants is None:
            return await fetch.fetch(url, method, body, private=self.private_hosts)
        return await fetch.fetch(url, method, body, allowed=grants, private=grants)

    def resolve(self, path: str) -> str:
        """The path within the hand's folder, after symbolic links: match grants against this."""
        if path.count("/") > MAX_DEPTH:
            raise ToolError(f"the path has more than {MAX_DEPTH} slashes")
        with _file_errors(path):
            root = self.folder.resolve()
            target = (root / path).resolve()
            # At a loop of links `resolve` gives up, in ways that differ between Python versions.
            if any(place.is_symlink() for place in (target, *target.parents)):
                raise ToolError(f"{path} leads through a loop of symbolic links")
        if not target.is_relative_to(root):
            raise Refused(f"{path} is outside the hand's folder")
        return target.relative_to(root).as_posix()

    def list_files(self, path: str = ".") -> list[str]:
        name = self.resolve(path)
        with self._errors_at(path, name):
            names = sorted(os.listdir(self.folder / name))
        # A name that a labelled run chose can itself spell out the data.
        self.inherit(f"names in {self._place(name)}")
        self.labels |= self._configured_labels(f"{path}/*", f"{name}/*")
        return names

    def read_file(self, path: str) -> str:
        name = self.resolve(path)
        with self._errors_at(path, name):
            status = (self.folder / name).stat()
            if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_FILE_BYTES:
                raise ToolError(f"{path} is not a regular file of at most 1 MiB")
            text = (self.folder / name).read_text(encoding="utf-8-sig")
        self.inherit(self._place(name))
        return self.absorb(Tainted(text, self._configured_labels(path, name)))

    def write_file(self, path: str, content: str) -> None:
        """A new file is private to the user; an existing one keeps its mode."""
        name = self.resolve(path)
        target = self.folder / name
        with self._errors_at(path, name):
            data = content.encode()
            if len(data) > MAX_FILE_BYTES:
                raise ToolError("the content is larger than 1 MiB")
            if not target.exists():
                for parent in Path(name).parents:
                    self.mark(f"names in {self._place(parent)}", name)
            elif not target.is_file():
                raise ToolError(f"{path} is not a regular file")
            mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o600
            if mode & stat.S_IROTH:
                self.release(content, Sink.PUBLIC_FILE)
            self.mark(self._place(name), content)
            target.parent.mkdir(0o700, parents=True, exist_ok=True)
            write_private(target, data)
            target.chmod(mode)

    @contextmanager
    def _errors_at(self, path: str, name: str) -> Iterator[None]:
        """An error tells what lies on the way to `name`, so it has the labels of whoever put that there."""
        try:
            with _file_errors(path):
                yield
        except ToolError:
            for place in map(self._place, (Path(name), *Path(name).parents[:-1])):
                self.inherit(place)
                self.inherit(f"names in {place}")
            raise

    def recall(self, key: str) -> Any:
        stored = self.memory.get(key)
        return None if stored is None else json.loads(self.absorb(stored))

    def remember(self, key: str, value: Any) -> None:
        text = json.dumps(value)
        if len(key) + len(text) > MAX_VALUE_BYTES:
            raise ToolError("a key and its value may take up 64 KiB; put more in a file")
        self.memory[key] = Tainted(text, self.labels | self.guard.label(text))

    def read_env(self, name: str) -> str | None:
        """The environment is where secrets are kept, so whatever comes from it is an ApiKey."""
        value = os.environ.get(name)
        return None if value is None else self.absorb(Tainted(value, frozenset({Label.API_KEY})))

    def mark(self, place: str, text: str) -> None:
        """Note that the run is about to put text in a place from which any hand may get it back."""
        if labels := self.labels | self.guard.label(text):
            self.marks[place] = Tainted("", labels | (self.marks.get(place) or Tainted("")).labels)

    def inherit(self, place: str) -> None:
        self.absorb(self.marks.get(place) or Tainted(""))

    def _configured_labels(self, *paths: str) -> frozenset[Label]:
        """A pattern may name the file or a folder above it. Case is ignored, as some file systems do."""

        def absolute(name: str) -> str:
            return os.path.normpath(self.folder.resolve() / name).casefold()

        files = [Path(absolute(path)) for path in paths]
        places = {str(place) for file in files for place in (file, *file.parents)}
        return frozenset(
            label
            for pattern, label in self.file_labels.items()
            if any(matches(absolute(os.path.expanduser(pattern)), place) for place in places)
        )

    def _place(self, name: str | Path) -> str:
        return (self.folder.resolve() / name).as_uri().casefold()


@contextmanager
def _file_errors(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ToolError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise ToolError(f"{path}: not UTF-8 text") from None
    except (ValueError, RuntimeError):  # a NUL in the name; a loop of links
        raise ToolError(f"{path!r} is not a usable path") from None
