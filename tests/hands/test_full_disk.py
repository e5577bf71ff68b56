import asyncio
import json
import sqlite3
from contextlib import contextmanager

import pytest

from anet_cli.node.errors import NodeError
from tests.support.hands import tools, write_hand
from tests.support.model_server import call
from tests.support.network import until


@contextmanager
def failing_commits(hands):
    """As on a full disk, statements succeed and the commit fails."""

    def refuse(action, operation, *_):
        is_commit = (action, operation) == (sqlite3.SQLITE_TRANSACTION, "COMMIT")
        return sqlite3.SQLITE_DENY if is_commit else sqlite3.SQLITE_OK

    hands.node.tables.commit()
    hands.node.tables.db.set_authorizer(refuse)
    try:
        yield
    finally:
        hands.node.tables.db.set_authorizer(None)


@pytest.mark.parametrize("command", ["hand_pause", "hand_stop", "hand_install"])
async def test_a_change_that_was_not_saved_is_not_reported_as_made(start_hands, tmp_path, command):
    hands = await start_hands(hands={"a": ""})
    package = hands.package("a")
    newer = {"path": str(write_hand(tmp_path, "a", tools("file_read")))}
    with failing_commits(hands), pytest.raises(NodeError, match="cannot use the store"):
        await hands.node.call(command, newer if command == "hand_install" else {"name": "a"})
    assert (hands.status("a")["state"], hands.package("a")) == ("RUNNING", package)


async def test_a_run_that_could_not_be_closed_is_signed_once_there_is_room(start_hands, model, monkeypatch):
    monkeypatch.setattr("anet_cli.hands.run.runs.RETRY_SECONDS", 0.01)
    hands = await start_hands('[approval]\nrequire_approval = ["file_write"]', {"a": tools("file_write")})
    model.script(call("file_write", path="out", content=""))
    run = asyncio.create_task(hands.run("a"))
    [request] = await until(hands.approvals.pending)
    with failing_commits(hands), pytest.raises(sqlite3.Error):
        hands.approvals.decide(request.id, True, "cli")
        await run
    await until(lambda: not hands.approvals.pending())
    [record] = (await hands.node.call("export", {}))["results"]
    assert json.loads(record["result"])["status"] == "interrupted"
    assert not (hands.runs.folder("a") / "out").exists()
