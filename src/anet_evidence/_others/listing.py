"""A key history as a hub hands it out: beside its AID, and perhaps a witness notice and a card."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._encoding.json_text import require_plain_members
from .._encoding.wrapping import Wire
from .._keys.kel import KeyHistory
from .._keys.keyring import Kels, Keyring, as_keyring, replay
from .._policy import NO_EXPECTATIONS, Policy
from .._verdict import Check, Checks, Reason, Status, VerificationError, malformed, sort_checks
from .card import card_signer, verify_card
from .witness import verify_notice

MEMBERS = {"aid", "kel", "key_state_notice", "card"}
_PLUMBING = {"wire", "registered", "dir_max_bits"}  # of the hub's protocol; they say nothing of the agent
_MISPLACED = {"receipt", "review", "result", "results", "tasks", "entries", "signatures", "provider_kel"}


class Listing(NamedTuple):
    kel: Wire
    aid: Any = None
    notice: str | None = None
    card: Any = None
    has_unsigned: bool = False  # names, ratings, encryption keys and the like

    def history(self) -> KeyHistory:
        """The AID beside a history is only a claim, and must be the one that it derives."""
        history = replay(self.kel)
        if self.aid not in (None, history.aid):
            detail = f'"aid" is {self.aid!r:.80}, but the history is that of {history.aid}'
            raise VerificationError(Reason.CLAIM_MISMATCH, detail, signed=history.aid)
        return history


class VerifiedListing(NamedTuple):
    history: KeyHistory
    checked: Checks
    not_checked: Checks


def read_listing(entry: Mapping[str, Any]) -> Listing:
    require_plain_members(entry, MEMBERS, "hub's answer", _MISPLACED)
    kel, notice = entry.get("kel"), entry.get("key_state_notice") or None
    if not isinstance(kel, str) or not isinstance(notice, str | None):
        raise malformed('"kel" and "key_state_notice" must be JSON strings')
    return Listing(kel, entry.get("aid"), notice, entry.get("card"), bool(entry.keys() - MEMBERS - _PLUMBING))


def verify_listing(
    entry: Mapping[str, Any] | Listing, kel: Kels = None, *, policy: Policy = NO_EXPECTATIONS
) -> VerifiedListing:
    """Check every signed member of one parsed `{"aid", "kel", …}` entry, or raise VerificationError.

    A notice needs its hub's history in `kel`.
    """
    listing = entry if isinstance(entry, Listing) else read_listing(entry)
    history = listing.history()
    keyring = as_keyring(kel).copy([history.aid, history.tip.witness or ""])
    keyring.add(history)
    keyring.find(history.aid)  # raises for a fork
    checks = {Check.REPLAY: True, Check.LATEST: False}
    date_trusted, open_question = False, None
    if listing.notice is not None:
        try:
            hub = keyring.copy([history.tip.witness or ""])
            notice = verify_notice(listing.notice, history, hub, policy=policy)
            checks |= {Check.NOTICE: True, Check.WITNESS: Check.WITNESS in notice.checked}
            date_trusted = Check.DATE in notice.not_checked
        except VerificationError as fault:
            open_question = fault.within("key_state_notice")
            if fault.status is Status.REFUSED:
                raise
    if listing.card is not None:
        date_trusted |= _check_card(listing.card, history, keyring, policy)
        checks[Check.CARD] = True
    if open_question:
        raise open_question
    if listing.has_unsigned:
        checks[Check.LISTING] = False
    return VerifiedListing(history, *sort_checks(checks, date_trusted))


def _check_card(card: Any, history: KeyHistory, keyring: Keyring, policy: Policy) -> bool:
    """Returns whether the pass rests on the card's own date."""
    try:
        if not isinstance(card, dict):
            raise malformed("it is not a JSON object")
        if card_signer(card) != history.aid:
            raise VerificationError(Reason.SIGNER_MISMATCH, f"it is not the card of {history.aid}")
        return Check.DATE in verify_card(card, keyring, policy=Policy(at=policy.at)).not_checked
    except VerificationError as fault:
        raise fault.within("card") from None
