"""Signed agent cards: an A2A AgentCard with a detached JWS over its canonical JSON."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from .. import limits
from .._encoding.json_text import parse_json
from .._encoding.json_writer import canonical_json
from .._encoding.time import LATEST
from .._encoding.wrapping import from_base64, to_base64url, to_utf8
from .._keys.kel import KeyHistory, KeyState
from .._keys.keyring import Kels, Signers
from .._keys.signature import Envelope, Standing, check_signature, check_standing
from .._policy import NO_EXPECTATIONS, Policy, expect
from .._verdict import Check, Checks, Reason, VerificationError, malformed, sort_checks

CARD_EXTENSION = "https://agentnetwork.org.cn/a2a/ext/anet-card/v1"
_RELAY_BINDING = "/anet-relay/"
_DECIMAL = re.compile("0|[1-9][0-9]{0,19}")
# Protobuf cannot tell these from absent members, so the signer leaves them out. "*" is each item of a list.
_DEFAULTS: dict[str, Any] = {
    "supportedInterfaces": {"*": {"tenant": ""}},
    "capabilities": {"extensions": {"*": {"uri": "", "description": "", "required": False}}},
    "skills": {"*": {"examples": [], "inputModes": [], "outputModes": [], "securityRequirements": []}},
    "securitySchemes": {},
    "securityRequirements": [],
}


class VerifiedCard(NamedTuple):
    aid: str
    name: str
    skills: list[str]
    card_seq: str  # decimal text, since it can exceed what JSON readers hold
    issued_at: int
    key_state: KeyState
    checked: Checks
    not_checked: Checks


def verify_card(card: Mapping[str, Any], kel: Kels, *, policy: Policy = NO_EXPECTATIONS) -> VerifiedCard:
    """Prove that the agent whom a parsed card names signed all of it, or raise VerificationError.

    The key is judged at the card's `issuedAt`. A newer card may exist. The `jku` is never fetched.
    """
    signatures = card.get("signatures")
    if not isinstance(signatures, list) or not signatures:
        raise malformed("the card is not signed")
    if len(canonical_json(dict(card))) > limits.CARD_BYTES:
        raise VerificationError(
            Reason.LIMIT_EXCEEDED, f"the card is larger than {limits.CARD_BYTES // 1024} KiB"
        )
    params = _params(card)
    aid, issued_at = params["aid"], int(params["issuedAt"])
    for interface in _objects(card.get("supportedInterfaces")):
        if _RELAY_BINDING in str(interface.get("protocolBinding")) and interface.get("tenant") != aid:
            raise VerificationError(Reason.SIGNER_MISMATCH, "its relay interface leads to another agent")

    history = Signers(kel).cosigner(aid)
    states = [_check_signature(card, signature, history) for signature in signatures]
    standings = [check_standing(state, history.generation, issued_at, policy.at) for state in states]
    checks = {
        Check.SIGNATURE: True,
        Check.PROVIDER: expect("agent", aid, policy.providers),
        Check.LATEST: False,
    }
    skills = [str(skill.get("id")) for skill in _objects(card.get("skills"))]
    checked, not_checked = sort_checks(checks, Standing.DATE_TRUSTED in standings)
    name = str(card.get("name", ""))
    return VerifiedCard(aid, name, skills, params["seq"], issued_at, states[0], checked, not_checked)


def card_signer(card: Mapping[str, Any]) -> str:
    return str(_params(card)["aid"])


def signing_input(card: Mapping[str, Any], protected: str, *, strip: bool = True) -> bytes:
    payload = {name: value for name, value in card.items() if name != "signatures"}
    if strip:
        payload = _without_defaults(payload, _DEFAULTS)
    return to_utf8(f"{protected}.{to_base64url(canonical_json(payload))}", "card's header")


def _params(card: Mapping[str, Any]) -> dict[str, str]:
    capabilities = card.get("capabilities")
    extensions = _objects(capabilities.get("extensions")) if isinstance(capabilities, dict) else []
    found = [extension.get("params") for extension in extensions if extension.get("uri") == CARD_EXTENSION]
    if len(found) != 1 or not isinstance(found[0], dict) or not isinstance(found[0].get("aid"), str):
        raise malformed("the card must have anet's extension exactly once, with the agent's aid")
    params: dict[str, str] = found[0]
    for name in "seq", "issuedAt", "notBefore":
        if not isinstance(params.get(name), str) or not _DECIMAL.fullmatch(params[name]):
            raise malformed(f"the card's {name} must be decimal text")
    if int(params["issuedAt"]) > LATEST:
        raise malformed("the card is issued after the year 9999")
    return params


def _check_signature(card: Mapping[str, Any], signature: Any, history: KeyHistory) -> KeyState:
    is_plain = isinstance(signature, dict) and signature.keys() == {"protected", "signature"}
    if not is_plain or not all(isinstance(value, str) for value in signature.values()):
        raise malformed('each signature of a card must have exactly "protected" and "signature", as text')
    header = parse_json(from_base64(signature["protected"], "card's header"), "card's header")
    if not isinstance(header, dict) or header.get("alg") != "EdDSA" or "crit" in header:
        raise VerificationError(Reason.UNSUPPORTED, "the card has a signature that is not plain EdDSA")
    envelope = Envelope.from_key_id(
        header.get("kid"), from_base64(signature["signature"], "card's signature")
    )
    if envelope is None or envelope.signer_aid != history.aid:
        detail = f"signed as {header.get('kid')!r:.100}, but it is the card of {history.aid}"
        raise VerificationError(Reason.SIGNER_MISMATCH, detail)
    try:
        return check_signature(history, signing_input(card, signature["protected"]), envelope)
    except VerificationError:  # a signer may also have signed the defaults
        return check_signature(history, signing_input(card, signature["protected"], strip=False), envelope)


def _without_defaults(value: Any, defaults: Any) -> Any:
    defaults = defaults if isinstance(defaults, dict) else {}
    if isinstance(value, list):
        return [_without_defaults(item, defaults.get("*")) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, member in value.items():
        if name == "params":  # free-form, and signed as it is
            kept[name] = member
        elif member is not None and not _is_default(name, member, defaults):
            kept[name] = _without_defaults(member, defaults.get(name))
    return kept


def _is_default(name: str, member: object, defaults: dict[str, Any]) -> bool:
    if name not in defaults:
        return False
    default = [] if name == "extensions" else defaults[name]
    return not default and type(member) is type(default) and member == default


def _objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
