"""Each view of the console in Chromium, on a small node and hub and on ten times as much.

Usage: python benchmarks/console.py
A time runs from the change of address until the view is painted. The floor is the empty Approvals view.
"""

import shutil
import statistics
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).parents[1]))

from anet_cli.node.model import Interaction
from anet_cli.node.state.machine import End, Heard, Say
from anet_evidence import cid
from anet_evidence.signing import write_request
from tests.support.filled_hub import BOB, hub, populate
from tests.support.network import Network
from tests.support.offline import open_state

SMALL = 1_000
TARGET_MS = 200
SHOWN = """selector => new Promise(done => {
    const painted = () => setTimeout(() => done(performance.now()));
    const look = () => document.querySelector(selector) ? painted() : requestAnimationFrame(look);
    requestAnimationFrame(look);
})"""
VISIT = f"""async ([place, selector]) => {{
    const start = performance.now();
    location.hash = place;
    return await ({SHOWN})(selector) - start;
}}"""
SEARCH = f"""async ([box, query, selector]) => {{
    const start = performance.now();
    Object.assign(document.querySelector(box), {{value: query}}).dispatchEvent(new Event("input"));
    return await ({SHOWN})(selector) - start;
}}"""


def fill(directory, count):
    """Tasks of twenty messages for the first two, and short ones for the rest. One in ten is still open."""
    core = open_state(directory)
    with closing(core.store) as store:
        request = write_request("Translate this")
        for number in range(count):
            state = Interaction(f"ix_{number}", "inbound", BOB.aid, "Translate this", cid(request), number)
            state = core.tasks.open(state, request).task
            events = [Heard("text", "question " * 30), Say("answer " * 30)] * (10 if number < 2 else 1)
            if number % 10:
                events += Heard("end_request"), End()
            for event in events:
                state = core.tasks.apply(state, event).task
        store.db.execute("DELETE FROM outbox")


def measure(page, size):
    with (
        hub(lambda db: populate(db, size)) as (url, _),
        tempfile.TemporaryDirectory() as folder,
        Network(Path(folder)) as network,
    ):
        fill(network.directory("node"), size)
        node = network.node("node", register=False)
        node.call("hub_register", url=url)
        page.goto(node.call("console_link")["url"])
        page.wait_for_selector(".agent")

        def reload():
            page.reload(wait_until="commit")
            return page.evaluate(SHOWN, ".task")

        def visit(place, selector):
            page.evaluate("() => { location.hash = '#/task/none' }")
            page.evaluate(SHOWN, "main [role=alert]:not(:empty)")
            return page.evaluate(VISIT, [place, selector])

        def search(box, query, selector):
            visit("#/agents", ".agent")
            page.evaluate(
                SEARCH, [box, "no such thing", ".empty" if "main" in box else "#no-tasks:not([hidden])"]
            )
            page.wait_for_timeout(200)  # the list of tasks pauses between two loads
            return page.evaluate(SEARCH, [box, query, selector])

        views = {
            "floor": lambda: visit("#/approvals", "main .sheet .empty"),
            "whole page, to the list of tasks": reload,
            "directory": lambda: visit("#/agents", ".agent"),
            "one agent": lambda: visit(f"#/agent/{BOB.aid}", ".review"),
            "open task, 21 messages": lambda: visit("#/task/ix_0", ".message"),
            "finished task, to its verdict": lambda: visit("#/task/ix_1", ".verdict.verified"),
            "search of tasks": lambda: search("#task-search", "ix_100", ".task"),
            "search of agents": lambda: search("main input", "translate area1*", ".agent"),
        }
        return {name: statistics.median(view() for _ in range(9)) for name, view in views.items()}


if __name__ == "__main__":
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        small, large = (measure(browser.new_page(), size) for size in (SMALL, 10 * SMALL))
    print(f"{'median ms, tasks and agents:':<34}{SMALL:>8,}{10 * SMALL:>8,}  growth  to floor")
    for name, figure in large.items():
        ratios = f"{figure / small[name]:>7.1f}x{figure / large['floor']:>9.1f}x"
        met = "met" if figure <= TARGET_MS else "MISSED"
        print(f"{name:<34}{small[name]:>8.0f}{figure:>8.0f}{ratios}  target <= {TARGET_MS} ms: {met}")
