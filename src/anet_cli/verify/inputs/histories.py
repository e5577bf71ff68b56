"""--kel: key histories, hubs' saved answers, and folders of them."""

import os
from collections.abc import Collection, Iterable
from typing import Any

import anet_evidence
from anet_evidence import KeyHistory, Keyring, Reason, VerificationError, is_json

from .values import explained, read_value, source_of


class Histories:
    """`items` are for the audit: what is wrong in a folder, and hubs' answers that hold more to check."""

    def __init__(self, values: Iterable[str], trusted: Keyring | None, exclude: Collection[str] = ()) -> None:
        self.keyring = Keyring(trusted)
        self.named: list[tuple[str, KeyHistory]] = []
        self.faults: list[tuple[str, VerificationError]] = []  # of the values that are no folder
        self.items: list[Any] = []
        self.paths: list[str] = []
        for value in values:
            if value != "-" and os.path.isdir(value):
                self._add_folder(value, exclude)
                continue
            try:
                self._add(source_of("--kel", value), read_value(value))
                self.paths.append(value)
            except VerificationError as fault:
                self.faults.append((source_of("--kel", value), fault))

    def _add(self, source: str, data: bytes | str) -> None:
        with explained("--kel", data):
            if is_json(data) or anet_evidence.is_identity_file(data):
                histories, holds_more = anet_evidence.read_histories(data)
            else:  # the same, without loading the readers of all other forms
                histories, holds_more = [anet_evidence.verify_kel(data)], False
        for history in histories:
            self.keyring.add(history)
        if holds_more:
            self.items.append((source, data))
        else:
            self.named += [(source, history) for history in histories]

    def _add_folder(self, folder: str, exclude: Collection[str]) -> None:
        files, left_out = anet_evidence.list_files(folder, exclude=exclude)
        self.items += left_out
        for file in files:
            try:
                if file.problem:
                    raise VerificationError(Reason.UNREADABLE, f"cannot be read: {file.problem}")
                self._add(file.path, read_value(file.path))
                self.paths.append(file.path)
            except VerificationError as fault:
                if not file.litter:
                    self._fail(file.path, _as_stray(fault))
                elif file.litter not in self.items[-1:]:
                    self.items.append(file.litter)
        if all(file.litter and file.path not in self.paths for file in files):
            self._fail(folder, VerificationError(Reason.MISSING_INPUT, "the folder holds no key history"))

    def _fail(self, path: str, fault: VerificationError) -> None:
        self.items.append(anet_evidence.Finding.failed(path, "kel", fault))


def _as_stray(fault: VerificationError) -> VerificationError:
    """Nobody offered this very file as a history, so it says nothing against the evidence."""
    if fault.reason is Reason.MALFORMED:
        return VerificationError(Reason.UNREADABLE, "it is no key history; move it, or --exclude it")
    return fault
