"""The list of tasks, and the steps of one."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from anet_cli.hub.client import HubClient, Outgoing
from tests.support.browser import fits_its_window
from tests.support.console import (
    button,
    confirm,
    finished_task,
    go,
    message_box,
    open_console,
    started_task,
    thread,
    upload,
)
from tests.support.offline import GoPeer


def relay(town, recipient, *mail):
    async def send():
        async with HubClient(town.hub.url) as hub:
            outgoing = [
                Outgoing(recipient.aid, m.from_aid, m.kind, m.interaction_id, m.payload) for m in mail
            ]
            assert not any(await hub.send_all(outgoing))

    with ThreadPoolExecutor() as pool:  # Playwright has this thread's event loop
        pool.submit(asyncio.run, send()).result()


def test_your_turn_counts_and_lists_every_task_that_waits(page, town, bob):
    busy = town.node("busy")
    mine = started_task(busy, bob, "My own task")
    busy.call("end", interaction_id=mine)
    waiting = [
        bob.call("delegate", provider=busy.aid, goal=f"Job {number}")["interaction_id"]
        for number in range(129)
    ]
    open_console(page, busy)
    expect(page).to_have_title("(129) ANet console")
    bob.call("message", interaction_id=mine, body="Wait, there is more")
    page.get_by_role("button", name="Your turn 130").click()
    tasks = page.locator("#tasks a")
    for shown in 50, 100:
        expect(tasks).to_have_count(shown)
        button(page, "Show older tasks").click()
    expect(tasks).to_have_count(130)
    expect(tasks.last).to_contain_text("My own taskYour turn")
    expect(button(page, "Show older tasks")).to_be_hidden()
    busy.call("decline", interaction_id=waiting[0])
    expect(tasks).to_have_count(129)


def test_tasks_are_found_by_goal_peer_id_and_status(page, town, alice, bob):
    carol = town.node("carol")
    carol.call("hub_register", url=town.hub.url, name="Émilie")
    menu = finished_task(carol, bob, "Translate the MENÜ")
    poem = started_task(carol, alice, "Translate a poem")
    taxes, dropped = started_task(carol, bob, "Do my taxes"), started_task(carol, bob, "Never mind")
    bob.call("decline", interaction_id=taxes)
    carol.call("cancel", interaction_id=dropped)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    open_console(page, carol, f"task/{menu}")
    button(page, "Copy task id").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == menu

    goals, search = page.locator("#tasks .goal"), page.get_by_label("Search tasks")
    for query, found in (
        ("menu translate", ["Translate the MENÜ"]),
        ("ALICE", ["Translate a poem"]),
        ("bob translate", ["Translate the MENÜ"]),
        (f"{alice.aid[:12]}…{alice.aid[-6:]}", ["Translate a poem"]),
        (f" {copied} ", ["Translate the MENÜ"]),
        ("alice taxes", []),
    ):
        search.fill(query)
        expect(goals).to_have_text(found)
    expect(page.get_by_text("No task matches")).to_be_visible()

    search.fill("")
    for status, goal in (
        ("Open", "Translate a poem"),
        ("Done", "Translate the MENÜ"),
        ("Declined", "Do my taxes"),
        ("Cancelled", "Never mind"),
    ):
        page.get_by_label("Status").select_option(label=status)
        expect(page.locator("#tasks a")).to_have_text([re.compile(f"{goal}{status}$")])
    page.get_by_label("Status").select_option(label="Failed")
    expect(goals).to_have_count(0)
    go(page, f"task/{taxes}")
    expect(page.get_by_text("They declined this task")).to_be_visible()

    open_console(page, alice)
    search.fill("emilie")
    expect(page.locator("#tasks a")).to_have_attribute("href", f"#/task/{poem}")


def test_a_requester_withdraws_its_proposal_and_then_cancels(page, alice, bob):
    ix = started_task(alice, bob, "Second thoughts")
    open_console(page, alice, f"task/{ix}")
    button(page, "End task").click()
    confirm(page, "Propose the end")
    button(page, "Withdraw proposal").click()
    expect(page.get_by_role("log")).to_contain_text("You withdrew the proposal to end")
    button(page, "Cancel task").click()
    page.keyboard.type("No longer needed\n")
    expect(page.get_by_text("You cancelled this task")).to_be_visible()
    told = bob.call("wait", interaction_id=ix, until="end")["thread"]
    assert (told["outcome"], told["reason"]) == ("cancelled", "No longer needed")


def test_unsigned_and_late_messages_are_marked(page, town, alice):
    peer, ix = GoPeer(), "ix_unsigned"
    relay(
        town, alice, peer.delegation(ix), peer.chat(ix, "Anyone's words"), peer.chat(ix, kind="end_request")
    )
    open_console(page, alice, f"task/{ix}")
    expect(page.locator(".message", has_text="Anyone's words")).to_contain_text("Unsigned")
    expect(page.get_by_text("Anyone could have written")).to_be_visible()
    button(page, "Accept the end").click()
    expect(page.get_by_text("Receipt verified")).to_be_visible()
    relay(town, alice, peer.chat(ix, "And another thing"))
    expect(page.locator(".message", has_text="Came after the receipt")).to_contain_text("And another thing")


def test_a_capability_call_shows_its_arguments_and_a_signed_failure(page, alice, bob):
    added = bob.run("capability", "add", "text.break", "--allow", alice.aid, "--", "false")
    assert added.returncode == 0, added.stderr
    ix = alice.call("delegate", provider=bob.aid, capability="text.break", args={"n": 1})["interaction_id"]
    open_console(page, alice, f"task/{ix}")
    expect(page.get_by_role("log")).to_contain_text('Arguments{"n":1}')
    expect(page.get_by_role("complementary")).to_contain_text("The signed result reports “FAILED”")


def test_forty_attachments_leave_the_conversation_in_view(page, alice, bob):
    ix = started_task(alice, bob, "Sort these")
    page.set_viewport_size({"width": 390, "height": 720})
    open_console(page, alice, f"task/{ix}")
    goal = page.get_by_role("log").get_by_text("Sort these")
    expect(goal).to_be_visible()
    files = [upload(f"a-rather-long-name-{number}.txt", b"x") for number in range(40)]
    page.locator("input[type=file]").set_input_files(files)
    expect(page.locator(".composer")).to_contain_text("40 files, 40 B")
    for control in goal, message_box(page), button(page, "Send"):
        expect(control).to_be_in_viewport(ratio=1)
    assert fits_its_window(page)

    button(page, "Send").click()
    expect(page.locator(".me .mark")).to_have_text(["Sent", "Sent"])
    expect(goal).to_be_in_viewport(ratio=1)
    page.get_by_text("40 files, 40 B").click()
    expect(page.get_by_role("log").get_by_role("button")).to_have_count(40)
    assert len(thread(alice, ix)["messages"][1]["attachments"]) == 40


HARMLESS = [
    "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f 🇩🇪 🏳️‍🌈 👩🏽‍💻 ❤️ 1️⃣",
    "\U0001fae9 \U0001faff \U0001f642\u200d\u2194\ufe0f",  # new, not yet assigned, and a new sequence
    "می\u200cخواهم \u200fשלום क्\u200dष สวัสดี\u200bครับ 葛\U000e0100",
]
DECEIVING = {
    "a\u202eb\u2066c\x1b\x08": r"a\u{202e}b\u{2066}c\u{1b}\u{8}",
    "pay\u200bpal ad\u200dmin 1\u200f2 \u3164": r"pay\u{200b}pal ad\u{200d}min 1\u{200f}2 \u{3164}",
    "🏴\U000e0072\U000e006d\U000e007f": r"🏴\u{e0072}\u{e006d}\u{e007f}",
    "😀\ufe00\ufe01\ufe02": "😀\ufe00" + r"\u{fe01}\u{fe02}",
}


def test_only_what_can_deceive_is_spelled_out(page, alice, bob):
    ix = started_task(bob, alice, "One\r\ntwo\rthree\u2028four\nfive")
    long = "x" * 4999 + "😀"  # cut between its two halves
    for body in *HARMLESS, *DECEIVING, long:
        bob.call("message", interaction_id=ix, body=body)
    open_console(page, alice, f"task/{ix}")
    expected = ["One\ntwo\nthree\nfour\nfive", *HARMLESS, *DECEIVING.values(), "x" * 4999]
    texts = page.locator(".bubble .text")
    expect(texts).to_have_count(len(expected))
    assert texts.all_text_contents() == expected
    expect(page.locator("#tasks .goal").first).to_have_text("One two three four five")
