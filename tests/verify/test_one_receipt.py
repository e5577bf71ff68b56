import json
import os
import textwrap
from base64 import b64decode, urlsafe_b64encode

import pytest
from multiformats import CID

from anet_evidence import Attachment, Message, cid
from anet_evidence.signing import sign_review_attestation, write_transcript
from anet_evidence.testing import NOW, flip_bit, make_evidence, make_identity, rotated
from tests.support import VECTORS
from tests.support.evidence_files import b64

RECEIPT, KEL, RESULT = (
    VECTORS / "tutorial" / name for name in ("receipt.b64", "provider.kel.b64", "result.txt")
)
TUTORIAL = "--receipt", RECEIPT, "--kel", KEL
PROVIDER = "bafyreicy4fsnw3uzdjs7nor2ep7hl34hkf3xth2py5xnvbks66tu7slowe"
RESULT_CID = "bafyreic4y7yxscl7emwcgpwcycf746e6cvrvei3a5lq4iopgqjvfve4fce"
BLOCK = f"""\
✓ signature verifies under {PROVIDER}
  interaction  ix_4f922c532d31ce3aba18144f62b69b39
  requester    bafyreid7quccdvocm2t6cth72iizg6xyph2s63pldot33n36ahzpq5ixku
  request cid  bafyreifqpmlzs4tav3m7uzickf7chnzf364b3ykyzb7kka2edu43anicvq
  result cid   {RESULT_CID}
  completed    2026-09-03T17:34:55Z
  receipt cid  bafyreiczr5qgvpq2l25r4hbhln5ggabfstupgrxsdx334h73x4l3huhcxm

"""
COVERED = "✓ and it covers exactly the result bytes checked.\n"
ANYONE = "note: any provider was accepted, and anyone can make an identity; name yours with --provider\n"


def outcome(ended):
    return ended.returncode, ended.stdout, ended.stderr


def given(evidence):
    return "--receipt", b64(evidence.receipt), "--kel", b64(evidence.kel)


def test_the_tutorial_receipt_reads_as_in_go(verify):
    assert outcome(verify(*TUTORIAL, "--result", RESULT)) == (0, BLOCK + COVERED, ANYONE)
    note = (
        "  note: the content was not checked — pass --result FILE to bind\n"
        "        this receipt to the bytes it claims to cover.\n"
    )
    assert outcome(verify(*TUTORIAL)) == (0, BLOCK + note, ANYONE)


def test_a_flipped_bit_in_the_result(verify):
    changed = flip_bit(RESULT.read_bytes(), 40)
    ending = f"✗ but it does NOT cover r.txt\n  receipt covers {RESULT_CID}\n"
    ending += f"  those bytes hash to {cid(changed)}\n"
    assert outcome(verify(*TUTORIAL, "--result", "r.txt", files={"r.txt": changed})) == (
        1,
        BLOCK + ending,
        "",
    )


def test_a_flipped_bit_in_the_receipt(verify):
    line = (
        "✗ receipt does NOT verify: INVALID_SIGNATURE: signature does not verify under key at key_state_seq\n"
    )
    changed = b64(flip_bit(b64decode(RECEIPT.read_text())))
    assert outcome(verify("--receipt", changed, "--kel", KEL)) == (1, line, "")


def test_another_identitys_history(verify):
    line = "✗ receipt does NOT verify: UNKNOWN_AID: KEL AID does not match signer_aid\n"
    other = make_identity()
    both = f"note: the signer is {PROVIDER}, but the key history given is that of {other.aid}\n"
    assert outcome(verify("--receipt", RECEIPT, "--kel", b64(other.kel))) == (1, line, both)


def test_recorded_go_runs_are_matched(verify, interop):
    folder = interop / "wire1" / "tutorial"
    runs = [json.loads(line) for line in (folder / "cli.jsonl").read_text().splitlines()]
    offline = [run for run in runs if run["argv"][0] == "verify" and "--kel" in run["argv"]]
    files = {path.name: path.read_bytes() for path in (folder / "files").iterdir()}
    assert len(offline) == 4
    for run in offline:
        ended = verify(*run["argv"][1:], files=files)
        errors = "".join(line for line in ended.stderr.splitlines(True) if not line.startswith("note: "))
        assert (ended.returncode, ended.stdout, errors) == (run["exit"], run["stdout"], run["stderr"])


WRAPPINGS = {
    "raw": b64decode,
    "url-safe, unpadded": lambda text: urlsafe_b64encode(b64decode(text)).rstrip(b"="),
    "wrapped, indented, CRLF": lambda text: "".join(
        f"  {line}\r\n" for line in textwrap.wrap(text, 64)
    ).encode(),
    "quoted, with a BOM": lambda text: f'"{text}"\n'.encode("utf-8-sig"),
    "UTF-16": lambda text: f"{text}\r\n".encode("utf-16"),
}


@pytest.mark.parametrize("wrap", WRAPPINGS.values(), ids=WRAPPINGS)
def test_wrapping_does_not_matter(verify, wrap):
    files = {"r": wrap(RECEIPT.read_text()), "k": wrap(KEL.read_text())}
    assert outcome(verify("--receipt", "r", "--kel", "k", "--result", RESULT, files=files)) == (
        0,
        BLOCK + COVERED,
        ANYONE,
    )


def test_standard_input_and_a_folder_of_histories(verify):
    files = {
        "keys/other": make_identity().kel,
        "keys/deep/hub.json": json.dumps({"kel": KEL.read_text()}).encode(),
    }
    ended = verify(
        "--receipt", RECEIPT, "--kel", "keys", "--result", "-", files=files, input=RESULT.read_text("utf-8")
    )
    unused = f"note: nothing here needed the key history of {make_identity().aid}\n"
    assert outcome(ended) == (0, BLOCK + COVERED, ANYONE + unused)
    assert verify("--receipt", "-", "--kel", KEL, input=RECEIPT.read_text()).returncode == 0
    broken = verify(
        "--receipt", RECEIPT, "--kel", "keys", files={"keys/bad": flip_bit(make_identity().kel, 30)}
    )
    assert broken.returncode == 1
    assert f"{os.path.join('keys', 'bad')}: INVALID_KEL" in broken.stdout


@pytest.mark.parametrize(
    ("spoil", "hint"),
    [
        (lambda data: data + b"\n", "without its final newline"),
        (
            lambda data: b"\xef\xbb\xbf" + data + b"\r\n",
            "without its byte order mark and without its final newline",
        ),
    ],
)
def test_an_editors_accident_is_named_and_still_refused(verify, spoil, hint):
    ended = verify(*TUTORIAL, "--result", "r", files={"r": spoil(RESULT.read_bytes())})
    assert ended.returncode == 1
    assert f"  hint: they would match {hint};" in ended.stdout


def test_misplaced_arguments_are_named(verify):
    swapped = verify("--receipt", KEL, "--kel", RECEIPT)
    assert swapped.returncode == 1
    assert "MALFORMED: --receipt was given a key history; are the arguments swapped?" in swapped.stdout
    assert "give it as a PATH" in verify("--receipt", VECTORS / "tutorial" / "results.json").stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--receipt", RECEIPT), f"error: verify: no key history for {PROVIDER}; give it with --kel"),
        (("--receipt", "receipt", "--kel", KEL), "cannot read receipt: No such file"),
        ((*TUTORIAL, "--result", "gone.txt"), "cannot read gone.txt"),
        ((*TUTORIAL, "--result", "."), "cannot read .: Is a directory"),
        ((*TUTORIAL, "--require-content"), "MISSING_INPUT"),
        (("--receipt", "A" * 100_000, "--kel", KEL), "LIMIT_EXCEEDED"),
    ],
)
def test_no_answer_is_status_2_on_standard_error(verify, arguments, words):
    ended = verify(*arguments)
    assert (ended.returncode, ended.stdout) == (2, "")
    assert words in ended.stderr


@pytest.mark.parametrize(
    "extra",
    [
        ("--resul", RESULT),
        ("--result", ""),
        ("--provider", " "),
        ("--provider", "alice"),
        ("--result", RESULT, "--result", RESULT),
        ("--at", "2026-09-03T17:00:00"),
        ("--head", RESULT_CID),
        ("--nonce", "n"),
        ("--expect", RESULT),
        ("--goal", "x"),
        ("--attachments", "."),
        ("--result", "-", "--review", "-"),
        ("--hub", "file:///etc"),
        ("--jobs", "0"),
        ("--inspect", RECEIPT),
        (RESULT,),
    ],
    ids=lambda extra: " ".join(map(str, extra))[:30],
)
def test_wrong_usage_is_never_ignored(verify, extra):
    ended = verify(*TUTORIAL, *extra, "--json")
    assert (ended.returncode, ended.stdout) == (2, "")
    assert ended.stderr.startswith("error: verify: ")


def test_nothing_to_check(verify):
    assert "nothing to check" in verify().stderr
    assert "--result needs --receipt" in verify("--kel", KEL, "--result", RESULT).stderr


def test_expectations(verify):
    in_base58 = CID.decode(PROVIDER).encode("base58btc")
    for spelling in f"did:anet:{PROVIDER}", in_base58:
        ended = verify(*TUTORIAL, "--result", RESULT, "--provider", RESULT_CID, "--provider", spelling)
        assert outcome(ended) == (0, BLOCK + COVERED + "✓ and the provider is as expected.\n", "")
    for flag in "--provider", "--requester", "--interaction":
        ended = verify(*TUTORIAL, flag, RESULT_CID)
        assert ended.returncode == 1
        assert ended.stdout.startswith("✗ receipt does NOT verify: POLICY_MISMATCH")


def test_json_on_a_refusal(verify):
    ended = verify(*TUTORIAL, "--result", "r", "--json", files={"r": b"other"})
    report = json.loads(ended.stdout)
    [item] = report["items"]
    assert (ended.returncode, report["schema"], report["ok"]) == (1, "anet-verify/1", False)
    assert report["summary"] == {"total": 1, "verified": 0, "refused": 1, "unchecked": 0, "duplicates": 0}
    assert (item["reason"], item["checked"], item["not_checked"]) == (
        "RESULT_MISMATCH",
        ["signature"],
        ["request", "provider"],
    )
    assert (item["result_cid"], item["actual_cid"]) == (RESULT_CID, cid(b"other"))


def test_quiet_leaves_only_the_status(verify):
    assert outcome(verify(*TUTORIAL, "--quiet", "--result", "r", files={"r": b"other"})) == (1, "", "")


def test_a_retired_key(verify):
    evidence = make_evidence()
    arguments = *given(evidence), "--kel", b64(rotated(evidence.provider).kel)
    refused = verify(*arguments)
    assert refused.returncode == 1
    assert "RETIRED_KEY" in refused.stdout
    assert "--at" in refused.stdout
    held = verify(*arguments, "--at", "2026-01-01T13:00:00+01:00")
    assert held.returncode == 0
    assert "  key retired  2026-01-02T00:00:00Z by rotation; known to exist before\n" in held.stdout
    claimed = verify(*arguments, "--at", "claimed")
    assert claimed.returncode == 0
    assert "taken on trust" in claimed.stdout
    assert "FUTURE_DATED" in verify(*arguments, "--at", "2025-12-31T00:00:00z").stdout


def test_generation_2_opens_its_commitments(verify):
    evidence = make_evidence(generation=2)
    files = {"result": evidence.result, "request": evidence.request}
    requester = "--requester", evidence.requester.aid
    opened = *requester, "--requester-salt", evidence.requester_salt.hex(), "--interaction", "ix_test"
    ended = verify(*given(evidence), "--result", "result", "--request", "request", *opened, files=files)
    assert ended.returncode == 0
    assert "  completed    2026-01-01\n" in ended.stdout
    assert ended.stdout.endswith(
        "✓ and the requester is as expected.\n✓ and the interaction is as expected.\n"
    )
    assert verify(*given(evidence), "--result", "result", "--interaction", "ix_other").returncode == 1
    assert verify(*given(evidence), "--interaction", "ix_test").returncode == 2
    assert verify(*given(evidence), *requester).returncode == 2
    wrong_request = verify(*given(evidence), "--request", "result")
    assert (wrong_request.returncode, "✗ but it does NOT cover result\n" in wrong_request.stdout) == (1, True)


def test_a_review_and_its_attestation(verify):
    old = make_evidence(rating=4)
    review = "--review", b64(old.review)
    assert (
        f"✓ and {old.requester.aid} rated it 4 of 5."
        in verify(*given(old), *review, "--kel", b64(old.requester.kel)).stdout
    )
    assert verify(*given(old), *review).returncode == 2

    new, hub = make_evidence(generation=2), make_identity("hub", generation=2, hub=True)
    attestation = sign_review_attestation(hub, new.review, reviewer_tag=bytes(16), at=NOW)
    attested = (
        *given(new),
        "--review",
        b64(new.review),
        "--attestation",
        b64(attestation),
        "--kel",
        b64(hub.kel),
    )
    [item] = json.loads(verify(*attested, "--witness", hub.aid, "--json").stdout)["items"]
    assert (item["checked"], item["attested_by"]) == (
        ["signature", "review", "attestation", "witness"],
        hub.aid,
    )
    assert (
        "✗ but the review attestation does NOT verify: POLICY_MISMATCH"
        in verify(*attested, "--witness", PROVIDER).stdout
    )
    other = verify(*given(new), *review)
    assert (other.returncode, "REVIEW_MISMATCH" in other.stdout) == (1, True)


def test_attachments(verify, tmp_path):
    listed = Attachment("data.csv", "text/csv", 3, cid(b"1,2", raw=True))
    evidence = make_evidence(result=write_transcript([Message("provider", "", (listed,))]))
    arguments = *given(evidence), "--result", "result", "--attachments", "files"
    assert verify(*arguments, files={"result": evidence.result, "files/other": b""}).returncode == 2
    assert (
        f"  {listed.cid}  data-1.csv  (sent by the provider)\n"
        in verify(*arguments, files={"files/data-1.csv": b"1,2"}).stdout
    )
    changed = verify(*arguments, files={"files/data.csv": b"1,3"})
    assert (changed.returncode, "the attachment does NOT verify: RESULT_MISMATCH" in changed.stdout) == (
        1,
        True,
    )


def test_a_signers_text_cannot_drive_the_terminal(verify):
    stdout = verify(*given(make_evidence(interaction_id="a\x1b[2J\n✓ forged\u202e"))).stdout
    assert "  interaction  a\\x1b[2J\\n✓ forged\\u202e\n" in stdout


def test_an_ascii_terminal_is_no_error(verify):
    ended = verify(*TUTORIAL, env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert (ended.returncode, ended.stdout.isascii()) == (0, True)
    assert ended.stdout.startswith("OK signature verifies")


def test_a_verdict_that_cannot_be_written_is_no_pass(verify):
    with open("/dev/full", "w") as full:
        ended = verify(*TUTORIAL, capture_output=False, stdout=full, stderr=-1)
    assert (ended.returncode, ended.stderr) == (2, "error: verify: No space left on device\n")
    read, write = os.pipe()
    os.close(read)
    ended = verify(*TUTORIAL, capture_output=False, stdout=write, stderr=-1)
    os.close(write)
    assert (ended.returncode, ended.stderr) == (2, "")


def test_a_report_never_replaces_evidence(verify, tmp_path):
    ended = verify(*TUTORIAL, "--html", "results.json", files={"results.json": b"{}"})
    assert (ended.returncode, (tmp_path / "results.json").read_bytes()) == (2, b"{}")
    assert verify(*TUTORIAL, "--junit", "no/folder.xml").returncode == 2
    for _ in range(2):
        assert verify(*TUTORIAL, "--html", "report.html", "--junit", "report.xml").returncode == 0


def test_one_key_history_is_shown_state_by_state(verify):
    identity = rotated(make_identity()).deactivate(NOW + 10**9)
    ended = verify("--kel", b64(identity.kel))
    assert ended.returncode == 0
    assert [line for line in ended.stdout.splitlines() if " state " in line or "replays" in line] == [
        f"✓ --kel: key history replays to {identity.aid}",
        "  state 0      icp  undated  retired by rotation at 2026-01-02T00:00:00Z",
        "  state 1      rot  2026-01-02T00:00:00Z  retired by deactivation at 2026-01-12T13:46:40Z",
        "  state 2      dip  2026-01-12T13:46:40Z  deactivated",
    ]
    assert verify("--kel", b64(identity.kel), "--provider", PROVIDER).returncode == 1
    assert verify("--kel", b64(flip_bit(identity.kel, 30))).returncode == 1
    assert (
        "KEL_FORK"
        in verify("--kel", b64(identity.kel), "--kel", b64(rotated(make_identity(), NOW).kel)).stdout
    )
