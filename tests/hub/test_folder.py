"""What a hub starts on: an earlier release's directory, a Go hub's, or one that has lost its database."""

import base64
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from anet_cli.hub.client import HubClient, HubRefused
from anet_cli.hub.main import main
from anet_cli.hub.server.store.folder import DATABASE_NAME
from anet_evidence import verify_kel
from anet_evidence.signing import Identity
from anet_evidence.testing import make_evidence, make_identity
from tests.support import run
from tests.support.hub import (
    ALICE,
    BOB,
    CAROL,
    HubProcess,
    hub_process,
    letter,
    page,
    result_of,
    upload_review,
)

# `data` is as anet-hub 0.1.0 left it, and answers.json is what that hub last answered. Its keys are public.
RELEASED = Path(__file__).with_name("release-0.1.0")


def refused_start(folder, *arguments):
    done = run("anet-hub", "--addr", "127.0.0.1:0", "--data", folder, *arguments, timeout=60)
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    return done.stderr


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def execute(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(RELEASED / "data", tmp_path / "hub")


async def test_a_directory_of_the_first_release_opens_whole(released):
    before = json.loads((RELEASED / "answers.json").read_bytes())
    hub = HubProcess(released)
    await hub.start(at=before["now"])
    try:
        assert {path: list(await hub.get(path)) for path in before["pages"]} == before["pages"]
        assert msgspec.to_builtins(await hub.client.poll(ALICE)) == before["mail_of_alice"]
        assert (await hub.send(ALICE))[1]["id"] == 7

        assert (await hub.register(CAROL))[0] == 403
        assert (await hub.register(CAROL, invite=before["invite"]))[0] == 200
        assert [mail.payload for mail in await hub.client.poll(CAROL)] == [b"for later"]
        assert "exhausted" in (await hub.register(make_identity("eve"), invite=before["invite"]))[1]["error"]

        # Bob has retired the key of this receipt since that release relayed it.
        relayed = make_evidence(BOB, requester=ALICE, interaction_id="ix_unreviewed")
        await upload_review(hub.client, relayed)
        await hub.client.send(result_of(make_evidence(CAROL, requester=ALICE, interaction_id="ix_departed")))
        await hub.client.send(result_of(make_evidence(CAROL, requester=ALICE, interaction_id="ix_new")))
        assert (await hub.get("/stats"))[1]["tasks_completed"] == 3 + 1
    finally:
        await hub.stop()


LOSSES = {
    "deleted": (Path.unlink, "is missing"),
    "truncated": (lambda path: path.write_bytes(b""), "has been emptied"),
    "replaced": (lambda path: (path.unlink(), execute(path, "CREATE TABLE x (a)")), "has been emptied"),
    "without rows": (lambda path: execute(path, "DELETE FROM settings"), "identity is damaged"),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_hub_that_lost_its_database_stops_until_it_is_restored(released, loss):
    lose, cause = LOSSES[loss]
    lose(released / DATABASE_NAME)
    for _ in "again", "and again":
        assert cause in (error := refused_start(released)) and "from a backup" in error
    shutil.copy(RELEASED / "data" / DATABASE_NAME, released)
    with hub_process(released) as (_, url):
        pages = json.loads((RELEASED / "answers.json").read_bytes())["pages"]
        assert page(url, "/hub/identity") == pages["/hub/identity"][1]


async def test_an_invite_only_hub_never_comes_back_open(tmp_path):
    data, other = tmp_path / "hub", tmp_path / "other"
    assert main(["--data", str(data), "--invite-required", "true"]) == 0
    with hub_process(data) as (_, url):
        async with HubClient(url) as client:
            with pytest.raises(HubRefused, match="requires an invite"):
                await client.register(ALICE, name="", caps=None, card_seq=1)
    for file in [*data.glob(f"{DATABASE_NAME}*"), data / "hub.lock"]:
        file.unlink()
    assert "move the directory away" in refused_start(data)
    assert "is missing" in refused_start(data, "--invite-new")
    assert list(files(data)) == ["hub.aid"]

    assert main(["--data", str(other), "--invite-required", "false"]) == 0
    shutil.copy(other / DATABASE_NAME, data)
    assert f"delete {data / 'hub.aid'}" in refused_start(data)
    (data / "hub.aid").unlink()
    with hub_process(data) as (_, url):
        assert page(url, "/hub/identity")["aid"] == (other / "hub.aid").read_text().strip()


def test_the_log_of_an_emptied_database_is_left_for_rescue(released):
    (released / DATABASE_NAME).write_bytes(b"")
    (released / f"{DATABASE_NAME}-wal").write_bytes(b"the last commits")
    before = files(released)
    assert main(["--data", str(released), "--invite-list"]) == 1
    assert files(released) == before


@pytest.fixture
def go(interop, tmp_path):
    folder = shutil.copytree(interop / "wire1/go-dirs/hub", tmp_path / "go", copy_function=shutil.copyfile)
    folder.chmod(0o700)
    return folder


async def test_a_go_hub_is_imported_once_and_its_files_stay(go, interop):
    a, b = (Identity.from_bytes((interop / f"wire1/go-dirs/{x}/identity.kel").read_bytes()) for x in "AB")
    with closing(sqlite3.connect(go / "hub.db")) as db:
        waiting = db.execute("SELECT id, payload FROM relay_message WHERE delivered_at IS NULL").fetchall()
        [(card,)] = db.execute("SELECT card FROM agent_card WHERE aid = ?", (b.aid,))
        [(deliverable,)] = db.execute("SELECT deliverable_raw FROM review_blob")
    (go / f"{DATABASE_NAME}.new").write_text("left by a start that was killed")
    before = {name: data for name, data in files(go).items() if not name.startswith(DATABASE_NAME)}

    with hub_process(go) as (process, url):
        assert "3 agents, 1 review and 3 waiting messages" in process.stderr.readline()
        own = Identity.from_bytes(before["hub_identity.kel"])
        assert page(url, "/hub/identity")["aid"] == own.aid
        assert page(url, "/stats") == {"agents": 1, "tasks_completed": 3, "reviews": 1, "avg_rating": 5}
        assert page(url, f"/agents/{b.aid}/card") == json.loads(card)
        assert verify_kel(base64.b64decode(page(url, f"/agents/{a.aid}/kel")["kel"])).aid == a.aid
        async with HubClient(url) as client:
            [found] = await client.find(capability="text.*")
            assert await client.find(query="summaries") == [found]
            assert (found["aid"], found["pricing"], found["review_count"]) == (b.aid, "free", 1)
            [review] = (await client.agent(b.aid))["reviews"]
            assert (review["comment"], review["deliverable"]) == ("Good", deliverable.decode())
            mail = await client.poll(a)
            assert [(each.id, each.payload) for each in mail] == waiting
            assert mail[0].created_at.endswith(":53.385Z")
            await client.ack(a, [each.id for each in mail])
    with hub_process(go) as (_, url):
        async with HubClient(url) as client:
            await client.send(letter(a))
            assert [each.id for each in await client.poll(a)] == [19]
    assert files(go).items() >= before.items()
    assert not [name for name in files(go) if name.startswith("hub.db-")]

    for file in go.glob(f"{DATABASE_NAME}*"):
        file.unlink()
    assert "is missing" in refused_start(go)  # importing again would bring back retired keys and old mail


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("CREATE TABLE setting (k, v); INSERT INTO setting VALUES ('require_invite', 1)", "data in setting"),
        ("ALTER TABLE agent ADD banned INT; UPDATE agent SET banned = 1 WHERE rowid = 2", "agent.banned"),
        ("ALTER TABLE relay_message RENAME payload TO sealed", "lacks relay_message.payload"),
        ("DROP TABLE agent", "lacks the table agent"),
        ("UPDATE agent SET visibility = 'secret' WHERE rowid = 2", "visibility"),
        ("UPDATE relay_message SET created_at = 'noon' WHERE id = 18", "noon"),
        (lambda go: (go / "hub.db").write_text("damaged" * 100), "not a database"),
        (lambda go: (go / "hub.db").unlink(), "hub.db is missing"),
        (lambda go: (go / "hub_identity.kel").unlink(), "hub_identity.kel is missing"),
        (lambda go: (go / "hub_identity.kel").write_bytes(b""), "hub_identity.kel is damaged"),
    ],
)
def test_a_go_hub_that_cannot_be_imported_whole_is_left_as_it_was(go, change, cause):
    execute(go / "hub.db", change) if isinstance(change, str) else change(go)
    before = files(go)
    assert cause in refused_start(go)
    assert files(go) == before


async def test_a_go_hub_with_empty_additions_a_leaver_and_a_bad_history_is_imported(go, interop):
    b = Identity.from_bytes((interop / "wire1/go-dirs/B/identity.kel").read_bytes())
    changes = f"""
        CREATE TABLE invite (digest); ALTER TABLE agent ADD last_seen TEXT DEFAULT '';
        DELETE FROM agent WHERE aid = '{b.aid}'; UPDATE agent SET kel = x'00' WHERE rowid = 1;
        UPDATE review SET comment = CAST(x'ff' AS TEXT); DELETE FROM relay_message"""
    execute(go / "hub.db", changes)
    with hub_process(go) as (process, url):
        assert "1 agent," in process.stderr.readline()
        assert "left out the agent" in process.stderr.readline()
        async with HubClient(url) as client:
            with pytest.raises(HubRefused, match="404"):
                await client.kel(b.aid)
            await client.register(b, name="back", caps=None, card_seq=1)
            profile = await client.agent(b.aid)
            assert (profile["agent"]["review_count"], profile["reviews"][0]["comment"]) == (1, "\ufffd")
            await client.send(letter(b))
            assert [mail.id for mail in await client.poll(b)] == [19]


def test_a_running_go_hub_is_not_imported_and_a_killed_one_is_with_its_last_commit(go):
    # Stands in for Go's hub: any SQLite takes the same locks and leaves the same log.
    script = """if True:
        import sqlite3, sys
        db = sqlite3.connect(sys.argv[1], isolation_level=None)
        db.execute("UPDATE agent SET summary = 'the last commit' WHERE summary != ''")
        print(flush=True)
        input()"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, go / "hub.db"], **pipes) as owner:
        owner.stdout.readline()
        assert "stop it first" in refused_start(go)
        owner.kill()
    before = files(go)
    assert before["hub.db-wal"]
    with hub_process(go) as (_, url):
        assert [agent["summary"] for agent in page(url, "/agents")["agents"]] == ["the last commit"]
    assert files(go).items() >= before.items()
