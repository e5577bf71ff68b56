import socket
from base64 import urlsafe_b64encode

import pytest

from anet_cli.verify.arguments import UsageError, parse
from anet_cli.verify.inputs.hub import fetch_histories
from anet_evidence import limits
from anet_evidence.testing import make_evidence, make_identity, rotated
from tests.support.evidence_files import b64, chain, ledger_file, lines_of

EVIDENCE = make_evidence()
AID, RECEIPT = EVIDENCE.provider.aid, ("--receipt", b64(EVIDENCE.receipt))


@pytest.mark.parametrize("encode", [b64, lambda kel: urlsafe_b64encode(kel).decode().rstrip("=")])
def test_any_wire_version_serves_a_history(verify, stand_in_hub, encode):
    stand_in_hub.serve(AID, encode(EVIDENCE.kel))
    ended = verify(*RECEIPT, "--hub", stand_in_hub.url + "/")
    assert ended.returncode == 0
    assert ended.stdout.startswith(f"· key history for {AID} fetched from {stand_in_hub.url}\n✓ signature")
    [(_, headers)] = stand_in_hub.requests
    assert not [name for name in headers if name.lower().startswith("x-anet")]


def test_the_longer_of_the_hubs_and_the_given_history_counts(verify, stand_in_hub):
    histories = b64(EVIDENCE.kel), b64(rotated(EVIDENCE.provider).kel)
    for served, held in histories, histories[::-1]:
        stand_in_hub.serve(AID, served)
        assert "RETIRED_KEY" in verify(*RECEIPT, "--hub", stand_in_hub.url, "--kel", held).stdout


@pytest.mark.parametrize(
    ("answer", "status", "words"),
    [
        ((404, lines_of({"error": f"hub: agent {AID} not registered"}), {}), 2, f"no key history for {AID}"),
        ((500, b"", {}), 2, "HTTP 500"),
        ((200, b"<html>", {}), 2, "not a key history"),
        ((200, b" " * (limits.HUB_ANSWER_BYTES + 1), {}), 2, "LIMIT_EXCEEDED"),
        ((302, b"", {"Location": "/elsewhere"}), 2, "pointing to /elsewhere"),
        ((200, lines_of({"kel": b64(make_identity("other").kel)}), {}), 1, "UNKNOWN_AID"),
    ],
    ids=["unknown", "error", "nonsense", "huge", "redirect", "another identity"],
)
def test_a_hub_is_not_trusted(verify, stand_in_hub, answer, status, words):
    stand_in_hub.answers[f"/agents/{AID}/kel"] = answer
    ended = verify(*RECEIPT, "--hub", stand_in_hub.url)
    assert (ended.returncode, len(stand_in_hub.requests)) == (status, 1)
    assert words in ended.stdout + ended.stderr


def test_an_unreachable_hub_is_no_pass_even_with_a_history(reasons):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = "--hub", f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert reasons(*RECEIPT, "--kel", b64(EVIDENCE.kel), *hub) == (2, {"--receipt": "UNREADABLE"})
        assert reasons("r", *hub, files={"r": lines_of(EVIDENCE.record())}) == (
            2,
            {"r:1": None, hub[1]: "UNREADABLE"},
        )


def test_a_silent_hub_is_given_up(monkeypatch):
    monkeypatch.setattr(limits, "HUB_ANSWER_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        aids = [make_identity(str(number)).aid for number in range(20)]
        [(_, fault)] = fetch_histories(f"http://127.0.0.1:{silent.getsockname()[1]}", aids)
    assert fault.reason == "UNREADABLE"


def test_only_real_aids_go_into_a_url(stand_in_hub):
    assert list(fetch_histories(stand_in_hub.url, ["../stats", f"{AID}?x", AID])) == [(AID, None)]


def test_an_audit_fetches_each_signer_once(reasons, stand_in_hub):
    bare = [{"receipt": b64(make_evidence(interaction_id=name).receipt)} for name in "ab"]
    unknown = {"receipt": b64(make_evidence(make_identity("unknown")).receipt)}
    stand_in_hub.serve(AID, b64(EVIDENCE.kel))
    found = reasons("r", "--hub", stand_in_hub.url, files={"r": lines_of(*bare, unknown)})
    assert found == (2, {"r:1": None, "r:2": None, "r:3": "NO_KEY_HISTORY"})
    assert len(stand_in_hub.requests) == 2


@pytest.mark.parametrize("kel", [None, 5, "", "AAAA"])
def test_a_hubs_nonsense_is_not_held_against_the_receipt(reasons, stand_in_hub, kel):
    stand_in_hub.serve(AID, kel)
    assert reasons(*RECEIPT, "--hub", stand_in_hub.url) == (2, {"--receipt": "UNREADABLE"})


@pytest.mark.parametrize("address", ["http://127.0.0.1:99999", "http://:1", "http://[", "file:///x"])
def test_an_impossible_address_is_wrong_usage(address):
    with pytest.raises(UsageError, match="must be a URL"):
        parse(["--hub", address])


@pytest.mark.parametrize("body", [b"404 page not found", b"{}", b'{"error": "no such route"}'])
def test_only_a_hubs_own_word_means_that_it_has_no_history(verify, stand_in_hub, body):
    arguments = *RECEIPT, "--kel", b64(EVIDENCE.kel), "--hub", stand_in_hub.url
    assert verify(*arguments).returncode == 0
    stand_in_hub.answers[f"/agents/{AID}/kel"] = 404, body, {}
    ended = verify(*arguments)
    assert (ended.returncode, "HTTP 404" in ended.stderr) == (2, True)


def test_a_reviewer_is_fetched_although_the_provider_had_to_be_first(reasons, stand_in_hub):
    record = EVIDENCE.record() | {"provider_kel": None}
    files = {"cut": lines_of(record), "bare": lines_of(record | {"reviewer_kel": None})}
    stand_in_hub.serve(AID, b64(EVIDENCE.kel))
    stand_in_hub.serve(EVIDENCE.requester.aid, b64(EVIDENCE.requester.kel))
    assert reasons("bare", "--hub", stand_in_hub.url, files=files) == (0, {"bare:1": None})
    stand_in_hub.serve(EVIDENCE.requester.aid, b64(rotated(EVIDENCE.requester).kel))
    assert reasons("cut", "--hub", stand_in_hub.url) == (1, {"cut:1": "RETIRED_KEY"})


def test_the_signers_of_reviews_and_ledgers_are_fetched(verify, stand_in_hub):
    for identity in EVIDENCE.provider, EVIDENCE.requester:
        stand_in_hub.serve(identity.aid, b64(identity.kel))
    hub = "--hub", stand_in_hub.url
    assert verify(*RECEIPT, "--review", b64(EVIDENCE.review), *hub).returncode == 0
    assert verify("l", *hub, files={"l": ledger_file(chain(EVIDENCE.provider, 1))}).returncode == 0
