"""Reports of one run, for programs (JSON), CI (JUnit) and people (HTML). Each writer streams."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from anet_evidence import Finding, Keyring, Policy, Summary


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
