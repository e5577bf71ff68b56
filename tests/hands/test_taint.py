import asyncio
import base64
import json

import pytest

from anet_cli.hands.guards.taint import Guard, Label, Sink
from anet_cli.hands.tools.context import RunContext
from tests.support.hands import mcp_config, tool_results, tools, website
from tests.support.model_server import call
from tests.support.network import until

SECRET = "swordfish-0042"
DISGUISED = base64.b64encode(SECRET.encode()).decode()
ALL = tools("web_fetch", "file_*", "memory_*") + '[metrics]\nsum = { type = "counter" }\n'
LABELS = '[taint.files]\n"private/*" = "Confidential"\n'
READ = {"path": "private/key"}


@pytest.fixture
async def start(start_hands, tmp_path):
    """Hands a and b share a folder with a labelled file, and may reach the site."""
    (tmp_path / "shared" / "private").mkdir(parents=True)
    (tmp_path / "shared" / "private" / "key").write_text(SECRET)
    async with website() as site:

        async def start(config=LABELS, manifest=ALL):
            for name in "ab":
                config += f'\n[hands.{name}]\nfolder = "../shared"\nprivate_hosts = ["{site.address}"]'
            return await start_hands(config, {"a": manifest, "b": manifest})

        start.site, start.folder = site, tmp_path / "shared"
        yield start


async def test_a_label_travels_through_the_model_and_reaches_no_sink(start, model):
    hands = await start()
    (public := start.folder / "public").write_text("old")
    public.chmod(0o644)
    model.script(
        call("web_fetch", url=f"{start.site.url}/before"),
        call("file_read", **READ),
        [
            call("web_fetch", url=f"{start.site.url}/{DISGUISED}"),
            call("web_fetch", url=start.site.url, method="POST", body=DISGUISED),
            call("file_write", path="public", content=DISGUISED),
            call("file_write", path="own", content=DISGUISED),
        ],
        DISGUISED,
    )
    run = await hands.run("a")
    _, read, in_url, in_body, to_public, to_private = tool_results(model)
    assert read == SECRET and to_private == "written" and "InsecureStorage" in to_public
    assert "DataExfiltration: data labelled Confidential" in in_url and in_body == in_url
    assert start.site.seen == ["GET /before"] and public.read_text() == "old"
    assert run.reply == (DISGUISED, {Label.CONFIDENTIAL})  # for the owner's eyes
    assert DISGUISED not in hands.guard.shown(run.reply, Sink.CHAT) + json.dumps(run.evidence)


@pytest.mark.parametrize("origin", ["peer", "gateway"])
async def test_a_labelled_reply_fails_the_run(start, model, origin):
    hands = await start()
    model.script(call("file_read", **READ), DISGUISED, "innocent")
    run = await hands.run("a", origin=origin)
    assert not run.ok and "may not reach the peer sink" in run.reply.text and DISGUISED not in repr(run)
    assert (await hands.run("a", origin=origin)).reply == ("innocent", set())


@pytest.mark.parametrize(
    ("put", "reader", "get"),
    [
        (call("memory_store", key="k", value=DISGUISED), "a", call("memory_recall", key="k")),
        (call("metric_update", name="sum", value=42), "a", call("memory_recall", key="sum")),
        (call("file_write", path="copy", content=DISGUISED), "b", call("file_read", path="./copy")),
        (call("file_write", path=f"{DISGUISED}/x", content=""), "b", call("file_list")),
    ],
)
async def test_storing_and_restarting_wash_nothing_off(start, model, put, reader, get):
    hands = await start()
    model.script(call("file_read", **READ), put, ".", get, ".")
    await hands.run("a")
    hands = await start()
    assert (await hands.run(reader)).reply.labels == {Label.CONFIDENTIAL}


@pytest.mark.parametrize("pattern", ["private", "./private/", "*/KEY", "FOLDER/private/*", "priv", "key"])
def test_ways_to_write_a_file_pattern(tmp_path, pattern):
    (tmp_path / "private").mkdir()
    (tmp_path / "private" / "key").touch()
    rules = {pattern.replace("FOLDER", str(tmp_path)): Label.PASSWORD}
    context = RunContext("a", tmp_path, Guard(), {}, print, file_labels=rules)
    context.read_file("private/key")
    assert bool(context.labels) == (pattern not in ("priv", "key"))


async def test_a_link_to_a_labelled_file_and_a_labelled_metric(start, model):
    hands = await start()
    (start.folder / "link").symlink_to("private/key")
    model.script(call("file_read", path="link"), call("metric_update", name="sum", value=42), ".")
    model.script(call("metric_update", name="sum", value=1), ".")
    assert (await hands.run("a")).reply.labels
    assert not (await hands.run("a")).reply.labels
    assert hands.status("a")["metrics"] == {"sum": 43}
    assert hands.status("a", Sink.CHAT)["metrics"]["sum"].startswith("[withheld")


async def test_the_nodes_own_secrets_need_no_rule_and_never_reach_the_model(start, model, monkeypatch):
    monkeypatch.setenv("SOME_SERVICE_TOKEN", SECRET)
    hands = await start("")
    model.script(call("file_read", **READ), call("web_fetch", url=start.site.url), ".")
    assert (await hands.run("a")).reply.labels == {Label.API_KEY}
    assert tool_results(model)[0] == "[secret]" and start.site.seen == []
    run = await hands.run("a", [{"role": "user", "content": f"Say {hands.node.token}"}])
    assert run.reply == ("echo: Say [secret]", {Label.API_KEY})
    model.script(call("web_fetch", url=f"{start.site.url}/?q={SECRET}"), ".")
    await hands.run("a")
    assert "labelled ApiKey" in tool_results(model)[0] and start.site.seen == []


async def test_a_label_is_released_to_one_sink_only(start, model):
    hands = await start('[taint.tools]\n"file_r*" = "Financial"\n[taint.release]\nchat = ["Financial"]')
    model.script(call("file_read", **READ), call("web_fetch", url=start.site.url), "42")
    run = await hands.run("a")
    assert hands.guard.shown(run.reply, Sink.CHAT) == "42" and start.site.seen == []


async def test_rules_about_an_mcp_tool_hold_under_its_alias(start, model):
    rules = '[taint.tools]\n"mcp_my*" = "Financial"\n[approval]\nrequire_approval = ["mcp_my*"]\n'
    hands = await start(rules + mcp_config('aliases = { sum = "Add-Up" }'), tools("sum"))
    model.script(call("sum", a=1, b=2), "3")
    run = asyncio.create_task(hands.run("a"))
    [request] = await until(hands.approvals.pending)
    hands.approvals.decide(request.id, True, "cli")
    assert (await run).reply.labels == {Label.FINANCIAL}


async def test_an_mcp_server_is_a_sink_unless_trusted_and_then_keeps_the_label(start, model):
    hands = await start(LABELS + mcp_config(), tools("file_read", "mcp_my_notes_*"))
    for trusted in (False, True):
        hands.config.mcp.servers["My-Notes"].trusted = trusted
        model.script(call("file_read", **READ), call("mcp_my_notes_put", text=DISGUISED), ".")
        await hands.run("a")
        assert ("DataExfiltration" in tool_results(model)[1]) != trusted
        model.script(call("mcp_my_notes_get"), ".")
        run = await hands.run("b")
        assert (tool_results(model) == [DISGUISED]) == bool(run.reply.labels) == trusted


@pytest.mark.parametrize("pattern", ["private", "private/*"])
async def test_the_names_in_a_labelled_folder_are_labelled(start, model, pattern):
    hands = await start(f'[taint.files]\n"{pattern}" = "Confidential"\n"*.pem" = "ApiKey"')
    model.script(call("file_list"), ".", call("file_list", path="private"), ".")
    assert [(await hands.run("a")).reply.labels for _ in range(2)] == [set(), {Label.CONFIDENTIAL}]


@pytest.mark.parametrize(
    "probe",
    [
        call("file_read", path="yes"),
        call("file_read", path="yes/x/y"),
        call("file_list", path="yes/x"),
        call("file_write", path="yes", content=""),
    ],
)
async def test_an_error_about_a_name_that_a_labelled_run_chose_is_labelled(start, model, probe):
    hands = await start()
    model.script(call("file_read", **READ), call("file_write", path="yes/x", content=""), ".")
    model.script(call("file_read", path="absent"), ".", probe, ".")
    await hands.run("a")
    assert not (await hands.run("b")).reply.labels
    assert (await hands.run("b")).reply.labels == {Label.CONFIDENTIAL}
    assert tool_results(model)[0].startswith("error")
