"""Balance proofs: that an account's balance is a leaf of the tree whose root and sum a hub signed."""

import re
from collections.abc import Mapping
from hashlib import sha256
from typing import Any, NamedTuple

from .. import cbor
from .._encoding.json_text import require_plain_members
from .._encoding.wrapping import to_utf8
from .._keys.kel import KeyState
from .._keys.keyring import Kels, Signers
from .._keys.signature import Standing, check_standing
from .._policy import NO_EXPECTATIONS, Policy, expect
from .._verdict import Check, Checks, Reason, VerificationError, contradiction, malformed, sort_checks
from .ledger_record import check_record, read_ledger_record
from .supply import LARGEST_SUM, read_epoch

MEMBERS = {"aid", "balance", "salt", "path", "record", "to_day", "from_day", "ledger_hw"}
_COPIES = "to_day", "from_day", "root", "outstanding", "depth"


class Node(NamedTuple):
    hash: bytes
    sum: int


class VerifiedBalance(NamedTuple):
    aid: str
    balance: int
    to_day: int
    outstanding: int
    witness: str  # the hub
    seq: int
    record_id: str
    key_state: KeyState
    checked: Checks
    not_checked: Checks


def verify_balance_proof(
    proof: Mapping[str, Any], kel: Kels, *, policy: Policy = NO_EXPECTATIONS
) -> VerifiedBalance:
    """Prove that a hub counted this balance in the total that it signed, or raise VerificationError.

    That does not prove that the hub counted anyone else's, or signed no other total for that day.
    """
    require_plain_members(proof, {*MEMBERS, *_COPIES}, "balance proof")
    if not isinstance(proof.get("record"), str):
        raise malformed("the balance proof holds no signed record")
    record = read_ledger_record(proof["record"])
    epoch = read_epoch(record)
    for name in _COPIES:
        if proof.get(name, epoch[name]) != epoch[name]:
            raise contradiction(name, proof[name], epoch[name])

    root = tree_root(proof)
    if (root.hash.hex(), root.sum, len(proof["path"])) != (
        epoch["root"],
        epoch["outstanding"],
        epoch["depth"],
    ):
        detail = "the balance and its path do not lead to the root and total that the hub signed"
        raise VerificationError(Reason.CLAIM_MISMATCH, detail)

    hub = Signers(kel).cosigner(record.signer_aid)
    check_record(record, hub)
    if record.chain_did != hub.aid:
        raise VerificationError(Reason.SIGNER_MISMATCH, "the record is not of its signer's supply chain")
    state = hub.states[record.key_state_seq]
    standing = check_standing(state, hub.generation, record.timestamp, policy.at)
    checks = {
        Check.SIGNATURE: True,
        Check.BALANCE: True,
        Check.WITNESS: expect("hub", hub.aid, policy.witnesses),
        Check.CHAIN: False,
    }
    return VerifiedBalance(
        proof["aid"],
        proof["balance"],
        epoch["to_day"],
        epoch["outstanding"],
        hub.aid,
        record.seq,
        record.id,
        state,
        *sort_checks(checks, standing is Standing.DATE_TRUSTED),
    )


def tree_root(proof: Mapping[str, Any]) -> Node:
    aid, path = proof.get("aid"), proof.get("path")
    if not isinstance(aid, str) or not to_utf8(aid, "aid") or not isinstance(path, list):
        raise malformed("the balance proof needs an aid and a path")
    balance = _amount(proof.get("balance"))
    leaf = cbor.encode({1: aid, 2: _amount(proof.get("to_day")), 3: balance})
    node = Node(sha256(b"anet-liab-leaf/v1\0" + _hash(proof.get("salt")) + leaf).digest(), balance)
    for step in path:
        if (
            not isinstance(step, dict)
            or step.keys() != {"h", "sum", "side"}
            or step["side"] not in ("L", "R")
        ):
            raise malformed('each step of the path must have exactly h, sum, and the side "L" or "R"')
        sibling = Node(_hash(step["h"]), _amount(step["sum"]))
        left, right = (sibling, node) if step["side"] == "L" else (node, sibling)
        children = left.hash + left.sum.to_bytes(8) + right.hash + right.sum.to_bytes(8)
        node = Node(sha256(b"anet-liab-node/v1\0" + children).digest(), _amount(left.sum + right.sum))
    return node


def _amount(value: object) -> int:
    # A negative or overflowing sum would let a hub hide what it owes.
    if type(value) is not int or not 0 <= value <= LARGEST_SUM:
        raise malformed("the numbers of a balance proof must be integers from 0 to 2^63 - 1")
    return value


def _hash(value: object) -> bytes:
    if not isinstance(value, str) or not re.fullmatch("[0-9a-f]{64}", value):
        raise malformed("the salt and hashes of a balance proof must be 64 lower-case hex digits")
    return bytes.fromhex(value)
