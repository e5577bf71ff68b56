import asyncio
import json
import shutil

import pytest

from anet_cli.common.clock import now_ms
from anet_cli.hands import EXAMPLES
from anet_cli.hands.errors import HandError
from anet_cli.hands.run.events import Disabled
from tests.support.hands import records, tool_results, tools, website, write_hand
from tests.support.model_server import Failure, Gate, call
from tests.support.network import until

YEARLY = '[settings]\nschedule = "0 0 1 1 *"\n'
METRICS = '[metrics]\nread = { type = "counter", label = "Read" }\nload = { type = "gauge" }\n'
DAY = 86_400_000


@pytest.fixture(autouse=True)
def quick_clock_checks(monkeypatch):
    monkeypatch.setattr("anet_cli.hands.run.service.CLOCK_CHECK_SECONDS", 0.01)


async def fire(hands, name):
    """Bring the next run near, and return the run that follows."""
    with hands.events() as events:
        hands.store.update(name, next_run=now_ms() + 10)
        return await events.get()


async def test_state_memory_and_metrics_survive_a_restart_until_stop(start_hands, model, tmp_path):
    hands = await start_hands(hands={"a": tools("memory_*", "file_write") + YEARLY + METRICS})
    updates = [
        call("metric_update", name=name, value=value) for name in ("read", "load") for value in (2, 0.5)
    ]
    model.script(
        [*updates, call("memory_store", key="k", value=1), call("file_write", path="f", content="x")], "."
    )
    await hands.run("a")
    before = hands.status("a")
    assert before["metrics"] == {"Read": 2.5, "load": 0.5}
    assert before["last_run"] and before["next_run"].endswith("-01-01T00:00:00Z")

    shutil.rmtree(tmp_path / "packages")
    hands = await start_hands()
    assert hands.status("a") == before

    await hands.stop("a")
    after = hands.status("a")
    assert (after["state"], after["next_run"], after["last_run"]) == ("INACTIVE", None, None)
    assert after["metrics"] == {"Read": 0, "load": None}
    model.script(call("memory_recall", key="k"), ".")
    await hands.run("a")
    assert tool_results(model) == ["null"]
    await hands.stop("a", uninstall=True)
    assert hands.list() == [] and (hands.runs.folder("a") / "f").read_text() == "x"


async def test_pause_ends_the_run_refuses_new_ones_and_is_saved(start_hands, model):
    hands = await start_hands(hands={"a": tools("file_write") + YEARLY})
    model.script(gate := Gate(call("file_write", path="late", content="x")))
    running = asyncio.create_task(hands.run("a"))
    await asyncio.to_thread(gate.entered.acquire)
    await hands.pause("a")
    gate.open()
    assert json.loads((await running).evidence["result"])["status"] == "stopped"

    hands = await start_hands("[hands.a]\nenabled = true")
    assert (hands.status("a")["state"], hands.status("a")["next_run"]) == ("PAUSED", None)
    for origin in ("request", "gateway", "peer", "telegram"):
        with pytest.raises(HandError, match="a is paused"):
            await hands.run("a", origin=origin)
    assert len(model.requests) == 1 and not (hands.runs.folder("a") / "late").exists()
    await hands.resume("a")
    assert (await fire(hands, "a")).ok


async def test_missed_runs_collapse_into_one(start_hands, model):
    hands = await start_hands(hands={"a": YEARLY})
    hands = await start_hands()
    assert hands.status("a")["last_run"] is None
    hands.store.update("a", next_run=now_ms() - 2000 * DAY)
    hands = await start_hands()
    await until(lambda: hands.status("a")["last_outcome"])
    assert hands.store.hands()["a"].next_run > now_ms()
    assert [each["origin"] for each in records(hands.node.directory, "run_started")] == ["schedule"]


async def test_a_clock_that_was_years_ahead_does_not_stall_the_schedule(start_hands, monkeypatch):
    monkeypatch.setattr("anet_cli.hands.run.service.now_ms", lambda: now_ms() + 2000 * DAY)
    hands = await start_hands(hands={"a": YEARLY})
    assert (await fire(hands, "a")).ok and hands.store.hands()["a"].next_run > now_ms() + 2000 * DAY
    monkeypatch.setattr("anet_cli.hands.run.service.now_ms", now_ms)
    await until(lambda: hands.store.hands()["a"].next_run < now_ms() + 367 * DAY)


async def test_a_turn_is_skipped_while_the_last_one_runs(start_hands, model):
    hands = await start_hands(hands={"a": YEARLY})
    model.script(gate := Gate("slow"))
    first = asyncio.create_task(fire(hands, "a"))
    await asyncio.to_thread(gate.entered.acquire)
    hands.store.update("a", next_run=now_ms())
    await until(lambda: hands.store.hands()["a"].next_run > now_ms())
    assert hands.status("a")["running"] == 1
    gate.open()
    assert (await first).reply.text == "slow"


async def test_five_scheduled_failures_in_a_row_disable_a_hand(start_hands, model):
    hands = await start_hands(hands={"a": YEARLY})
    model.default = Failure(400)
    model.script(Failure(400), "fine")
    for _ in range(6):
        await fire(hands, "a")
    await hands.run("a", origin="gateway")  # a caller's failures do not count
    assert (hands.status("a")["state"], hands.status("a")["failures"]) == ("RUNNING", 4)
    with hands.events() as events:
        await fire(hands, "a")
        assert [events.get_nowait(), events.get_nowait()][1] == Disabled("a", 5)
    hands = await start_hands()
    assert (hands.status("a")["state"], hands.status("a")["next_run"]) == ("DISABLED", None)
    await hands.resume("a")
    assert (hands.status("a")["state"], hands.status("a")["failures"]) == ("RUNNING", 0)


async def test_the_configuration_enables_disables_and_reschedules(start_hands, tmp_path):
    hands = await start_hands(hands={"off": YEARLY, "moved": YEARLY, "unscheduled": YEARLY})
    await hands.install(write_hand(tmp_path, "on"))
    with pytest.raises(HandError, match="anet hand activate on"):
        await hands.run("on", origin="peer")
    hands = await start_hands(
        """[hands]
        on = { enabled = true }
        off = { enabled = false }
        moved = { schedule = "0 9 5 5 *", timezone = "Asia/Tokyo" }
        unscheduled = { schedule = "" }"""
    )
    await until(lambda: hands.status("on")["state"] == "RUNNING")
    assert hands.status("moved")["next_run"].endswith("-05-05T00:00:00Z")
    assert hands.status("unscheduled")["next_run"] is None
    with pytest.raises(HandError, match=r"hands\.off\.enabled = false"):
        await hands.activate("off")


async def test_the_example_hand(start_hands, model):
    async with website() as site:
        hands = await start_hands(f'[hands.page-watch]\nprivate_hosts = ["{site.address}"]')
        await hands.activate(await hands.install(EXAMPLES / "page-watch"), {"pages": site.url})
        model.script(
            [call("web_fetch", url=site.url), call("metric_update", name="pages_read", value=1)], "Same."
        )
        assert (await fire(hands, "page-watch")).reply.text == "Same."
    assert f"- pages: {site.url}" in model.requests[0].body["messages"][0]["content"]
    assert tool_results(model) == ["HTTP 200\n\nhéllo", "updated"]
    assert hands.status("page-watch")["metrics"] == {"Pages read": 1, "Changes found": 0}
