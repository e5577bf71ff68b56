"""A node's folder as release 0.1.0 left it: `a` has had one run, and `weekly` ran every hour."""

import shutil
from pathlib import Path

from tests.support.hands import digest, llm_config, records, tool_results
from tests.support.model_server import call


def test_hands_keep_their_state_memory_and_traces(network, model):
    node = network.stopped_node("node")
    directory = node.directory
    shutil.copytree(Path(__file__).with_name("release-0.1.0"), directory.path, dirs_exist_ok=True)
    no_schedule = '[hands.weekly]\nschedule = ""\n'  # or its missed run would start now
    (directory.path / "hands.toml").write_text(no_schedule + llm_config(model))
    hands = node.start().call("hand_list")["hands"]
    assert [(hand["name"], hand["state"]) for hand in hands] == [("a", "RUNNING"), ("weekly", "RUNNING")]

    [old] = node.call("hand_runs", name="a")["runs"]
    trace = node.call("hand_trace", id=old["id"])
    [step] = records(directory, "tool_call")
    assert (trace["reply"], trace["salt"]) == ("Stored.", "")
    assert step["output_cid"] == digest(trace["messages"][3]["content"])

    model.script(call("memory_recall", key="k"), "Recalled.")
    assert node.call("hand_run", name="a")["outcome"] == "ok" and tool_results(model) == ["42"]
    assert node.run("audit").returncode == 0

    node.stop()
    (directory.path / "hands.toml").write_text(llm_config(model))
    assert node.start().call("hand_status", name="weekly")["schedule"] == "30 7 * * 1"
