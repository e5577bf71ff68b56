"""Hands, configuration and a web server for the tests."""

import json
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from anet_evidence import cid, read_ledger_record

NOTES_SERVER = Path(__file__).with_name("notes_server.py")


def llm_config(model):
    return (
        f'[llm]\ndefault_provider = "local"\ndefault_model = "small"\n[llm.local]\nbase_url = "{model.url}"\n'
    )


def mcp_config(more=""):
    return f'[mcp.servers.My-Notes]\ncommand = "{sys.executable}"\nargs = ["{NOTES_SERVER}"]\n{more}\n'


def tools(*names):
    return f"[dependencies]\ntools = {json.dumps(names)}\n"


def write_hand(parent, name, manifest=""):
    folder = parent / "packages" / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "HAND.toml").write_text(f'[hand]\nname = "{name}"\n{manifest}')
    (folder / "system.md").write_text(f"You are {name}.")
    return folder


def tool_results(model):
    """What the model was told of its calls, as of the latest request."""
    return [each["content"] for each in model.requests[-1].body["messages"] if each["role"] == "tool"]


def records(directory, kind):
    """The payloads of one type in the ledger's file."""
    ledger = map(read_ledger_record, directory.ledger_file.read_bytes().splitlines())
    return [record.payload for record in ledger if record.event_type == f"anet.hand.{kind}"]


def digest(text):
    return cid(text.encode(), raw=True)


@asynccontextmanager
async def website():
    """A loopback server that notes each request, and answers as its query says."""

    async def answer(request):
        server.seen.append(f"{request.method} {request.path_qs} {await request.text()}".strip())
        server.types.append(request.content_type)
        if request.path == "/loop" or "to" in request.query:
            raise web.HTTPFound(request.query.get("to", "/loop"))
        body = request.query.get("body") or "x" * int(request.query.get("size", 0)) or "héllo"
        headers = {
            "Content-Type": request.query.get("type", "text/plain"),
            "Content-Security-Policy": "x" * int(request.query.get("header", 1)),
        }
        return web.Response(body=body.encode(request.query.get("encoding", "utf-8")), headers=headers)

    async with RawTestServer(answer) as server:
        server.seen, server.types, server.address = [], [], f"127.0.0.1:{server.port}"
        server.url = f"http://{server.address}"
        yield server
