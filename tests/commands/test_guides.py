"""The guides that need a node, typed into bash on a terminal. What is printed must be what the page shows."""

import os
import re

import pytest

from tests.support import ROOT, program
from tests.support.commands import STYLE, on_terminal
from tests.support.model_server import ModelServer

ID = r"ix_[0-9a-f]{32}|bafy[a-z2-7]{55}"
PAGE_HUB = "http://127.0.0.1:8088"
PAGE_MODEL = "http://localhost:11434/v1"


def steps(guide):
    page = (ROOT / f"docs/guides/{guide}.md").read_text(encoding="utf-8")
    blocks = re.findall(r"^```console\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks), re.MULTILINE)


def as_pattern(shown):
    """Left-out lines, times and shortened AIDs match any."""
    pattern = re.sub(r"(?m)^…\\\n", r"(?:.*\\n)*?", re.escape(shown))
    pattern = re.sub(r"\d{4}\\-\d\d\\-\d\d\\ \d\d:\d\d", r"[\\d-]+ [\\d:]+", pattern)
    return re.sub(r"…[a-z2-7]{8}", "…[a-z2-7]{8}", pattern)


@pytest.fixture
def model():
    with ModelServer(lambda _: "Bonjour.") as server:
        yield server


@pytest.mark.parametrize("guide", ["delegate", "provide"])
def test_a_guide_can_be_followed(network, anet, model, guide):
    (hub_command, greeting), *rest = steps(guide)
    # The one step that is not typed as it stands, since its port may be taken.
    assert (hub_command, greeting) == (
        f"anet-hub --addr {PAGE_HUB[7:]} --data hub",
        f"anet-hub listening on {PAGE_HUB}\n",
    )
    ours, exports = {PAGE_HUB: network.hub.url, PAGE_MODEL: model.url}, ""
    env = network.env | {"PATH": f"{os.path.dirname(program('anet'))}:{os.environ['PATH']}"}
    for name in ("alice", "bob"):
        network.directory(name)

    def translated(text):
        return re.sub(f"{ID}|{PAGE_HUB}|{PAGE_MODEL}", lambda match: ours.get(match[0], match[0]), text)

    for command, shown in rest:
        if command.startswith("export "):
            exports += f"{command}\n"
        status, printed = on_terminal(["bash", "-c", exports + translated(command)], env, cwd=network.folder)
        pattern = as_pattern(translated(shown))
        for new in set(re.findall(ID, shown)) - set(ours):
            pattern = pattern.replace(new, f"(?P<{new}>{ID})", 1)
            pattern = re.sub(f"(?<!<){new}", f"(?P={new})", pattern)
        match = re.fullmatch(pattern, STYLE.sub("", printed))
        assert match and status == 0, f"$ {command}\n{printed}"
        ours |= match.groupdict()
    assert len(ours) == 5  # the two addresses, two AIDs and one task
