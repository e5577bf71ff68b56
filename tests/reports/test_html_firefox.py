"""The HTML report in the system's Firefox, driven through WebDriver BiDi. Playwright needs its own build."""

import asyncio
import json
import shutil
import subprocess
from itertools import count

import aiohttp
import pytest

from tests.support.quarter import EXPORT

# With no name resolved, Firefox reaches none of its own services.
PREFERENCES = {"network.dns.disabled": True, "network.captive-portal-service.enabled": False}
TAB, ENTER = "\ue004", "\ue007"


class Tab:
    def __init__(self, socket):
        self._socket, self._ids, self.context, self.errors = socket, count(), None, []

    async def call(self, method, **params):
        await self._socket.send_json({"id": (number := next(self._ids)), "method": method, "params": params})
        while (answer := await self._socket.receive_json()).get("id") != number:
            if answer["params"]["level"] == "error":
                self.errors.append(answer["params"]["text"])
        assert answer["type"] == "success", answer
        return answer["result"]

    async def value(self, expression):
        target = {"context": self.context}
        answer = await self.call("script.evaluate", expression=expression, target=target, awaitPromise=True)
        assert answer["type"] == "success", answer
        return answer["result"].get("value")

    async def text(self, selector):
        return await self.value(f"document.querySelector({selector!r}).innerText")

    async def lists(self, words):
        for _ in range(600):
            if words in (status := await self.text("[role=status]")):
                return
            await asyncio.sleep(0.05)
        raise AssertionError(status)

    async def press(self, keys):
        actions = [{"type": way, "value": key} for key in keys for way in ("keyDown", "keyUp")]
        keyboard = {"type": "key", "id": "keyboard", "actions": actions}
        await self.call("input.performActions", context=self.context, actions=[keyboard])


@pytest.fixture
async def firefox(tmp_path):
    path = shutil.which("firefox-esr") or shutil.which("firefox")
    if path is None:
        pytest.skip("Firefox is not on PATH")
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in PREFERENCES.items())
    (tmp_path / "user.js").write_text("\n".join(lines))
    command = path, "--headless", "--no-remote", "--profile", tmp_path, "--remote-debugging-port", "0"
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env={"HOME": str(tmp_path)}) as process:
        try:
            address = next(line for line in process.stderr if "WebDriver BiDi listening" in line).split()[-1]
            async with aiohttp.ClientSession() as session, session.ws_connect(f"{address}/session") as socket:
                tab = Tab(socket)
                await tab.call("session.new", capabilities={})
                tab.context = (await tab.call("browsingContext.create", type="tab"))["context"]
                await tab.call("session.subscribe", events=["log.entryAdded"], contexts=[tab.context])
                yield tab
                assert tab.errors == []
        finally:
            process.terminate()


async def test_the_report_works_from_the_disk(firefox, quarter):
    summary = json.loads((quarter / "report.json").read_text())["summary"]
    address = (quarter / "report.html").as_uri()
    await firefox.call("browsingContext.navigate", context=firefox.context, url=address, wait="complete")
    await firefox.lists(f"1–50 of {summary['total'] + summary['duplicates']}")
    assert "ix_old_69" not in await firefox.text("#failures")  # so the policy let the style in

    await firefox.value("document.querySelector('.totals .refused').focus()")
    await firefox.press(ENTER)
    await firefox.lists(f"of {summary['refused']} that match")
    await firefox.press(TAB + "ix_forged")
    await firefox.lists("1–1 of 1 that match")
    shown = await firefox.text("#list tbody")
    assert f"{EXPORT}, item 194" in shown and "It was forged, or changed after signing" in shown

    await firefox.value("history.back()")
    await firefox.lists(f"of {summary['refused']} that match")
    assert await firefox.value("[...new FormData(document.forms[0]).values()].join('')") == "refused"

    viewport = {"width": 390, "height": 800}
    await firefox.call("browsingContext.setViewport", context=firefox.context, viewport=viewport)
    assert await firefox.value("document.documentElement.scrollWidth <= innerWidth")
    assert await firefox.value("performance.getEntriesByType('resource').length") == 0
