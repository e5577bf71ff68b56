"""The commands of real nodes at a real hub."""

import asyncio
import json
import os

import pytest

from anet_cli.node.errors import NodeError
from anet_evidence import Policy, cid, read_transcript, verify_export, verify_receipt, verify_review
from tests.support import run
from tests.support.embedded import finish, texts
from tests.support.network import until


def verify(tmp_path, exported):
    (path := tmp_path / "export.json").write_text(json.dumps(exported))
    return run("anet-verify", path)


async def refusal(node, command, **arguments):
    with pytest.raises(NodeError) as refused:
        await node.call(command, arguments)
    return str(refused.value)


async def test_both_sides_leave_with_the_same_receipt_and_review(talk, tmp_path):
    alice, bob, ix = talk
    assert await bob.message(ix, " --done \u3000") == {"interaction_id": ix, "status": "sent"}
    assert (await alice.wait(ix))["event"] == "message"
    await alice.end(ix)
    assert [each["status"] for each in (await bob.inbox(pending=True))["inbox"]] == ["ending"]
    assert (await bob.wait(ix))["event"] == "end_request"
    await bob.end(ix)
    assert (await alice.review(ix, 5, "good"))["uploaded"]
    await until(lambda: bob.require(ix).reviewed)

    exported = await alice.export()
    assert exported == await bob.export([ix])
    [record] = exported["results"]
    assert [each.body for each in read_transcript(record["result"]).messages] == ["translate this", "--done"]
    proof = verify_review(
        record["review"], record["receipt"], [record["provider_kel"], record["reviewer_kel"]]
    )
    assert proof.review.comment == "good"
    assert verify(tmp_path, exported).returncode == 0
    assert (await alice.agent(bob.aid))["agent"]["avg_rating"] == 5
    assert await bob.results() == {"results": []} and await bob.inbox(pending=True) == {"inbox": []}
    assert (await alice.review(ix, 5, "good"))["uploaded"]
    assert "final" in await refusal(alice, "review", interaction_id=ix, rating=1)


async def test_refusals_name_their_cause_and_change_nothing(talk, tmp_path):
    alice, bob, ix = talk
    (huge := tmp_path / "huge").touch()
    os.truncate(huge, (64 << 20) + 1)
    for node, command, arguments, cause in [
        (alice, "delegate", {"provider": alice.aid, "goal": "x"}, "yourself"),
        (alice, "delegate", {"provider": bob.aid[:20], "goal": "x"}, "not an AID"),
        (alice, "delegate", {"provider": bob.aid, "goal": " "}, "goal or a capability"),
        (alice, "delegate", {"provider": bob.aid, "goal": "x", "args": {}}, "capability's id"),
        (alice, "delegate", {"provider": bob.aid, "goal": "x", "interaction_id": ix}, "another task"),
        (alice, "message", {"interaction_id": ix, "body": "\n"}, "empty"),
        (alice, "message", {"interaction_id": ix, "body": "x" * (8 << 20) + "x"}, "as an attachment"),
        (alice, "message", {"interaction_id": ix, "attachments": [{"path": str(huge)}]}, "64 MiB"),
        (alice, "message", {"interaction_id": ix, "attachments": [{"path": str(tmp_path)}]}, "regular file"),
        (alice, "message", {"interaction_id": ix, "attachments": [{"path": "here"}]}, "absolute"),
        (alice, "message", {"interaction_id": "\udcff", "body": "x"}, "unknown interaction"),
        (alice, "pull", {"interaction_id": "nope", "out": str(tmp_path)}, "unknown interaction"),
        (alice, "wait", {"interaction_id": "nope"}, "unknown interaction"),
        (alice, "accept_end", {"interaction_id": ix}, "has not proposed"),
        (alice, "decline", {"interaction_id": ix}, "only the provider"),
        (alice, "review", {"interaction_id": ix, "rating": 5}, "no receipt"),
        (alice, "review", {"interaction_id": ix, "rating": 6}, "rating"),
        (bob, "review", {"interaction_id": ix, "rating": 5}, "only the requester"),
        (alice, "export", {"interaction_ids": [ix]}, "no receipt"),
        (alice, "find", {"capability": " "}, "empty"),
        (alice, "hub_register", {"url": "hub.example"}, "not a hub URL"),
        (alice, "status", {"verbose": True}, "verbose"),
        (alice, "close", {}, "no command"),
    ]:
        assert cause in await refusal(node, command, **arguments)
    assert await texts(bob, ix) == ["translate this"] and len((await alice.threads())["threads"]) == 1
    await finish(alice, bob, ix)
    assert "is done" in await refusal(bob, "message", interaction_id=ix, body="late")


async def test_text_is_trimmed_and_made_valid_utf8_as_in_go(talk):
    alice, bob, ix = talk
    await alice.call("message", {"interaction_id": ix, "body": "\u2003\x1c\0 cut \udce4\udcb8\x1f\x85"})
    assert (await texts(bob, ix))[-1] == "\x1c\0 cut \ufffd\ufffd\x1f"


async def test_a_repeat_under_the_callers_id_adds_nothing(talk):
    alice, bob, ix = talk
    for _ in range(2):
        await alice.delegate(f"did:anet:{bob.aid}", "translate this", interaction_id=ix)
        await alice.message(ix, "once", message_id="mine")
    assert await texts(bob, ix) == ["translate this", "once"]


async def test_a_task_for_nobody_and_a_declined_one_fail_visibly(talk):
    alice, bob, ix = talk
    assert "404" in await refusal(alice, "delegate", provider=cid(b"nobody"), goal="x")
    assert (await alice.threads(limit=1))["threads"][0]["status"] == "failed"
    await bob.decline(ix, "no time")
    waited = await alice.wait(ix, until="end")
    assert (waited["event"], waited["thread"]["reason"]) == ("failed", "no time")
    assert "waiting_to_send" not in await alice.status()


async def test_wait_tells_whose_turn_it_is(talk):
    alice, bob, ix = talk
    assert (await alice.wait(ix, timeout=0))["event"] == "timeout"
    turn, end = (asyncio.create_task(alice.wait(ix, until=what)) for what in ("turn", "end"))
    await bob.message(ix, "which language?")
    assert (await turn)["event"] == "message" and not end.done()
    await alice.message(ix, "French")
    assert (await alice.wait(ix, timeout=0))["event"] == "timeout"
    await bob.message(ix, "voilà")
    await alice.wait(ix)
    await alice.end(ix)
    assert (await alice.wait(ix, timeout=0))["event"] == "timeout"
    await until(lambda: bob.require(ix).awaits_my_acceptance)
    await bob.end(ix)
    assert (await alice.wait(ix))["result"] == (await end)["result"]


async def test_pull_stays_in_its_folder_and_overwrites_nothing(talk, tmp_path):
    alice, bob, ix = talk
    (source := tmp_path / "source").write_bytes(b"\x89PNG\r\n\x1a\n")
    (empty := tmp_path / "notes.txt").touch()
    names = ["../../up.png", "..\\up.png", "..", ".bashrc", "-rf", "a\x1b[2J\0", "/", "译" * 300 + ".png"]
    await alice.message(
        ix, "", [{"path": str(empty)}, *({"path": str(source), "name": name} for name in names)]
    )
    (out := tmp_path / "out").mkdir()
    (out / "notes.txt").symlink_to(tmp_path / "elsewhere")
    (out / "up.png").write_text("mine")
    files = (await bob.pull(ix, str(out)))["files"]
    expected = [
        "notes-1.txt",
        "up-1.png",
        "up-2.png",
        "_.",
        "_bashrc",
        "_rf",
        "a_[2J_",
        "attachment",
        "译" * 65 + ".png",
    ]
    assert [file["path"] for file in files] == [str(out / name) for name in expected]
    assert [file["mime"] for file in files[:2]] + [files[3]["mime"]] == [
        "text/plain; charset=utf-8",
        "image/png",
        "image/png",
    ]
    assert (out / "up.png").read_text() == "mine" and (out / "up-2.png").read_bytes() == source.read_bytes()
    assert not (tmp_path / "elsewhere").exists()
    bob.files.path(files[1]["cid"]).write_bytes(b"rot")
    assert "damaged" in await refusal(bob, "pull", interaction_id=ix, out=str(out))


async def test_registering_again_keeps_what_was_saved(join, hub):
    alice, bob = await join("alice"), await join("bob")
    await bob.hub_register(hub, caps=["text.translate", " "], guest_messages=0)
    await bob.profile_set(summary="translates")
    await bob.profile_set(pricing="free")
    await bob.hub_register(hub + "/")
    [found] = (await alice.find(capability="text.*"))["agents"]
    assert (found["name"], found["caps"], found["guest_quota"]) == ("bob", ["text.translate"], 0)
    assert (found["summary"], found["pricing"]) == ("translates", "free")
    assert "128" in await refusal(bob, "hub_register", url=hub, name="x" * 200)
    assert (await bob.status())["name"] == "bob"


async def test_leaving_forgets_the_hub_and_mail_waits_for_a_return(talk, hub):
    alice, bob, ix = talk
    assert await bob.hub_leave() == {"aid": bob.aid, "status": "deregistered", "undelivered": 0}
    assert (await bob.status())["hub_url"] == "" and "hub_url" not in bob.directory.config_file.read_text()
    assert "no hub" in await refusal(bob, "find")
    for body in "first", "second":
        answer = await alice.message(ix, body)
        assert answer["status"] == "queued" and "404" in answer["waiting"]
    assert "404" in (await alice.thread(ix))["thread"]["waiting"]
    await bob.hub_register(hub)
    await until(lambda: bob.require(ix).length == 3)
    assert await texts(bob, ix) == ["translate this", "first", "second"]


async def test_a_rotation_keeps_hub_peers_and_evidence(talk, tmp_path):
    alice, bob, before = talk
    await finish(alice, bob, before)
    await alice.review(before, 4)
    await until(lambda: bob.require(before).reviewed)
    assert await bob.rotate() == {"aid": bob.aid, "key_state_seq": 1, "status": "rotated"}
    after = (await alice.delegate(bob.aid, "again"))["interaction_id"]
    await finish(alice, bob, after)
    assert alice.history(bob.aid).tip.seq == 1

    assert verify(tmp_path, await bob.export()).returncode == 0
    held = await alice.record(before)
    proof = verify_receipt(
        held["record"]["receipt"], held["record"]["provider_kel"], policy=Policy(at=held["at"])
    )
    assert proof.key_state.retired_by and not proof.date_trusted
    await bob.audit_export(str(folder := tmp_path / "audit"))
    with (folder / "evidence.ael.jsonl").open("rb") as ledger:
        proof = verify_export(
            ledger, (folder / "kel.b64").read_bytes(), (folder / "manifest.json").read_bytes()
        )
    assert proof.length == len(json.loads((folder / "audit.json").read_bytes())["records"]) == 3
    assert run("anet-verify", folder).returncode == 0
    assert "exists already" in await refusal(bob, "audit_export", out=str(folder))


async def test_evidence_gives_the_last_matches_oldest_first(join):
    node = await join("node")
    for number in range(1200):
        node.ledger.append("odd" if number % 2 else "even", {"bytes": b"\xff", 7: [1.5]})

    async def seqs(**filters):
        return [record["seq"] for record in (await node.call("evidence", filters))["records"]]

    assert await seqs() == list(range(1150, 1200))
    assert await seqs(event_type="even", limit=2) == [1196, 1198]
    assert await seqs(since=1198) == [1198, 1199]
    assert len(await seqs(limit=5000)) == 1000
    assert (await node.evidence(limit=1))["records"][0]["payload"] == {"7": [1.5], "bytes": "/w=="}


async def test_no_interaction_is_out_of_sight(join):
    alice, bob = await join("alice"), await join("bob")
    sent = await asyncio.gather(*(alice.delegate(bob.aid, f"task {number}") for number in range(1100)))
    await until(lambda: len(bob.store.open_ids()) == 1100)
    ids = [each["interaction_id"] for each in sent]
    assert [each["interaction_id"] for each in (await bob.inbox())["inbox"]] == ids
    latest = await bob.inbox(limit=2)
    assert ([each["interaction_id"] for each in latest["inbox"]], latest["omitted"]) == (ids[-2:], 1098)
    newest = (await bob.threads(limit=1000))["threads"]
    rest = (await bob.threads(before=newest[-1]["seq"]))["threads"]
    assert [each["interaction_id"] for each in newest + rest] == ids[::-1]
