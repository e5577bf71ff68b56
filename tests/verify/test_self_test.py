"""anet-verify --self-test passes on a sound install, and fails on a broken one."""

import os
import re

import pytest

from tools import make_vectors

# Each replaces part of a dependency when Python starts, and names a case that must then go wrong.
BROKEN = {
    "accepts every signature": (
        "import nacl.bindings; nacl.bindings.crypto_sign_open = lambda signed, key: signed[64:]",
        "receipts/bad-signature: expected INVALID_SIGNATURE, got OK",
    ),
    "accepts no signature": (
        "import nacl.bindings as c; real = c.crypto_sign_open\n"
        "c.crypto_sign_open = lambda s, k: real(s[1:], k)",
        "runs/signed-by-go: expected OK, got INVALID_KEL",
    ),
    "crashes": (
        "import nacl.bindings; nacl.bindings.crypto_sign_open = None",
        "receipts/alone: expected OK, got TypeError",
    ),
}


def test_a_sound_install_passes_and_writes_nothing(verify, tmp_path):
    ended = verify("--self-test")
    counts = re.fullmatch(r"✓ .* (\d+) that must pass and (\d+) that must not\n", ended.stdout)
    assert (ended.returncode, ended.stderr, list(tmp_path.iterdir())) == (0, "", [])
    assert int(counts[1]) >= 5 and int(counts[2]) >= 50


@pytest.mark.parametrize(("damage", "symptom"), BROKEN.values(), ids=BROKEN)
def test_a_broken_install_fails(verify, tmp_path, damage, symptom):
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    ended = verify("--self-test", files={"sitecustomize.py": damage.encode()}, env=environment)
    assert ended.returncode == 1
    assert symptom in ended.stdout
    assert ended.stdout.endswith("do not rely on this install\n")


@pytest.mark.parametrize("more", [["evidence.json"], ["--json"], ["--kel", "x"]])
def test_it_is_never_taken_for_a_verdict_on_the_users_evidence(verify, more):
    ended = verify("--self-test", *more)
    assert (ended.returncode, ended.stdout) == (2, "")
    assert "cannot go with --self-test" in ended.stderr


def test_its_cases_are_the_frozen_vectors():
    assert make_vectors.SELF_TEST.read_bytes() == make_vectors.self_test_cases()
