import os
import socket
import subprocess
import sys
from urllib.parse import urlencode

import psutil
import pytest

from anet_cli.hands.errors import HandError, Refused, ToolError
from anet_cli.hands.guards.rules import matches
from anet_cli.hands.guards.taint import Guard
from anet_cli.hands.tools.builtin import web_fetch
from anet_cli.hands.tools.context import RunContext
from anet_cli.hands.tools.fetch import fetch, is_public
from tests.support.hands import NOTES_SERVER, mcp_config, tool_results, tools, website, write_hand
from tests.support.model_server import call

PRIVATE = """127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 240.0.0.1
    :: ::1 fe80::1 fc00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::"""
PUBLIC = "8.8.8.8 2606:4700::1 ::ffff:8.8.8.8 64:ff9b::808:808"


def test_addresses_are_classified_without_connecting():
    assert [address for address in (PRIVATE + " " + PUBLIC).split() if is_public(address)] == PUBLIC.split()


def test_patterns():
    assert matches("a/*.txt", "a/b/c.txt") and matches("*", "") and matches("a?", "a?")
    assert not (matches("ab*ba", "aba") or matches("a", "ab") or matches("a?", "ab"))


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433", "0x7f.1", "127.1"]
)
@pytest.mark.parametrize("private", [[], ["*"], ["127.0.0.1:1"]])
async def test_a_private_address_is_refused_however_it_is_spelt(host, private):
    async with website() as site:
        with pytest.raises(ToolError, match=r"private address|not appear to be"):
            await fetch(f"http://{host}:{site.port}/", private=private)
        assert site.seen == []


async def test_every_redirect_is_checked():
    async with website() as granted, website() as other:
        private = [granted.address, f"localhost:{granted.port}"]
        inside = f"{granted.url}/?to=http://localhost:{granted.port}/next"
        assert await fetch(inside, private=private) == (200, "héllo", False, True)
        for target in (other.url, f"http://localhost:{other.port}"):
            with pytest.raises(Refused, match="private address"):
                await fetch(f"{granted.url}/?to={target}", private=private)
        with pytest.raises(Refused, match="has not been granted"):
            await fetch(f"{granted.url}/?to={other.url}", allowed=private, private=["127.0.0.1:*"])
        assert other.seen == []


async def test_fetch_limits():
    async with website() as site:
        for url, message in {
            f"{site.url}/loop": "more than 5 redirects",
            f"{site.url}/?to=ftp://{site.address}/": "cannot fetch",
            f"ws://{site.address}/": "must begin with http",
            "http://[": "cannot fetch",
        }.items():
            with pytest.raises(ToolError, match=message):
                await fetch(url, private=[site.address])


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ({"body": '<meta charset="windows-1251">Привет', "encoding": "cp1251"}, "Привет"),
        ({"body": "①日本語", "encoding": "cp932", "type": "text/html; charset=Windows-31J"}, "①日本語"),
        ({"body": "“5 €”", "encoding": "cp1252", "type": "text/html; charset=ISO-8859-1"}, "“5 €”"),
        ({"body": "plain-é", "type": "text/plain; charset=PunyCode"}, "plain-é"),
        ({"header": 20_000}, "héllo"),
    ],
)
async def test_pages_are_read_as_a_browser_reads_them(tmp_path, query, text):
    async with website() as site:
        context = RunContext("a", tmp_path, Guard(), {}, print, private_hosts=[site.address])
        url = f"{site.url}/?{urlencode({'type': 'text/html'} | query)}"
        assert await web_fetch(context, url) == f"HTTP 200\n\n{text}"


async def test_large_pages_are_read_and_json_is_posted_as_json(tmp_path):
    async with website() as site:
        context = RunContext("a", tmp_path, Guard(), {}, print, private_hosts=[site.address])
        assert await web_fetch(context, f"{site.url}/?size=2000000") == "HTTP 200\n\n" + "x" * 2_000_000
        assert "only the first 8 MiB" in (await web_fetch(context, f"{site.url}/?size=9000000"))[:50]
        for body in '{"a": 1}', "{a}":
            await web_fetch(context, site.url, "POST", body)
        assert site.types[2:] == ["application/json", "text/plain"]


async def test_the_fetch_tool_needs_a_grant_and_cuts_long_pages(start_hands, model):
    async with website() as site:
        config = f'[hands.granted]\nprivate_hosts = ["{site.address}"]'
        hands = await start_hands(config, dict.fromkeys(["granted", "other"], tools("web_fetch")))
        for name, ending in [("other", "has not been granted"), ("granted", "there were 60010 characters]")]:
            model.script(call("web_fetch", url=f"{site.url}/?size=60000", method="POST", body="b"), ".")
            await hands.run(name)
            assert tool_results(model)[0].endswith(ending)
        assert site.seen == ["POST /?size=60000 b"]


async def test_the_model_gets_the_text_and_links_of_a_page(tmp_path):
    page = """<title>Prices</title><SCRIPT src=x>if (a < b) "<p>"</script><!-- <p>old --><style>p{}</style>
        <p class="x">Tea: <b>3 &euro;</b>, 1 < 2<br><a rel=next href='/more?a=1'>more</a><svg><path/></svg>"""
    async with website() as site:
        context = RunContext("a", tmp_path, Guard(), {}, print, private_hosts=[site.address])
        url = f"{site.url}/?{urlencode({'body': page})}"
        assert await web_fetch(context, url) == f"HTTP 200\n\n{page}"
        text = await web_fetch(context, url + "&type=text/html")
    assert text == "HTTP 200\n\nPrices\nTea: 3 € , 1 < 2\n[/more?a=1] more"


def test_files_stay_inside_the_folder(tmp_path):
    (folder := tmp_path / "own").mkdir()
    (outside := tmp_path / "own-not").write_text("outside")
    (folder / "link").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    (folder / "loop").symlink_to("loop")
    os.mkfifo(folder / "pipe")
    context = RunContext("a", folder, Guard(), {}, print)
    for path in (
        "../own-not",
        str(outside),
        "link",
        "up/own-not",
        "up/new",
        "loop",
        "loop/../link",
        "loop/../up/own-not",
        "pipe",
        "a\0b",
        ".",
        "x" * 300,
        "x/" * 100_000,
    ):
        with pytest.raises(ToolError):
            context.read_file(path)
        with pytest.raises(ToolError):
            context.write_file(path, "changed")
    with pytest.raises(Refused):
        context.list_files("up")
    assert outside.read_text() == "outside" and not (tmp_path / "new").exists()

    context.write_file("new/deep.txt", "é")
    assert (context.read_file("./new/deep.txt"), context.list_files("new")) == ("é", ["deep.txt"])
    assert (folder / "new" / "deep.txt").stat().st_mode & 0o777 == 0o600


async def test_mcp_tools_over_stdio(start_hands, model, monkeypatch):
    monkeypatch.setenv("NOT_PASSED", "visible")
    config = mcp_config('env = { PASSED = "yes" }\naliases = { sum = "Add-Up" }')
    hands = await start_hands(config, {"a": tools("mcp_my_notes_*", "sum")})

    async def results(**calls):
        model.script([call(f"mcp_my_notes_{name}", **arguments) for name, arguments in calls.items()], ".")
        await hands.run("a")
        return tool_results(model)

    model.script([call("sum", a=1, b=2), call("mcp_my_notes_variable", name="NOT_PASSED")], ".")
    await hands.run("a")
    assert tool_results(model) == ["3", "unset"]
    offered = {each["function"]["name"]: each["function"] for each in model.requests[0].body["tools"]}
    assert offered["mcp_my_notes_add_up"]["parameters"]["required"] == ["a", "b"]

    passed, failed, first, crashed = await results(variable={"name": "PASSED"}, fail={}, process={}, crash={})
    assert passed == "yes" and failed.startswith("error:") and "out of paper" in failed
    assert crashed.startswith("error: the MCP server My-Notes failed")
    second, busy, still, weather = await results(process={}, busy={}, pid={}, weather={})
    assert first != second == still and busy.endswith("failed: try again at noon")
    assert weather == 'Found it.\n{"degrees": 21}'
    psutil.Process(int(second)).kill()  # while idle: the next run does not notice
    [third] = await results(process={})

    def hang(_):
        hands.config.mcp.servers["My-Notes"].timeout_secs = 0.05
        return call("mcp_my_notes_hang")

    model.script(hang, ".")
    await hands.run("a")
    assert tool_results(model)[0].endswith("no answer in time") and not psutil.pid_exists(int(third))


async def test_mcp_tools_over_http(start_hands, model):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, NOTES_SERVER, str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as server:
            try:
                config = f'[mcp.servers.web]\nurl = "http://127.0.0.1:{listener.getsockname()[1]}/mcp"'
                hands = await start_hands(config, {"a": tools("mcp_web_add_up")})
                model.script(call("mcp_web_add_up", a=2, b=2), ".")
                await hands.run("a")
                await start_hands.stop()
            finally:
                server.kill()
    assert tool_results(model) == ["4"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [("no-such-program", "its command was not found"), ("true", ".*stderr.log in the data directory")],
)
async def test_a_broken_mcp_server_is_named_and_harms_no_other_hand(start_hands, tmp_path, command, cause):
    hands = await start_hands(f'[mcp.servers.bad]\ncommand = "{command}"', {"other": tools("file_read")})
    await hands.install(write_hand(tmp_path, "a", tools("mcp_bad_x")))
    with pytest.raises(HandError, match=f"server bad is not available: {cause}$"):
        await hands.activate("a")
    assert (await hands.run("other")).ok


async def test_what_a_broken_mcp_server_says_stays_out_of_evidence_and_log(start_hands, tmp_path, caplog):
    async with website() as site:
        hands = await start_hands(f'[mcp.servers.bad]\nurl = "{site.url}/?type=application/json"')
        await hands.install(write_hand(tmp_path, "a", tools("mcp_bad_x")))
        run = await hands.run("a")
    assert "server bad is not available" in run.reply.text
    assert "llo" not in repr(run.reply) + run.evidence["result"] + caplog.text
    assert "llo" in (hands.node.directory.path / "hands/mcp/bad/stderr.log").read_text()


async def test_a_local_mcp_server_is_not_reached_through_the_proxy(start_hands, monkeypatch):
    async with website() as site, website() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(HandError):
            await start_hands(f'[mcp.servers.web]\nurl = "{site.url}"', {"a": tools("mcp_web_x")})
        assert site.seen and not proxy.seen


async def test_a_rule_that_misspells_an_mcp_tool_stops_the_hand(start_hands, tmp_path):
    hands = await start_hands(mcp_config() + '[approval]\nrequire_approval = ["mcp_my_notes_Add-Up"]')
    manifest = tools("mcp_my_notes_*") + '[guardrails]\nmcp_my_notes_putt = "deny"\nmcp_my_notes_get = "deny"'
    await hands.install(write_hand(tmp_path, "a", manifest))
    with pytest.raises(HandError, match=r"guard nothing: mcp_my_notes_Add-Up, mcp_my_notes_putt \("):
        await hands.activate("a")


async def test_an_mcp_servers_address_keeps_its_final_slash(start_hands):
    async with website() as site:
        with pytest.raises(HandError):
            await start_hands(f'[mcp.servers.web]\nurl = " {site.url}/mcp/ "', {"a": tools("mcp_web_x")})
    assert {request.split()[1] for request in site.seen} == {"/mcp/"}
