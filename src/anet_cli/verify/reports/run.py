"""All that a report is written from."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from anet_evidence import Finding, Keyring, LeftOut, Policy, Summary

T = TypeVar("T")
Render = Callable[[list[Finding]], T]


class InputDigest(NamedTuple):
    name: str
    size: int
    sha256: str  # hex


class Run(NamedTuple):
    """`findings` are in input order and can be read more than once. Only HTML needs `inputs`."""

    findings: Iterable[Finding]
    summary: Summary
    keyring: Keyring
    policy: Policy
    head: str | None = None
    inputs: Sequence[InputDigest] = ()
    caveats: Sequence[str] = ()  # what the totals leave unsaid; every output carries these
    item_caveats: Sequence[str] = ()  # likewise, of the items that the terminal shows one by one
    left_out: Sequence[LeftOut] = ()
    columns: Sequence[str] = ()  # of the user's sheet
    on_workers: Callable[[Render[Any]], Iterator[Any]] | None = None
    all_transcripts: bool = False  # even in a large HTML report

    def rendered(self, render: Render[T]) -> Iterator[T]:
        """Some hundreds of findings at a time, in order. `render` may be sent to another process."""
        return self.on_workers(render) if self.on_workers else iter([render(list(self.findings))])


def with_name(aid: str | None, names: Mapping[str, str]) -> str:
    return f"{names[aid]} ({aid})" if aid and aid in names else aid or ""
