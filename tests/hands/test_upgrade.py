"""A node's folder as release 0.1.0 left it: `a` has had one run, and `weekly` ran every hour."""

import shutil
from pathlib import Path

from anet_evidence import verify_ledger
from tests.support.hands import digest, records, tool_results
from tests.support.model_server import call


async def test_hands_keep_their_state_memory_and_traces(start_hands, model, tmp_path):
    shutil.copytree(Path(__file__).with_name("release-0.1.0"), tmp_path / "node", dirs_exist_ok=True)
    hands = await start_hands('[hands.weekly]\nschedule = ""')  # or its missed run would start now
    directory = hands.node.directory
    assert [(hand["name"], hand["state"]) for hand in hands.list()] == [
        ("a", "RUNNING"),
        ("weekly", "RUNNING"),
    ]
    assert hands.package("weekly").schedule == "30 7 * * 1"

    [old] = hands.store.latest_runs("a", 10)
    trace = await hands.node.call("hand_trace", {"id": old.id})
    [step] = records(directory, "tool_call")
    assert (trace["reply"], trace["salt"]) == ("Stored.", "")
    assert step["output_cid"] == digest(trace["messages"][3]["content"])

    model.script(call("memory_recall", key="k"), "Recalled.")
    assert (await hands.run("a")).ok and tool_results(model) == ["42"]
    verify_ledger(directory.ledger_file.read_bytes().splitlines(), hands.node.identity.kel)
