"""Our node in the place of each recorded Go node: the same bytes go out, apart from the seal."""

import base64
import json
import shutil
from types import SimpleNamespace

import pytest

from anet_cli.hub.wire import Mail, payloads
from anet_cli.hub.wire.payloads import ChatMsg, DelegateReq
from anet_cli.node.control import views
from anet_cli.node.state import machine
from anet_cli.node.state.store import Listing
from anet_cli.node.text import trimmed
from anet_evidence import cbor, read_ledger_record, read_receipt, read_request, read_review
from tests.support.offline import act, collect, receive

pytestmark = pytest.mark.parametrize("flow", ["tutorial", "conversation"])


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def without_times(value):
    if isinstance(value, dict):
        return [(name, without_times(member)) for name, member in value.items() if not name.endswith("_at")]
    return list(map(without_times, value)) if isinstance(value, list) else value


def adopt(interop, directory, party):
    directory.mkdir(exist_ok=True)
    shutil.copyfile(interop / "wire1" / "identities" / f"{party}.identity.kel", directory / "identity.kel")


async def repeat(core, folder, body, payload):
    """Give the command that made a recorded message."""
    ix, attached = body["interaction_id"], getattr(payload, "attachments", ())
    files = await core.files.take([{"path": str(folder / "files" / file.name)} for file in attached])
    if isinstance(payload, DelegateReq):
        core.tasks.open_own(
            "outbound", ix, body["to_aid"], trimmed(read_request(payload.task_doc).goal), files
        )
    elif isinstance(payload, ChatMsg):
        act(core, ix, machine.Say(trimmed(payload.body), files) if payload.kind == "text" else machine.End())


async def replay(core, folder, party, monkeypatch):
    """Returns the payloads that Go sent and those that we sent, without seals."""
    exchanges = [each for each in lines(folder.with_suffix(".jsonl")) if each["path"] == "/relay/send"]
    bodies = [(each["party"], json.loads(each["request_body"])) for each in exchanges]
    wires = [base64.b64decode(body["payload"]) for _, body in bodies]
    recorded = [payloads.decode(body["kind"], wire)[0] for (_, body), wire in zip(bodies, wires, strict=True)]
    own_ids = (
        getattr(each, "message_id", "")
        for (sender, _), each in zip(bodies, recorded, strict=True)
        if sender == party
    )
    times = (
        read_ledger_record(line).timestamp
        for line in (folder / f"{party}.evidence.ael.jsonl").read_bytes().split()
    )
    monkeypatch.setattr(core.clock, "now", lambda: read_receipt(recorded[-1].receipt).completed_at)
    monkeypatch.setattr(core.ledger, "_clock", SimpleNamespace(now=lambda: next(times)))
    theirs, ours = [], []
    for (sender, body), wire, payload in zip(bodies, wires, recorded, strict=True):
        if sender == party:
            message_id = next(own_ids)
            monkeypatch.setattr(
                "anet_cli.node.state.tasks.new_id", lambda _, chosen=message_id: chosen or "goal"
            )
            await repeat(core, folder, body, payload)
            theirs.append(wire)
        else:
            receive(core, Mail(0, body["from_aid"], body["kind"], body["interaction_id"], wire))
        for mail in collect(core):
            ours.append(
                cbor.encode({key: value for key, value in cbor.decode(mail.payload).items() if key != 100})
            )
    core.store.commit()
    return theirs, ours


@pytest.mark.parametrize("party", "AB")
async def test_we_send_keep_and_show_what_go_did(post, interop, flow, party, monkeypatch):
    folder = interop / "wire1" / flow
    adopt(interop, post.folder / party, party)
    core = post.core(party)
    theirs, ours = await replay(core, folder, party, monkeypatch)
    assert ours == theirs
    assert core.directory.ledger_file.read_bytes() == (folder / f"{party}.evidence.ael.jsonl").read_bytes()

    [state] = core.store.listing(Listing.FINISHED)
    assert state.warnings == ""
    shown = [
        json.loads(run["stdout"])
        for run in lines(folder / "cli.jsonl")
        if (run["party"], run["argv"][:1]) == (party, ["thread"])
    ]
    for thread in (each["thread"] for each in shown if each["thread"]["status"] == "done"):
        assert without_times(
            views.conversation(state, core.store.messages(state.id), unsent={})
        ) == without_times(thread)


async def test_results_and_review_are_those_of_go(network, interop, flow, monkeypatch):
    folder = interop / "wire1" / flow
    adopt(interop, network.directory("A").path, "A")
    [upload] = (
        json.loads(each["request_body"])
        for each in lines(folder.with_suffix(".jsonl"))
        if each["path"] == "/reviews"
    )
    review = read_review(upload["review"])
    async with network.embedded("A", register=False) as node:
        await replay(node.state, folder, "A", monkeypatch)
        monkeypatch.setattr(node.clock, "now", lambda: review.created_at)
        assert (
            "no hub" in (await node.review(review.interaction_id, review.rating, review.comment))["hub_error"]
        )
        assert json.dumps(await node.results()) == json.dumps(
            json.loads((folder / "A.results.json").read_bytes())
        )
        [record] = (await node.export())["results"]
        assert (record["review"], record["request"]) == (upload["review"], upload["request_doc"])


async def test_a_go_directory_is_adopted_as_it_is(network, interop, flow):
    folder = interop / "wire1" / flow
    others = {"modules": {"x402": {"on": True}}, "providers": [{"id": "译"}], "caps": None, "name": "go"}
    directory = network.directory("A", others)
    adopt(interop, directory.path, "A")
    recorded = (folder / "A.evidence.ael.jsonl").read_bytes()
    directory.ledger_file.write_bytes(recorded)
    async with network.embedded("A", register=False) as node:
        assert json.dumps(await node.evidence()) == json.dumps(
            json.loads((folder / "A.evidence.json").read_bytes())
        )
        await node.accept(False)
        added = node.ledger.append("test", {})
    assert directory.ledger_file.read_bytes() == recorded + added.line
    saved = json.loads(directory.config_file.read_bytes())
    assert (saved["modules"], saved["providers"], saved["name"]) == (
        others["modules"],
        others["providers"],
        "go",
    )
    assert directory.identity_file.stat().st_mode & 0o777 == 0o600
