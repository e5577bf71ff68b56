"""`anet-verify --self-test`: judge frozen evidence whose verdicts are known, to prove an install.

The cases are part of the project's test vectors; tools/make_vectors.py chooses them.
"""

import json
from base64 import b64decode
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from anet_cli import __version__
from anet_evidence import Policy, VerificationError, audit, verify_ledger, verify_receipt

from ..output import say

Case = dict[str, Any]


def self_test() -> int:
    """Print each wrong verdict and a total. The exit status is 0 only if every verdict is the known one."""
    cases = json.loads(files(__name__).joinpath("cases.json").read_bytes())
    faults = list(_wrong_verdicts(cases))
    say(faults)
    if faults:
        say([f"✗ self-test failed in {len(faults)} of {len(cases)} cases; do not rely on this install"])
        return 1
    passes = len([case for case in cases if set(case["expect"]) == {"OK"}])
    say(
        [
            f"✓ anet-verify {__version__} gave the known verdict in all {len(cases)} cases: "
            f"{passes} that must pass and {len(cases) - passes} that must not"
        ]
    )
    return 0


def _wrong_verdicts(cases: list[Case]) -> Iterator[str]:
    for case in cases:
        try:
            verdicts = _JUDGES[case["kind"]](case, Policy(**case.get("policy", {})))
        except VerificationError as refusal:
            verdicts = [refusal.reason]
        except Exception as error:  # a broken dependency can raise anything
            verdicts = [repr(error)]
        if verdicts != case["expect"]:
            expected, got = ", ".join(case["expect"]), ", ".join(verdicts)
            yield f"✗ {case['kind']}/{case['name']}: expected {expected}, got {got}"


def _judge_receipt(case: Case, policy: Policy) -> list[str]:
    content = {
        name: b64decode(case[name]) for name in ("result", "request", "requester_salt") if name in case
    }
    verify_receipt(case["receipt"], case["kels"], policy=policy, nonce=case.get("nonce"), **content)
    return ["OK"]


def _judge_ledger(case: Case, policy: Policy) -> list[str]:
    verify_ledger(case["records"], case["kels"], head=case.get("head"), policy=policy)
    return ["OK"]


def _judge_run(case: Case, policy: Policy) -> list[str]:
    inputs = [(str(number), text.encode()) for number, text in enumerate(case["inputs"])]
    return [finding.reason or "OK" for finding in audit(inputs, case.get("kels"), policy=policy)]


_JUDGES = {"receipts": _judge_receipt, "ledgers": _judge_ledger, "runs": _judge_run}
