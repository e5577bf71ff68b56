import json

from playwright.sync_api import expect

from tests.support import run
from tests.support.browser import fits_its_window
from tests.support.console import downloaded, open_console, upload
from tests.support.network import eventually

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(60):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {target}")


def press(page, target, key="Enter"):
    tab_to(page, target)
    page.keyboard.press(key)


def test_a_person_goes_from_finding_an_agent_to_a_verified_receipt_by_keyboard(page, alice, bob, tmp_path):
    finished = []  # a search that the page gives up has no body to read
    page.on("requestfinished", lambda request: finished.append(request))
    open_console(page, alice)
    assert "secret" not in page.url

    page.keyboard.press("/")
    expect(page.get_by_label("Search agents")).to_be_focused()
    page.keyboard.type("no such")
    expect(page.get_by_text("No agent matches")).to_be_visible()
    page.get_by_label("Search agents").fill("transl")
    press(page, page.get_by_role("link", name="text.translate"))
    tab_to(page, page.get_by_label("Describe the task"))
    page.keyboard.type("Translate this")
    with page.expect_file_chooser() as chooser:
        press(page, page.get_by_role("button", name="Attach"))
    chooser.value.set_files([upload('Grüße "1".txt', b"hello\r\n--"), upload("empty", b"")])
    press(page, page.get_by_role("button", name="Delegate"))

    expect(page.get_by_label("Write a message")).to_be_focused()
    ix = page.url.rpartition("/")[2]
    expect(page.get_by_role("log")).to_contain_text("Sent")
    bob.call("wait", interaction_id=ix)
    pulled = bob.call("pull", interaction_id=ix, out=str(tmp_path / "bob"))["files"]
    assert [(file["name"], file["size"]) for file in pulled] == [('Grüße "1".txt', 9), ("empty", 0)]
    (tmp_path / "hallo.bin").write_bytes(bytes(range(256)))
    bob.call(
        "message", interaction_id=ix, body="Here it is", attachments=[{"path": str(tmp_path / "hallo.bin")}]
    )
    expect(page.get_by_role("log")).to_contain_text("Here it is")
    expect(page).to_have_title("(1) ANet console")
    page.keyboard.type("Thanks")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("a lot\n")
    assert bob.call("wait", interaction_id=ix)["thread"]["messages"][-1]["body"] == "Thanks\na lot"
    expect(page.get_by_label("Write a message")).to_be_empty()
    assert downloaded(page, page.get_by_role("button", name="hallo.bin")).path().read_bytes() == bytes(
        range(256)
    )

    press(page, page.get_by_role("button", name="End task"))
    press(page, page.get_by_role("button", name="Propose the end"))
    expect(page.get_by_text("Waiting for them to accept")).to_be_visible()
    eventually(lambda: bob.call("thread", interaction_id=ix)["thread"]["end_req_by"])
    bob.call("accept_end", interaction_id=ix)
    receipt = page.get_by_role("complementary")
    expect(receipt.get_by_role("heading", name="Receipt verified")).to_be_visible()
    expect(receipt.locator(".claims.check li")).to_have_count(7)

    press(page, page.get_by_label("1 of 5"), "ArrowRight")
    tab_to(page, page.get_by_label("Comment"))
    page.keyboard.type("Slow")
    press(page, page.get_by_role("button", name="Publish review"))
    press(page, page.get_by_role("dialog").get_by_role("button", name="Publish"))
    expect(receipt.get_by_role("img", name="2 of 5")).to_be_visible()
    [published] = eventually(lambda: alice.call("agent", aid=bob.aid)["reviews"])
    assert (published["rating"], published["comment"]) == (2, "Slow")

    evidence = downloaded(page, page.get_by_role("button", name="Download evidence")).path()
    verdict = run("anet-verify", evidence, "--provider", bob.aid, "--require-content", "--json")
    assert verdict.returncode == 0
    assert "review" in json.loads(verdict.stdout)["items"][0]["checked"]

    token = alice.directory.token_file.read_bytes().strip()
    bodies = [request.response().body() for request in list(finished) if "attachment" not in request.url]
    assert bodies and not any(token in body for body in bodies)
    assert all(url.startswith(f"http://{alice.directory.listening()}/console") for url in page.requested)
    assert page.context.cookies() == []
    assert list((alice.directory.path / "console-uploads").iterdir()) == []


def test_a_provider_answers_a_hostile_peer_on_a_phone(page, town, alice, tmp_path):
    mallory = town.node("mallory")
    mallory.call("hub_register", url=town.hub.url, name=MARKUP, caps=[MARKUP])
    mallory.call("profile_set", summary=MARKUP, readme=MARKUP, pricing=MARKUP)
    (tmp_path / "page.html").write_text(MARKUP)
    file = {"path": str(tmp_path / "page.html"), "name": "../a\u202egnp.html", "mime": "text/html"}
    ix, goal = f"#/../{MARKUP}%", f"{MARKUP}\u202e\x1b{'w' * 9000}"
    page.set_viewport_size({"width": 360, "height": 720})
    open_console(page, alice)
    mallory.call("delegate", provider=alice.aid, goal=goal, attachments=[file], interaction_id=ix)

    page.get_by_role("button", name="Your turn").click()
    page.get_by_role("link", name=f"From {MARKUP}").click()
    expect(page.get_by_role("navigation")).to_be_hidden()
    page.get_by_role("button", name="Show all 9,055 characters").click()
    expect(page.locator(".bubble")).to_have_text(rf"{MARKUP}\u{{202e}}\u{{1b}}{'w' * 9000}")
    saved = downloaded(page, page.get_by_role("button", name="gnp.html"))
    assert saved.suggested_filename.endswith("_a_gnp.html") and "/" not in saved.suggested_filename
    assert fits_its_window(page)

    page.get_by_label("Write a message").fill("No.")
    page.get_by_role("button", name="Send").click()
    mallory.call("wait", interaction_id=ix)
    mallory.call("end", interaction_id=ix)
    page.get_by_role("button", name="Accept the end").click()
    expect(page.get_by_text("Receipt verified")).to_be_visible()
    mallory.call("wait", interaction_id=ix, until="end")
    mallory.call("review", interaction_id=ix, rating=1, comment=MARKUP)
    expect(page.locator("section", has_text="Their review")).to_contain_text(MARKUP)
    assert fits_its_window(page)

    page.get_by_role("heading").get_by_role("link").click()
    expect(page.locator(".card .text")).to_have_text([MARKUP, MARKUP])
    assert fits_its_window(page)
    assert page.locator("main img, main script").count() == 0
    page.get_by_label("Back to tasks").click()
    expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()


def test_declining_tells_the_requester_why(page, alice, bob):
    ix = bob.call("delegate", provider=alice.aid, goal="Do my taxes")["interaction_id"]
    open_console(page, alice)
    page.get_by_role("link", name="Do my taxes").click()
    page.get_by_role("button", name="Decline").click()
    page.keyboard.type("Not my field\n")
    expect(page.get_by_text("You declined this task")).to_be_visible()
    expect(page.get_by_label("Write a message")).to_be_hidden()
    assert bob.call("wait", interaction_id=ix, until="end")["thread"]["reason"] == "Not my field"


def test_files_can_be_dropped_pasted_and_removed_and_bad_ones_are_named(page, alice, bob, tmp_path):
    open_console(page, alice)
    page.get_by_label("Search agents").fill(bob.aid)
    page.get_by_role("link", name="text.translate").click()
    page.get_by_label("Describe the task").evaluate("""box => {
        const holding = (name, size) => {
            const data = new DataTransfer();
            data.items.add(new File([new Uint8Array(size)], name));
            return data;
        };
        box.dispatchEvent(new DragEvent("drop", {bubbles: true, dataTransfer: holding("dropped", 1)}));
        box.dispatchEvent(new ClipboardEvent("paste", {clipboardData: holding("pasted", 2)}));
        box.dispatchEvent(new ClipboardEvent("paste", {clipboardData: holding("large", 2 ** 26 + 1)}));
    }""")
    expect(page.get_by_text("large is larger than 64 MiB")).to_be_visible()
    page.get_by_role("button", name="dropped").click()
    expect(page.locator(".file bdi")).to_have_text(["pasted"])
    page.get_by_role("button", name="Delegate").click()
    expect(page.get_by_text("Say what should be done")).to_be_visible()

    (tmp_path / "gone.txt").write_text("soon deleted")
    page.locator("input[type=file]").set_input_files(tmp_path / "gone.txt")
    expect(page.get_by_role("button", name="gone.txt 12 B")).to_be_visible()
    (tmp_path / "gone.txt").unlink()
    page.get_by_label("Describe the task").fill("Read it")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text("Cannot read gone.txt")).to_be_visible()
