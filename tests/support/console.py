"""What a person does on the page, and what happens around it."""

import signal
from contextlib import contextmanager

from playwright.sync_api import expect

from tests.support.network import eventually


def open_console(page, node, place=None):
    page.goto(node.call("console_link")["url"])
    expect(page.get_by_role("navigation")).to_be_visible()
    if place:
        go(page, place)


def go(page, place):
    """Returns once the view has changed."""
    page.evaluate(
        """place => new Promise(done => {
            addEventListener("hashchange", () => done(), {once: true});
            location.hash = place;
        })""",
        f"#/{place}",
    )


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def confirm(page, verb):
    button(page.get_by_role("dialog"), verb).click()


def message_box(page):
    return page.get_by_label("Write a message")


def upload(name, data):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": data}


def downloaded(page, control):
    with page.expect_download() as started:
        control.click()
    return started.value


def started_task(requester, provider, goal):
    ix = requester.call("delegate", provider=provider.aid, goal=goal)["interaction_id"]
    provider.call("wait", interaction_id=ix)
    return ix


def finish(requester, provider, ix):
    provider.call("end", interaction_id=ix)
    eventually(lambda: thread(requester, ix)["end_req_by"])
    requester.call("accept_end", interaction_id=ix)
    requester.call("wait", interaction_id=ix, until="end")
    return ix


def finished_task(requester, provider, goal):
    return finish(requester, provider, started_task(requester, provider, goal))


def thread(node, ix):
    return node.call("thread", interaction_id=ix, refresh=False)["thread"]


def said(node, ix):
    return [message["body"] or message["kind"] for message in thread(node, ix)["messages"]]


def hold(page, name):
    """Keep the page's next call of this name from the daemon. Returns a function that gives its route."""
    held = []
    page.route(f"**/api/{name}", lambda route: held.append(route), times=1)

    def route():
        eventually(lambda: page.evaluate("1") and held)  # a call lets Playwright run its handlers
        return held[0]

    return route


@contextmanager
def hanging(server):
    """The test's own hub or node takes connections, and answers none."""
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)
