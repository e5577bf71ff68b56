"""The same evidence and policy get the same status and reason, whichever way they come in."""

import json
from base64 import b64decode
from contextlib import suppress

import pytest

import anet_evidence as anet
from anet_cli.mcp.verification import evidence_verify
from anet_cli.verify.main import main
from tests.support import VECTORS
from tests.support.vectors import RUNNERS, policy
from tests.support.verdicts import outcome, read_lines

KINDS = "receipts", "reviews", "review-attestations"
CASES = {
    f"{kind}/{case['name']}": (kind, case) for kind in KINDS for case in read_lines(VECTORS / f"{kind}.jsonl")
}
for old in read_lines(VECTORS / "v1" / "cases.jsonl"):
    given = {"receipt": old["receipt"], "kels": [old["provider_kel"]], "text": old["result"]}
    CASES[f"v1/{old['name']}"] = None, given | {"policy": {"at": old.get("at")}, "expect": old["expect"]}
MEMBERS = {"receipt": "receipt", "review": "review", "attestation": "attestation", "request": "request"}
MEMBERS |= {"result": "result_base64", "text": "result", "nonce": "nonce", "requester_salt": "rsalt"}
EXIT = {"verified": 0, "refused": 1, "unchecked": 2}


def record_of(case):
    return {member: case[name] for name, member in MEMBERS.items() if case.get(name) is not None}


def by_audit(case):
    finding = next(iter(anet.audit([("case", [record_of(case)])], case["kels"], policy=policy(case))))
    if finding.reason:
        raise anet.VerificationError(finding.reason, finding.detail)


def options(case, folder):
    """None if a command line cannot say it."""
    expected, words = case.get("policy", {}), []
    for number, kel in enumerate(case["kels"]):
        (folder / f"{number}.kel").write_text(kel)
        words += ["--kel", str(folder / f"{number}.kel")]
    for role, flag in ("providers", "--provider"), ("requesters", "--requester"), ("witnesses", "--witness"):
        if expected.get(role) == []:
            (folder / "trust" / role).mkdir(parents=True)
            words += ["--trust", str(folder / "trust")]
        words += [f"{flag}={aid}" for aid in expected.get(role, ())]
    if "interaction" in expected:
        words.append(f"--interaction={expected['interaction']}")
    if expected.get("at") is not None:
        at = expected["at"]
        words += ["--at", at if at == "claimed" else f"{anet.format_time(at)[:-1]}.{at % 1000:03}Z"]
    return words + ["--require-content"] * expected.get("require_content", False)


def loose_files(case, folder):
    words = []
    for name in "receipt", "review", "attestation", "request", "result":
        if name in case:
            is_content = name in ("request", "result")
            (folder / name).write_bytes(b64decode(case[name]) if is_content else case[name].encode())
            words += [f"--{name}", str(folder / name)]
    if case.get("text") is not None:
        (folder / "result").write_bytes(case["text"].encode())
        words += ["--result", str(folder / "result")]
    if "nonce" in case:
        words.append(f"--nonce={case['nonce']}")
    if "requester_salt" in case:
        words += ["--requester-salt", b64decode(case["requester_salt"]).hex()]
    return words


def by_command(words, capsys):
    """None for wrong usage, as which some values are refused before any evidence is read."""
    status, plain = main([*words, "--json"]), main([*words, "--quiet"])
    printed = capsys.readouterr().out
    if not printed:
        return None
    first = json.loads(printed)["items"][0]
    assert status == plain >= min(EXIT[first["status"]], 1)
    return first["reason"] or "OK"


def by_mcp(case):
    expected, arguments = case.get("policy", {}), {}
    for role, name in ("providers", "provider"), ("requesters", "requester"), ("witnesses", "witness"):
        if role in expected:
            if len(expected[role]) != 1:
                return None
            [arguments[name]] = expected[role]
    verdict = evidence_verify(
        [record_of(case)],
        kels=case["kels"],
        interaction_id=expected.get("interaction"),
        at=expected.get("at"),
        require_content=expected.get("require_content", False),
        **arguments,
    )
    return next(item["reason"] or "OK" for item in verdict["items"] if item["kind"] == "receipt")


def verdicts(kind, case, folder, capsys):
    found = {
        "verify_record": outcome(anet.verify_record, record_of(case), case["kels"], policy=policy(case)),
        "audit": outcome(by_audit, case),
        "--receipt": by_command(loose_files(case, folder) + (words := options(case, folder)), capsys),
    }
    if kind:
        found["single call"] = outcome(RUNNERS[kind], case)
    (folder / "record.json").write_text(json.dumps(record_of(case)))
    found["PATH"] = by_command([str(folder / "record.json"), *words], capsys)
    with suppress(anet.VerificationError):  # a history that does not replay is an error of the tool's call
        anet.Keyring(case["kels"])
        found["MCP"] = by_mcp(case)
    return {way: reason for way, reason in found.items() if reason}


def test_every_vector_gets_one_verdict(tmp_path, capsys):
    disagreements, ways = {}, 0
    for number, (name, (kind, case)) in enumerate(CASES.items()):
        (folder := tmp_path / str(number)).mkdir()
        found = verdicts(kind, case, folder, capsys)
        ways += len(found)
        if len(set(found.values())) > 1 or found["audit"] not in case["expect"]:
            disagreements[name] = found
    assert disagreements == {}
    assert ways > 5.5 * len(CASES) > 1000


@pytest.mark.parametrize("name", ["task-call-alone", "task-other-id", "task-other-peer"])
def test_a_task_gets_the_same_verdict_from_the_library_and_both_forms(name, tmp_path, capsys):
    [case] = [case for case in read_lines(VECTORS / "runs.jsonl") if case["name"] == name]
    (saved := tmp_path / "task.json").write_text(case["inputs"][0])
    alone = outcome(anet.verify_record, anet.read_task(json.loads(case["inputs"][0])))
    assert [alone] == [by_command([str(saved)], capsys)] == case["expect"]
