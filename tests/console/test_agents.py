"""The directory, an agent's page, and giving a review."""

from playwright.sync_api import expect

from tests.support.console import button, confirm, finished_task, open_console, thread
from tests.support.network import eventually


def test_search_takes_prefixes_several_words_and_any_case(page, town, alice, bob):
    other = town.node("other")
    other.call("hub_register", url=town.hub.url, name="Élodie", caps=["code.review", "context.load"])
    other.call("profile_set", summary="ÜBERSETZT Verträge", readme="filler " * 100 + "Ελληνικά")
    open_console(page, alice)
    names = page.locator(".agent .name")
    for query, found in (
        ("text.*", ["bob"]),
        ("verträge review", ["Élodie"]),
        ("text.*, code.*", ["bob", "Élodie"]),
        ("élodie", ["Élodie"]),
        ("transl*", ["bob"]),
        ("ubersetzt ΕΛΛΗΝΙΚΑ", ["Élodie"]),
        ("bob review", []),
        (f"did:anet:{bob.aid}", ["bob"]),
    ):
        page.get_by_label("Search agents").fill(query)
        expect(names).to_have_text(found)


def test_no_key_on_a_star_publishes_and_the_question_says_what_becomes_public(page, alice, bob):
    ix = finished_task(alice, bob, "A secret plan")
    open_console(page, alice, f"task/{ix}")
    button(page, "Publish review…").click()
    expect(page.get_by_text("Choose a rating first")).to_be_visible()
    page.get_by_label("1 of 5").focus()
    for key in "Space", "Enter", "Enter":
        page.keyboard.press(key)
    expect(page.get_by_role("dialog")).to_have_count(0)
    button(page, "Publish review…").press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("read the goal and the whole conversation (1 message")
    page.keyboard.press("Enter")  # the focus is on "Not now"
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert not any(url.endswith("/api/review") for url in page.requested)

    button(page, "Publish review…").click()
    confirm(page, "Publish")
    expect(page.get_by_text("Published at the hub")).to_be_visible()
    assert thread(alice, ix)["publication"] == "published"


def test_a_bad_review_is_not_buried_under_good_ones(page, town, alice):
    rated = town.node("rated")
    for number in range(53):
        ix = finished_task(alice, rated, f"Task {number}")
        rating, comment = (5, "Fine") if number else (1, "Lost my files")
        alice.call("review", interaction_id=ix, rating=rating, comment=comment)
    eventually(lambda: len(alice.call("agent", aid=rated.aid)["reviews"]) == 53)
    open_console(page, alice, f"agent/{rated.aid}")
    button(page, "Show more (3 left)").click()
    expect(page.locator(".review")).to_have_count(53)
    button(page, "1 star: 1 review").click()
    expect(page.locator(".review .text")).to_have_text(["Lost my files"])
