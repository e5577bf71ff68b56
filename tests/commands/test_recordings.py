"""The commands that drove two Go nodes drive two of ours, and print the same."""

import json
import re
import shutil

import pytest

from anet_cli.node.client import Client

# What differs from run to run. Request and result CIDs, AIDs and everything else must match to the byte.
VARYING = {
    r"ix_[0-9a-f]{32}": "IX",
    r"pid \d+": "pid N",
    r"127\.0\.0\.1:\d+": "ADDRESS",
    r"\d{4}-\d\d-\d\dT[\d:.]+Z": "TIME",
    r'"(version|receipt|receipt_cid|head_id|id|prev_id|sig)": "[^"]+"': r'"\1": …',
    r'"timestamp": \d+': '"timestamp": …',
    r"receipt cid  \w+": "receipt cid  …",
}
# Go's known defects and old forms, and commands that are tested with their own parts.
DIFFERENT = (["version"], ["hub-leave"], ["console"], ["autoreply"])


def steady(text):
    for pattern, replacement in VARYING.items():
        text = re.sub(pattern, replacement, text)
    return re.sub(r',\n +"(signed|turn|publication)": .*[^,\n]', "", text)  # our additions to a thread


@pytest.mark.parametrize("flow", ["tutorial", "conversation"])
def test_recorded_runs(flow, interop, network, anet, tmp_path):
    recording = interop / "wire1" / flow
    shutil.copytree(recording / "files", tmp_path, dirs_exist_ok=True)
    for party in "AB":
        shutil.copy(
            interop / f"wire1/identities/{party}.identity.kel", network.directory(party).identity_file
        )
    steps = [json.loads(line) for line in (recording / "cli.jsonl").read_bytes().splitlines()]
    ix, ends, compared = "", 0, 0

    for step in steps:
        if step["argv"][:1] in DIFFERENT:
            continue
        argv = [
            re.sub(r"^ix_\w+", ix, re.sub(r"^http://\S+", network.hub.url, word)) for word in step["argv"]
        ]
        result = anet(*argv, env={"ANET_DATA_DIR": str(network.home / "ids" / step["party"])})
        expected = step["stdout"].replace("$DATA", str(network.home / "ids")).replace("$CWD", str(tmp_path))
        if argv == ["inbox", "--pending"] and flow == "conversation":
            # Go hides a task that is ending, just when it needs an answer.
            expected = steps[steps.index(step) + 1]["stdout"]
        errors = re.sub("(?m)^note: (any provider|not checked).*\n", "", result.stderr)
        assert (steady(result.stdout), errors) == (steady(expected), step["stderr"]), argv
        assert result.returncode == step["exit"], argv
        compared += 1

        if argv[0] == "delegate":
            ix = json.loads(result.stdout)["interaction_id"]
        ends += argv[0] in ("end", "accept-end")
        if argv[0] in ("delegate", "message", "end", "accept-end"):
            for party in "AB":
                Client(network.directory(party)).call(
                    "wait", interaction_id=ix, until="end", timeout=60 * (ends == 2)
                )
                Client(network.directory(party)).call("inbox")

    assert compared > 25
