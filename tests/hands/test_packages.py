import json
import os
import re
from datetime import datetime
from pathlib import Path

import pytest

from anet_cli.hands import EXAMPLES
from anet_cli.hands.errors import HandError
from anet_cli.hands.package.reader import parse_package, read_folder
from tests.support.hands import tool_results, tools, write_hand
from tests.support.model_server import call

SHIPPED = """
id = "scout"
name = "Scout"
description = "Looks around"
category = "anything"
unknown = "ignored"
tools = ["memory_store"]
[agent]
name = "scout-hand"
description = "d"
system_prompt = "Look around."
[[settings]]
key = "depth"
label = "Depth"
setting_type = "select"
default = "1"
options = [{ value = "1", label = "Shallow" }, { value = "9", label = "Deep" }]
[[settings]]
key = "quiet"
label = "Quiet"
setting_type = "toggle"
default = "1"
[[settings]]
key = "topic"
label = "Topic"
setting_type = "text"
[[dashboard.metrics]]
label = "Seen"
memory_key = "seen"
"""
NESTED = "[hand]" + re.sub(r"^(\[+)", r"\1hand.", SHIPPED, flags=re.MULTILINE)
REQUIRES = """
[[requires]]
key = "a"
label = "A compiler"
requirement_type = "binary"
check_value = "no-such-compiler"
[[requires]]
key = "b"
label = "A search key"
requirement_type = "api_key"
check_value = "NO_SUCH_KEY"
[[requires]]
key = "c"
label = "A luxury"
requirement_type = "env_var"
check_value = "NO_SUCH_LUXURY"
optional = true
"""
WRITTEN = Path(__file__).with_name("packages")
MINIMAL = {"HAND.toml": '[hand]\nname = "a"\n', "system.md": "Be brief."}


@pytest.mark.parametrize("manifest", [SHIPPED, NESTED])
def test_shipped_layout_and_its_prompt(manifest):
    package = parse_package({"HAND.toml": manifest, "SKILL.md": "---\nname: x\n---\nNotes\n"})
    assert (package.name, package.schedule, package.max_tokens) == ("scout", None, 4096)
    assert package.prompt({}) == (
        "Look around.\n\n---\n\n## User Configuration\n\n- Depth: Shallow (1)\n- Quiet: Enabled"
        "\n\n---\n\n## Reference Knowledge\n\n---\nname: x\n---\nNotes"
    )
    assert "Deep (9)\n- Quiet: Disabled\n- Topic: t" in package.prompt(
        {"depth": 9, "quiet": False, "topic": "t"}
    )


@pytest.mark.parametrize("name", ["weekly", "site-layout"])
async def test_a_hand_runs_when_its_file_says(start_hands, name):
    hands = await start_hands()
    await hands.activate(await hands.install(WRITTEN / name))
    status = hands.status(name)
    assert datetime.fromisoformat(status["next_run"]).strftime("%a %H:%M") == "Mon 07:30"
    assert not any("hour" in warning or "effect" in warning for warning in status["warnings"])


async def test_the_layout_of_the_web_site(start_hands, model):
    hands = await start_hands()
    package = hands.package(await hands.install(WRITTEN / "site-layout"))
    assert package.prompt({}) == "Report on the plants.\n\n---\n\n## User Configuration\n\n- length: short"
    assert (package.required_tools, package.max_iterations) == (["web_fetch"], 10)
    with pytest.raises(HandError, match="length must be one of: short, long"):
        await hands.activate("site-layout", {"length": "huge"})
    model.script(call("metric_update", name="reports", value=1), "All well.")
    assert not (await hands.run("site-layout")).ok
    status = hands.status("site-layout")
    assert status["metrics"] == {"reports": 1}
    assert "asks for small-model, but gets your default" in status["warnings"][0]


async def test_what_cannot_be_followed_is_not_installed(start_hands, tmp_path):
    hands = await start_hands()
    with pytest.raises(HandError, match=r"LibreFang.*rename its \[agents.NAME\] table to \[agent\]"):
        await hands.install(WRITTEN / "fork-layout")
    fork = (WRITTEN / "fork-layout" / "HAND.toml").read_text()
    assert parse_package({"HAND.toml": fork.replace("[agents.main]", "[agent]")}).name == "fork-layout"
    for table, cause in ('cron = "30 7 * *"', "number of fields"), ("interval = 300", "only cron"):
        with pytest.raises(HandError, match=cause):
            await hands.install(write_hand(tmp_path, "a", f"[hand.schedule]\n{table}"))


@pytest.mark.parametrize(
    ("agent", "more", "schedule", "warning"),
    [
        ("max_iterations = 5", "", "0 * * * *", "every hour"),
        ("max_iterations = 500", "", "0 * * * *", "lowered to 100"),
        ("max_iterations = 5", '[schedule]\ncron = "0 1 * * *"\nenabled = false', None, "effect: unknown$"),
        ("", '[schedule]\ncron = "0 1 * * MON"\njitter = 9', "0 1 * * MON", "unknown, schedule.jitter"),
        ('base_url = "x"', "[resources]\nmax_cost = 1", None, "unknown, resources, agent.base_url"),
    ],
)
def test_no_key_is_ignored_in_silence(agent, more, schedule, warning):
    package = parse_package({"HAND.toml": SHIPPED.replace("[agent]", f"[agent]\n{agent}") + more})
    assert package.schedule == schedule
    assert any(re.search(warning, each) for each in package.warnings)


async def test_a_schedule_in_the_documented_layout_keeps_its_time_zone(start_hands):
    manifest = '[hand.schedule]\ncron = "30 7 * * *"\ntimezone = "Asia/Tokyo"\n[hand.tools]\nx = 1\n'
    status = (await start_hands(hands={"a": manifest + '[settings]\ninterval = "5m"'})).status("a")
    assert datetime.fromisoformat(status["next_run"]).strftime("%H:%M") == "22:30"
    assert [warning.rpartition(": ")[2] for warning in status["warnings"]] == ["hand.tools", "interval"]


def test_a_package_saved_on_windows_is_the_same_package(tmp_path):
    for file in (EXAMPLES / "page-watch").iterdir():
        (tmp_path / file.name).write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert parse_package(read_folder(tmp_path)) == parse_package(read_folder(EXAMPLES / "page-watch"))


def test_a_misnamed_guardrails_file_is_not_passed_over(tmp_path):
    (write_hand(tmp_path, "a") / "Guardrails.json.txt").write_text("{}")
    with pytest.raises(HandError, match=r"must be named guardrails\.json"):
        read_folder(tmp_path / "packages" / "a")


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to("gone")])
def test_guardrails_that_cannot_be_read_refuse_the_package(tmp_path, make):
    folder = write_hand(tmp_path, "a")
    make(folder / "guardrails.json")
    with pytest.raises(HandError, match=r"guardrails\.json"):
        read_folder(folder)


@pytest.mark.parametrize(
    ("in_toml", "in_json", "expected"),
    [
        ("allow", '{"file_write": "require_approval"}', "require_approval"),
        ("require_approval", '{"file_write": "allow"}', "require_approval"),
        ("allow", '{"file_write": "deny", "file_write": "allow"}', "deny"),
        ("allow", '{"web_automation": "deny"}', "allow"),
    ],
)
@pytest.mark.parametrize("manifest", [MINIMAL["HAND.toml"], SHIPPED])
def test_the_strictest_guardrail_wins(manifest, in_toml, in_json, expected):
    manifest += f'[guardrails]\nfile_write = "{in_toml}"'
    package = parse_package(MINIMAL | {"HAND.toml": manifest, "guardrails.json": in_json})
    assert package.rule({"any", "file_write"}) == expected


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"system.md": " \n"}, "write one in system.md"),
        ({"HAND.toml": '[hand]\nname = "../a"'}, "hand.name"),
        ({"HAND.toml": "name = "}, "HAND.toml is not valid TOML"),
        ({"HAND.toml": SHIPPED.replace("system_prompt", "prompt"), "system.md": ""}, "no system prompt"),
        ({"HAND.toml": '[hand]\nname = "a"\n[guardrail]\nfile_write = "deny"'}, "guardrail: unknown key"),
        ({"HAND.toml": '[hand]\nname = "a"\n[settings]\nschedule = "0 24 * * *"'}, "settings.schedule"),
        ({"guardrails.json": '{"file_writes": "deny"}'}, "file_writes would guard nothing"),
        ({"guardrails.json": '{"file_write": "ask"}'}, "guardrails.json: guardrails.file_write"),
        ({"guardrails.json": '["file_write"]'}, "must be an object"),
        ({"HAND.toml": '[hand]\nname = "a"\n[dependencies]\ntool = ["x"]'}, "dependencies.tool: unknown key"),
        ({"guardrails.json": "{"}, "not valid JSON"),
    ],
)
def test_a_bad_package_is_refused_with_the_cause(files, message):
    with pytest.raises(HandError, match=message):
        parse_package(MINIMAL | files)


@pytest.mark.parametrize(
    ("name", "shape", "missing"),
    [
        ("browser", (18, 2, 5, 3), "browser_navigate, browser_click"),
        ("lead", (14, 0, 9, 4), "shell_exec, web_search"),
    ],
)
async def test_real_hands_install_and_name_what_they_lack(start_hands, interop, name, shape, missing):
    hands = await start_hands()
    assert await hands.install(interop / "openfang" / "hands" / name) == name
    package = hands.package(name)
    assert tuple(map(len, (package.tools, package.requires, package.settings, package.metrics))) == shape
    with pytest.raises(HandError, match=f"missing tools: {missing}") as error:
        await hands.activate(name)
    assert "web_fetch" not in str(error.value)
    status = hands.status(name)
    assert (status["state"], status["schedule"]) == ("INACTIVE", "0 * * * *")
    assert set(status["metrics"].values()) == {None}


async def test_activation_heeds_requirements_and_settings(start_hands, tmp_path, model):
    hands = await start_hands('[hands.scout.settings]\ndepth = "9"\ntopic = "bees"')
    (tmp_path / "HAND.toml").write_text(SHIPPED + REQUIRES)
    await hands.install(tmp_path)
    with pytest.raises(HandError, match=r"no-such-compiler is not on PATH.*NO_SUCH_KEY is not set\)$"):
        await hands.activate("scout")
    (tmp_path / "HAND.toml").write_text(SHIPPED)
    await hands.install(tmp_path)
    with pytest.raises(HandError, match="depth must be one of: 1, 9"):
        await hands.activate("scout", {"depth": "2"})
    with pytest.raises(HandError, match="no setting dept; it has: depth"):
        await hands.activate("scout", {"dept": "1"})
    await hands.activate("scout", {"topic": "wasps"})
    model.script(call("memory_store", key="seen", value="12%"), "done")
    await hands.run("scout")
    assert "Deep (9)\n- Quiet: Enabled\n- Topic: wasps" in model.requests[0].body["messages"][0]["content"]
    assert hands.status("scout")["metrics"] == {"Seen": "12%"}


async def test_a_hand_gets_only_the_tools_that_it_names(start_hands, tmp_path, model):
    hands = await start_hands('[hands.a]\ntools = ["memory_*"]')
    await hands.install(write_hand(tmp_path, "a", tools("file_read")))
    model.script(call("file_write", path="x", content="y"), "done")
    await hands.run("a")
    assert tool_results(model) == [
        "error: there is no such tool; you have: file_read, memory_store, memory_recall"
    ]
    assert "file_write" not in json.dumps(model.requests[0].body["tools"])
