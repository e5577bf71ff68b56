"""Nothing that ends late moves the user, acts on another view or loses what was written."""

from playwright.sync_api import expect

from tests.support.console import (
    button,
    confirm,
    finished_task,
    go,
    hold,
    message_box,
    open_console,
    said,
    started_task,
    thread,
    upload,
)
from tests.support.network import eventually


def test_a_slow_delegation_leaves_the_user_typing_in_another_task(page, alice, bob):
    private = started_task(bob, alice, "Salary talks")
    open_console(page, alice, f"agent/{bob.aid}")
    sending = hold(page, "delegate")
    page.get_by_label("Describe the task").fill("A large job")
    button(page, "Delegate").click()
    expect(page.get_by_role("log")).to_contain_text("A large jobSending…")
    new = page.url.rpartition("/")[2]
    message_box(page).fill("One more thing")
    message_box(page).press("Enter")
    row = page.get_by_role("link", name="A large job")
    expect(row).to_contain_text("Sending")

    page.get_by_role("link", name="Salary talks").click()
    expect(button(page, "Decline")).to_be_visible()
    expect(message_box(page)).to_be_focused()
    page.keyboard.type("Between us: ")
    sending().continue_()
    expect(row).to_contain_text("Open")
    page.keyboard.type("I earn 90\n")
    eventually(lambda: page.evaluate("1") and len(said(alice, private) + said(alice, new)) == 4)
    assert page.url.endswith(private)
    assert said(alice, private) == ["Salary talks", "Between us: I earn 90"]
    assert said(alice, new) == ["A large job", "One more thing"]


def test_a_question_goes_with_its_view_and_keeps_its_reason(page, alice, bob):
    first, second = (started_task(bob, alice, goal) for goal in ("Keep me", "Ask about me"))
    open_console(page, alice, f"task/{first}")
    go(page, f"task/{second}")
    button(page, "Decline").click()
    expect(page.get_by_role("dialog")).to_contain_text("Ask about me")
    page.keyboard.type("Too dear")
    page.go_back()
    expect(page.get_by_role("log")).to_contain_text("Keep me")
    expect(page.locator("dialog")).to_have_count(0)
    page.keyboard.press("Enter")
    page.go_forward()
    expect(page.get_by_role("log")).to_contain_text("Ask about me")
    button(page, "Decline").click()
    expect(page.get_by_label("Reason")).to_have_value("Too dear")
    assert [thread(alice, ix)["status"] for ix in (first, second)] == ["queued", "queued"]


def test_a_proposal_to_end_does_not_turn_into_an_acceptance(page, alice, bob):
    ix = started_task(bob, alice, "Crossing")
    open_console(page, alice, f"task/{ix}")
    button(page, "End task").click()
    bob.call("end", interaction_id=ix)
    expect(page.get_by_text("They propose to end")).to_be_visible()
    confirm(page, "Propose the end")
    expect(page.get_by_text("They have proposed the end meanwhile")).to_be_visible()
    assert thread(alice, ix)["status"] == "ending"


def test_leaving_during_a_send_and_coming_back_sends_once(page, alice, bob):
    ix = started_task(alice, bob, "Listen once")
    open_console(page, alice, f"task/{ix}")
    sending = hold(page, "message")
    message_box(page).fill("Pay the bill")
    message_box(page).press("Enter")
    go(page, "agents")
    go(page, f"task/{ix}")
    expect(page.locator(".unsent")).to_have_text("Pay the billSending…")
    expect(message_box(page)).to_be_empty()
    message_box(page).press("Enter")
    sending().continue_()
    expect(page.locator(".me .mark")).to_have_text(["Sent", "Sent"])
    assert said(alice, ix) == ["Listen once", "Pay the bill"]


def test_a_lost_answer_leaves_one_message_and_nothing_to_send_again(page, alice, bob):
    ix = started_task(alice, bob, "Listen")
    open_console(page, alice, f"task/{ix}")
    sending = hold(page, "message")
    message_box(page).fill("Once")
    button(page, "Send").click()
    go(page, "agents")
    sending().fetch()
    with page.expect_response("**/api/thread"):
        sending().abort()
    go(page, f"task/{ix}")
    expect(page.locator(".me .mark")).to_have_text(["Sent", "Sent"])
    expect(page.locator(".unsent, #elsewhere .notice")).to_have_count(0)
    assert said(alice, ix) == ["Listen", "Once"]


def test_a_send_that_fails_elsewhere_is_told_and_can_be_tried_again_or_edited(page, alice, bob):
    ix = started_task(alice, bob, "Fragile")
    open_console(page, alice, f"task/{ix}")
    sending = hold(page, "message")
    for text in "First", "Second":
        message_box(page).fill(text)
        message_box(page).press("Enter")
    go(page, f"agent/{bob.aid}")
    goal = page.get_by_label("Describe the task")
    goal.fill("Meanwhile")
    sending().abort()
    expect(page.locator("#elsewhere")).to_contain_text("A message was not sent")
    expect(page.get_by_role("link", name="Fragile")).to_contain_text("Not sent")
    expect(goal).to_be_focused()
    page.get_by_role("link", name="Go there").click()
    button(page, "Try again").click()
    expect(page.locator(".me .mark")).to_have_text(["Sent"] * 3)
    assert said(alice, ix) == ["Fragile", "First", "Second"]

    go(page, f"agent/{bob.aid}")
    sending = hold(page, "delegate")
    page.locator("input[type=file]").set_input_files(upload("plan.txt", b"x"))
    button(page, "Delegate").click()
    sending().abort()
    button(page, "Edit").click()
    expect(goal).to_have_value("Meanwhile")
    expect(page.locator(".composer .file")).to_contain_text("plan.txt")
    expect(page.get_by_role("link", name="Meanwhile")).to_have_count(0)


def test_a_step_that_fails_after_leaving_is_told(page, alice, bob):
    ix = started_task(bob, alice, "Refuse me")
    open_console(page, alice, f"task/{ix}")
    declining = hold(page, "decline")
    button(page, "Decline").click()
    confirm(page, "Decline")
    go(page, "agents")
    declining().abort()
    expect(page.get_by_role("link", name="Go there")).to_have_attribute("href", f"#/task/{ix}")
    assert page.url.endswith("#/agents")


def test_drafts_and_a_review_outlast_navigation_and_a_reload(page, alice, bob):
    open_task, done = started_task(alice, bob, "Still open"), finished_task(alice, bob, "All over")
    open_console(page, alice, f"task/{open_task}")
    message_box(page).fill("Half a\nthought")
    page.locator("input[type=file]").set_input_files(upload("notes.txt", b"x"))
    go(page, f"task/{done}")
    page.get_by_label("4 of 5").check()
    page.get_by_label("Comment").fill("Rather good")
    go(page, f"agent/{bob.aid}")
    page.get_by_label("Describe the task").fill("Next time")

    for files in "notes.txt1 B", "attach again: notes.txt":
        page.get_by_role("link", name="Draft · Still open").click()
        expect(message_box(page)).to_have_value("Half a\nthought")
        expect(page.locator(".composer")).to_contain_text(files)
        go(page, f"task/{done}")
        expect(page.get_by_label("Comment")).to_have_value("Rather good")
        expect(page.get_by_label("4 of 5")).to_be_checked()
        go(page, f"agent/{bob.aid}")
        expect(page.get_by_label("Describe the task")).to_have_value("Next time")
        page.reload()


def test_a_reload_during_a_send_asks_first_and_keeps_the_text(page, alice, bob):
    ix = started_task(alice, bob, "Interrupted")
    tab, asked = page.context.new_page(), []
    tab.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.accept()))
    open_console(tab, alice, f"task/{ix}")
    sending = hold(tab, "message")
    message_box(tab).fill("Keep this")
    button(tab, "Send").click()
    sending()
    tab.reload()
    assert asked == ["beforeunload"]
    expect(tab.locator(".bubble")).to_have_text(["Interrupted", "Keep this"])
    button(tab, "Try again").click()
    expect(tab.locator(".me .mark")).to_have_text(["Sent", "Sent"])
    assert said(alice, ix) == ["Interrupted", "Keep this"]
