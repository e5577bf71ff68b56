"""Reading vectors and stating outcomes."""

import json

import pytest

from anet_evidence import VerificationError


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def outcome(call, *arguments, **options):
    """The reason, or "OK". Any other exception fails the test."""
    try:
        call(*arguments, **options)
    except VerificationError as refusal:
        return refusal.reason
    return "OK"


def refusal(call, *arguments, **options):
    with pytest.raises(VerificationError) as caught:
        call(*arguments, **options)
    return caught.value
