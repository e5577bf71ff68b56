"""Fetching key histories from a hub of any wire version. The hub is not trusted: each one is replayed."""

import json
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from http.client import HTTPException
from urllib.error import HTTPError, URLError
from urllib.request import HTTPRedirectHandler, OpenerDirector, build_opener

from anet_cli import __version__
from anet_evidence import (
    KeyHistory,
    Reason,
    Status,
    VerificationError,
    is_json,
    limits,
    parse_cid,
    read_histories,
)

_AT_ONCE = 8
_ERROR_BYTES = 4096


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: object) -> None:
        return None


def fetch_histories(
    hub: str, aids: Iterable[str]
) -> Iterator[tuple[str, KeyHistory | VerificationError | None]]:
    """Each AID with its history, None if the hub does not know it, or what went wrong.

    Stops once the hub has proved unusable.
    """
    # An AID comes from unverified evidence, and goes into a URL.
    wanted = sorted(filter(_is_aid, set(aids)))
    opener = build_opener(_NoRedirects)
    # No X-ANet-Wire header: a hub refuses a higher number than its own, and accepts none.
    opener.addheaders = [("User-Agent", f"anet-verify/{__version__}")]
    for start in range(0, len(wanted), _AT_ONCE):
        answers = {aid: _in_background(opener, hub, aid) for aid in wanted[start : start + _AT_ONCE]}
        for aid, answer in answers.items():
            try:
                yield aid, answer.result(limits.HUB_ANSWER_SECONDS)
            except VerificationError as fault:
                yield aid, fault.within(f"the answer of {hub} for {aid}")
            except (OSError, HTTPException, ValueError) as error:
                cause = error.reason if type(error) is URLError else error
                detail = f"cannot use the hub {hub}: {str(cause) or 'no answer in time'}; try --kel instead"
                yield aid, VerificationError(Reason.UNREADABLE, detail)
                return


def _is_aid(text: str) -> bool:
    try:
        return text.startswith("bafyrei") and parse_cid(text) == text
    except ValueError:
        return False


def _in_background(opener: OpenerDirector, hub: str, aid: str) -> Future[KeyHistory | None]:
    """A socket's timeout starts again with every byte, so the caller keeps the deadline from outside."""
    answer = Future[KeyHistory | None]()

    def fetch() -> None:
        try:
            answer.set_result(_fetch(opener, hub, aid))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=fetch, daemon=True).start()
    return answer


def _fetch(opener: OpenerDirector, hub: str, aid: str) -> KeyHistory | None:
    try:
        with opener.open(f"{hub}/agents/{aid}/kel", timeout=limits.HUB_ANSWER_SECONDS) as response:
            body = response.read(limits.HUB_ANSWER_BYTES + 1)
    except HTTPError as error:
        with error:
            if error.code == 404 and _says_unknown(error.read(_ERROR_BYTES), aid):
                return None
            moved = f", pointing to {error.headers['Location']:.200}" if "Location" in error.headers else ""
            raise OSError(f"it answered HTTP {error.code}{moved}") from None
    if len(body) > limits.HUB_ANSWER_BYTES:
        raise VerificationError(Reason.LIMIT_EXCEEDED, f"larger than {limits.HUB_ANSWER_BYTES // 2**20} MiB")
    try:
        histories = read_histories(body).histories if is_json(body) else []
    except VerificationError as fault:
        if fault.status is Status.REFUSED and fault.reason is not Reason.MALFORMED:
            raise
        histories = []
    if len(histories) != 1:  # nonsense from a hub says nothing against the evidence
        raise OSError("its answer is not a key history")
    if histories[0].aid != aid:
        raise VerificationError(Reason.UNKNOWN_AID, f"it is the key history of {histories[0].aid}")
    return histories[0]


def _says_unknown(body: bytes, aid: str) -> bool:
    """Any web server answers 404 at a mistyped address, and would hide a rotation by it."""
    try:
        answer = json.loads(body)
    except (ValueError, RecursionError):
        return False
    if not isinstance(answer, dict):
        return False
    said = str(answer.get("error"))
    return answer.get("reason") == "unknown_aid" or f"{aid} not registered" in said or "unknown agent" in said
