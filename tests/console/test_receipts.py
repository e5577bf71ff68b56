"""Only the library's verdict makes a receipt look good."""

import sqlite3
from contextlib import closing

from playwright.sync_api import expect

from tests.support.console import button, finish, finished_task, open_console, said, started_task
from tests.support.network import eventually


def alter(node, statement, *values):
    with closing(sqlite3.connect(node.directory.path / "node.db")) as store, store:
        assert store.execute(statement, values).rowcount == 1


def test_altered_evidence_is_refused_and_proves_nothing(page, alice, bob):
    ix = finished_task(alice, bob, "Count to three")
    alter(alice, "UPDATE evidence SET result = ? WHERE interaction = ?", b"ALTERED", ix)
    open_console(page, alice, f"task/{ix}")
    receipt = page.get_by_role("complementary")
    expect(receipt).to_contain_text("Receipt refusedRESULT_MISMATCH")
    assert not any(words in receipt.text_content() for words in ("It proves", "ALTERED", "Review the"))


def test_a_receipt_that_misquotes_the_requester_is_disputed_and_not_green(page, alice, bob):
    ix = started_task(alice, bob, "Buy paper")
    alice.call("message", interaction_id=ix, body="Spend 10 at most")
    eventually(lambda: len(said(bob, ix)) == 2)
    alter(bob, "UPDATE messages SET body = 'Spend 10000' WHERE body = 'Spend 10 at most'")
    open_console(page, alice, f"task/{finish(alice, bob, ix)}")
    receipt = page.get_by_role("complementary")
    expect(receipt.get_by_role("heading", name="Receipt disputed")).to_be_visible()
    expect(receipt).to_contain_text("('Spend 10000') that you never sent")
    expect(receipt).not_to_contain_text("It proves")
    expect(button(page, "Publish review…")).to_be_visible()
    green = page.evaluate("""() => {
        const probe = document.body.appendChild(document.createElement("i"));
        probe.style.color = "var(--good)";
        const isGreen = element => getComputedStyle(element).color === getComputedStyle(probe).color;
        return [...document.querySelectorAll("main *, #tasks *")].filter(isGreen).length;
    }""")
    assert green == 0
