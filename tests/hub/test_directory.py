import random

import pytest

from anet_cli.hub.client import HubRefused
from anet_evidence.testing import NOW, flip_bit, make_evidence, make_identity, rotated
from tests.support.hub import ALICE, BOB, CAROL, HOUR, result_of, upload_review


@pytest.fixture
async def hub(hub):
    await hub.register(
        ALICE, name="Alice", caps=["text.sum", " text.Zh "], summary="100% 中文翻译", pricing="gratis"
    )
    await hub.register(BOB, name="Bob", caps=["text", "image_gen"], readme='Say "É" OR not')
    await hub.register(CAROL, name="Carol")
    return hub


async def review(hub, made=None, **changes):
    made = (made or make_evidence(BOB, requester=CAROL))._replace(**changes)
    await upload_review(hub.client, made)


async def test_text_search_is_literal_and_ignores_only_ascii_case(hub):
    both, alice, bob = ["Alice", "Bob"], ["Alice"], ["Bob"]
    cases = {
        "": both,
        "TEXT": both,
        "aLiCe": alice,
        BOB.aid[20:40]: bob,
        "翻译": alice,
        "译": alice,
        "%": alice,
    }
    cases |= {
        "_": bob,
        '"É" or': bob,
        "é": [],
        "gratis": [],
        "Carol": [],
        "t%t": [],
        "tex*": [],
        "alice\0x": [],
    }
    assert {query: await hub.names(q=query) for query in cases} == cases


async def test_text_search_agrees_with_a_plain_substring_test(hub):
    pick = random.Random(1)

    def text(most):
        return "".join(pick.choices('#Ab"* 中É😀(', k=pick.randint(1, most)))

    readmes = {f"{number}": text(12) for number in range(15)}
    for name, readme in readmes.items():
        await hub.register(make_identity(name), name=name, readme=readme)
    for query in {text(3) + "#" * pick.randrange(2) for _ in range(200)}:
        folded = query.encode().lower()
        if not folded.isalpha():  # letters alone also match AIDs
            expected = [name for name, readme in readmes.items() if folded in readme.encode().lower()]
            assert [name for name in await hub.names(q=query) if name in readmes] == expected, query


async def test_capability_search_compares_bytes_and_wins_over_text(hub):
    both, alice, bob = ["Alice", "Bob"], ["Alice"], ["Bob"]
    cases = {
        "text": bob,
        "text.*": alice,
        "text*": both,
        "*": both,
        "text.Zh": alice,
        "text.zh": [],
        "TEXT*": [],
    }
    cases |= {" nope , image_gen,": bob, "text.sum,text.Zh": alice, "image%*": [], "Alice": []}
    assert {cap: await hub.names(cap=cap, q="Bob") for cap in cases} == cases
    assert [(await hub.get("/agents", cap=cap))[0] for cap in ("", " , ")] == [400, 400]
    assert await hub.names(cap=",".join(["text", *map(str, range(255))])) == bob


async def test_order_is_rating_then_count_then_age(hub):
    ratings = {"one five": [5], "mixed": [5, 4], "two fives": [5, 5], "poor": [1]}
    for name, given in ratings.items():
        agent = make_identity(name)
        await hub.register(agent, name=name, caps=["text.a", "text.b"])
        for number, rating in enumerate(given):
            await review(
                hub, make_evidence(agent, requester=CAROL, interaction_id=f"{name}{number}", rating=rating)
            )
    found = [
        (each["name"], each["avg_rating"], each["review_count"])
        for each in await hub.client.find(capability="text*")
    ]
    rated = [("two fives", 5, 2), ("one five", 5, 1), ("mixed", 4.5, 2), ("poor", 1, 1)]
    assert found == [*rated, ("Alice", 0, 0), ("Bob", 0, 0)]
    assert (await hub.get("/stats"))[1] == {
        "agents": 6,
        "tasks_completed": 0,
        "reviews": 6,
        "avg_rating": 25 / 6,
    }


async def test_a_silent_agent_turns_quiet_then_drops_out_until_it_polls(hub):
    await hub.client.poll(BOB)
    assert "recipient_quiet" not in (await hub.send())[1]
    hub.now += HOUR
    assert (await hub.entry(BOB)).items() >= {"quiet": True, "last_seen": "2026-01-01T00:00:00Z"}.items()
    assert (await hub.send())[1].keys() >= {"recipient_quiet", "warning"}
    hub.now += 30 * 24 * HOUR
    assert await hub.names() == []
    await hub.client.poll(BOB)
    assert (await hub.names(), (await hub.entry(BOB))["quiet"]) == (["Bob"], False)


async def test_large_entries_and_reviews_arrive_whole_and_newest_first(hub):
    long = "长" * 150_000
    await hub.client.set_profile(BOB, summary="", readme=long, pricing="")
    assert [each.get("readme") for each in await hub.client.find()] == [None, long]
    for name, age in [("middle", 1), ("new", 0), ("old", 2)]:
        await review(
            hub,
            make_evidence(
                BOB, requester=CAROL, interaction_id=name, result=long.encode(), completed_at=NOW - age * HOUR
            ),
        )
    reviews = (await hub.client.agent(BOB.aid))["reviews"]
    assert [(each["interaction_id"], each["deliverable"]) for each in reviews] == [
        (name, long) for name in ("new", "middle", "old")
    ]


GOOD = make_evidence(BOB, requester=CAROL)


@pytest.mark.parametrize(
    ("made", "text"),
    [
        (GOOD._replace(result=b""), "required"),
        (GOOD._replace(result=b"other"), "RESULT_MISMATCH"),
        (GOOD._replace(request=make_evidence(goal="other").request), "REQUEST_MISMATCH"),
        (GOOD._replace(receipt=flip_bit(GOOD.receipt)), "INVALID_SIGNATURE"),
        (GOOD._replace(review=flip_bit(GOOD.review)), "INVALID_SIGNATURE"),
        (GOOD._replace(review=b"junk"), "MALFORMED"),
        (GOOD._replace(review=make_evidence(BOB, requester=ALICE).review), "REVIEW_MISMATCH"),
        (make_evidence(BOB, requester=make_identity("stranger")), "reviewer is not registered"),
        (make_evidence(make_identity("stranger"), requester=CAROL), "no key history"),
        (make_evidence(BOB, requester=CAROL, completed_at=NOW + HOUR), "FUTURE_DATED"),
    ],
)
async def test_a_review_that_does_not_verify_is_not_published(hub, made, text):
    with pytest.raises(HubRefused, match=f"400: .*{text}"):
        await review(hub, made)
    assert (await hub.get("/stats"))[1]["reviews"] == 0


async def test_a_review_counts_once_and_nobody_else_can_use_up_its_interaction(hub):
    await review(hub, make_evidence(ALICE, requester=BOB, interaction_id=GOOD.interaction_id))
    await review(hub)
    with pytest.raises(HubRefused, match="already reviewed"):
        await review(hub, make_evidence(BOB, requester=CAROL, rating=1))
    assert (await hub.entry(BOB))["review_count"] == 1


async def test_leaving_sheds_no_reviews(hub):
    await hub.client.deregister(BOB)
    await review(hub)
    assert (await hub.entry(BOB)).items() >= {"departed": True, "name": "", "review_count": 1}.items()
    assert await hub.names() == ["Alice"]
    await hub.register(BOB, name="Bob", caps=["x"])
    assert await hub.names() == ["Bob", "Alice"]


async def test_a_retired_keys_receipt_counts_only_if_the_hub_relayed_it_in_time(hub):
    await hub.client.send(result_of(make_evidence(BOB, requester=CAROL, interaction_id="honest")))
    hub.now += 2 * HOUR
    await hub.register(rotated(BOB, NOW + HOUR))
    await hub.client.send(result_of(make_evidence(BOB, requester=CAROL, interaction_id="late")))
    await review(hub, make_evidence(BOB, requester=CAROL, interaction_id="honest"))
    for backdated in ("late", "never relayed"):
        with pytest.raises(HubRefused, match="RETIRED_KEY"):
            await review(hub, make_evidence(BOB, requester=CAROL, interaction_id=backdated))
