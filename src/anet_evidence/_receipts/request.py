"""Requests (TaskDocs). They are open-ended, so only the keys that matter here are read."""

from typing import Any, NamedTuple

from .. import cbor, limits
from .._encoding.cid import cid
from .._encoding.wrapping import Wire, unwrap
from .._keys.keyring import Kels
from .._keys.signature import Envelope, verify_signature
from .._verdict import malformed

NONCE = "anet.nonce"
CALL_GOAL = "invoke capability "  # followed by the capability's id


class Context(NamedTuple):
    key: str
    value: str
    src: object
    format: str
    visibility: str


class Request(NamedTuple):
    """The first task of a TaskDoc."""

    cid: str
    goal: str
    capability: str | None
    contexts: tuple[Context, ...]
    preimage: bytes  # what the requester signs, which is less than the CID covers

    @property
    def args(self) -> str | None:
        """A capability call's arguments, as JSON text."""
        return self.context("args")

    def context(self, key: str) -> str | None:
        return next((context.value for context in self.contexts if context.key == key), None)


def read_request(taskdoc: Wire) -> Request:
    """Decode a TaskDoc without checking any signature."""
    wire = unwrap(taskdoc, "request", limits.REQUEST_BYTES)
    document = cbor.decode(wire, exact=False)
    tasks = _member(document, 4, list)
    if not tasks:
        raise malformed("the request has no task")
    intent = _member(tasks[0], 10, dict)
    needs = _member(tasks[0], 11, list)
    signed = {1: {1: _member(_member(document, 1, dict), 1, int)}, 4: tasks}
    if document.get(3):
        signed[3] = document[3]
    return Request(
        cid=cid(wire),
        goal=_member(intent, 3, str) or _member(intent, 1, str),
        capability=next(
            (_member(need, 1, str) for need in needs if _member(need, 2, str) == "capability"), None
        ),
        contexts=tuple(map(_context, _member(tasks[0], 13, list))),
        preimage=cbor.encode(signed),
    )


def verify_request(taskdoc: Wire, envelope: Envelope, kel: Kels, *, at: int | None = None) -> Request:
    """Check the requester's signature on a TaskDoc, as `verify_signature` does.

    The signature covers neither the provider, the interaction nor the time, so it can be replayed.
    """
    request = read_request(taskdoc)
    verify_signature(request.preimage, envelope, kel, at=at)
    return request


def write_request(
    goal: str = "", *, capability: str | None = None, args: str = "{}", private: dict[str, str] | None = None
) -> bytes:
    """The TaskDoc of a plain delegation or a capability call. anet 0.2 and 0.3 add `private` contexts."""
    task: dict[int, Any] = {10: {1: goal, 3: goal}}
    if capability is not None:
        task[10] = dict.fromkeys((1, 3), CALL_GOAL + capability)
        task[11] = [{1: capability, 2: "capability", 3: "must"}]
        task[13] = [{1: "args", 2: args, 4: "json"}]
    for key, value in (private or {}).items():
        context = {1: key, 2: value, 4: "text", 5: "private"}
        if private == {NONCE: value}:  # anet 0.2 has the nonce alone, and gives it no format
            del context[4]
        task.setdefault(13, []).append(context)
    return cbor.write({1: {1: 1}, 4: [task]})  # the keys above are in order


def _context(value: Any) -> Context:
    key, text, form, visibility = (_member(value, key, str) for key in (1, 2, 4, 5))
    return Context(key, text, value.get(3), form, visibility)


def _member(parent: Any, key: int, kind: type) -> Any:
    """The value under `key`, or the empty one of its type."""
    if type(parent) is not dict or any(type(name) in (bool, float) for name in parent):
        raise malformed("the request is not a TaskDoc")
    value = parent.get(key, kind())
    if type(value) is not kind:
        raise malformed(f"the request is not a TaskDoc: a key {key} has the wrong type")
    return value
