from playwright.sync_api import expect

from .steps import open_console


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


def test_nothing_written_is_lost_while_the_hub_or_the_daemon_is_away(page, town, alice, bob):
    town.directory("alice", {"control_addr": alice.directory.listening()})  # it must come back on this port
    ix = alice.call("delegate", provider=bob.aid, goal="Hold on")["interaction_id"]
    open_console(page, alice)
    town.hub.kill()
    page.get_by_label("Search agents").fill("bob")
    expect(page.get_by_text("The directory is out of reach")).to_be_visible()
    page.get_by_role("link", name="Hold on").click()
    box = page.get_by_label("Write a message")
    box.fill("Still there?")
    box.press("Enter")
    expect(page.get_by_text("Not at the hub yet")).to_be_visible()

    box.fill("A draft")
    alice.stop()
    expect(page.locator("#trouble")).to_contain_text("start it with anet up")
    town.hub.start()
    alice.start()
    expect(page.locator("#trouble")).to_contain_text("This session has ended")
    open_console(page, alice)
    expect(page.locator("#trouble")).to_be_hidden()
    expect(page.get_by_text("Not at the hub yet")).to_be_hidden()
    expect(box).to_have_value("A draft")
    assert page.url.endswith(ix)
