import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from anet_cli.node.home import DataDir
from tests.support import program
from tests.support.console import (
    button,
    confirm,
    finished_task,
    go,
    hanging,
    message_box,
    open_console,
    said,
    started_task,
)
from tests.support.network import Daemon


def test_the_page_opens_only_with_an_unused_link(page, town):
    node = town.node("locked", register=False)
    page.goto(node.call("status")["console_url"])
    expect(page.get_by_role("heading", name="The console is locked")).to_be_visible()
    link = node.run("console", "--url").stdout.strip()
    page.goto(link)
    expect(page.get_by_text("Join a hub first")).to_be_visible()
    page.reload()
    expect(page.get_by_text("No tasks yet")).to_be_visible()
    node.call("hub_register", url=town.hub.url, name="locked")
    expect(page.get_by_text("Join a hub first")).to_be_hidden()
    page.evaluate("() => { location.hash = '#/task/%zz' }")
    expect(page.get_by_text("This task cannot be shown")).to_be_visible()

    second = page.context.new_page()
    second.goto(link)
    expect(second.get_by_text("This link has been used")).to_be_visible()


def test_the_command_hands_the_browser_a_private_file_and_no_secret(page, alice, tmp_path):
    (stand_in := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$@" > "{tmp_path}/arguments"\n')
    stand_in.chmod(0o700)
    assert alice.run("console", env=alice.env | {"BROWSER": str(stand_in)}).returncode == 0
    private = alice.directory.path / "open-console.html"
    assert (tmp_path / "arguments").read_text().strip() == private.as_uri()
    assert private.stat().st_mode & 0o077 == 0
    page.goto(private.as_uri())
    expect(page.get_by_text("Online")).to_be_visible()


def test_a_hanging_hub_never_makes_anything_look_sent(page, town, alice, bob):
    done, ix = finished_task(alice, bob, "Rate me"), started_task(alice, bob, "Hang on")
    open_console(page, alice, f"task/{ix}")
    marks = page.locator(".me .mark")
    expect(marks).to_have_text(["Sent"])
    with hanging(town.hub):
        for text in "Hello?", "Anyone?":
            message_box(page).fill(text)
            message_box(page).press("Enter")
        expect(marks).to_have_text(["Sent", "Not at the hub yet", "Not at the hub yet"])
        go(page, f"task/{done}")
        page.get_by_label("3 of 5").check()
        button(page, "Publish review…").click()
        confirm(page, "Publish")
        expect(page.get_by_text("Signed, but not at the hub yet")).to_be_visible()
    expect(page.get_by_text("Published at the hub")).to_be_visible()
    expect(page.locator("main")).not_to_contain_text("hub yet")
    go(page, f"task/{ix}")
    expect(marks).to_have_text(["Sent"] * 3)


def test_a_receipt_that_does_not_come_can_be_asked_for_again(page, alice, bob):
    ix = started_task(alice, bob, "Sign here")
    bob.call("end", interaction_id=ix)
    open_console(page, alice, f"task/{ix}")
    with hanging(bob):
        button(page, "Accept the end").click()
        with page.expect_response("**/api/resend") as answer:
            button(page, "Ask again").click()
        assert answer.value.json()["status"] == "resent"
    expect(page.get_by_text("Receipt verified")).to_be_visible()


def test_a_task_for_an_unknown_agent_is_marked_as_not_sent(page, town, alice):
    nobody = town.node("nobody", register=False)
    open_console(page, alice, f"agent/{nobody.aid}")
    page.get_by_label("Describe the task").fill("Into the void")
    button(page, "Delegate").click()
    expect(page.get_by_text("This task failed")).to_be_visible()
    expect(page.locator(".message")).to_have_count(1)
    expect(page.locator(".mark")).to_contain_text("Not sent")


def test_nothing_written_and_no_name_is_lost_while_the_hub_or_the_daemon_is_away(page, town, alice, bob):
    town.directory("alice", {"control_addr": alice.directory.listening()})  # it must come back on this port
    ix = started_task(alice, bob, "Hold on")
    open_console(page, alice, f"task/{ix}")
    expect(page.get_by_role("heading", name="To bob")).to_be_visible()
    town.hub.kill()
    go(page, "agents")
    expect(page.get_by_text("The directory is out of reach")).to_be_visible()
    page.get_by_role("link", name="Hold on").click()
    message_box(page).fill("Still there?")
    message_box(page).press("Enter")
    expect(page.get_by_text("Not at the hub yet")).to_be_visible()

    message_box(page).fill("A draft")
    alice.stop()
    expect(page.locator("#banner")).to_contain_text("anet --id alice up")
    alice.start()
    expect(page.locator("#banner")).to_contain_text("anet --id alice console --url")
    open_console(page, alice)
    expect(page.locator("#banner")).not_to_contain_text("This session has ended")
    page.reload()
    expect(page.get_by_role("heading", name="To bob")).to_be_visible()
    expect(page.get_by_text("Not at the hub yet")).to_be_visible()

    town.hub.start()
    expect(page.locator(".me .mark")).to_have_text(["Sent", "Sent"])
    expect(page.locator(".notices")).to_be_empty()
    expect(message_box(page)).to_have_value("A draft")
    assert said(alice, ix) == ["Hold on", "Still there?"]


@pytest.mark.parametrize("is_named", [True, False])
def test_the_advice_starts_this_identity_and_creates_no_other(page, town, tmp_path, is_named):
    directory = town.directory(f"advised-{is_named}")
    node = Daemon(directory, town.env)
    if not is_named:
        folder = directory.path.rename(tmp_path / "my node")
        node = Daemon(DataDir(folder), town.env | {"ANET_DATA_DIR": str(folder)})
    try:
        open_console(page, node.start())
    finally:
        node.stop()
    advice = page.locator("#banner code").text_content()
    plain = {"HOME": str(tmp_path), "PATH": str(Path(program("anet")).parent)}
    try:
        subprocess.run(["/bin/sh", "-c", advice], env=plain, check=True, capture_output=True)
        assert node.call("status")["aid"] == node.aid
    finally:
        subprocess.run(["/bin/sh", "-c", advice.removesuffix("up") + "stop"], env=plain, capture_output=True)
    assert not list(tmp_path.glob(".anet/**/identity.kel")) and not (town.home / "identity.kel").exists()


def test_another_identity_on_the_same_port_gets_none_of_the_drafts(page, town, bob):
    first = town.node("first")
    address = first.directory.listening()
    open_console(page, first, f"agent/{bob.aid}")
    page.get_by_label("Describe the task").fill("Only for the first")
    first.stop()
    page.goto(town.node("second", config={"control_addr": address}).call("console_link")["url"])
    expect(page.locator("#me")).to_contain_text("second")
    page.get_by_role("link", name="text.translate").click()
    expect(page.get_by_label("Describe the task")).to_be_empty()
