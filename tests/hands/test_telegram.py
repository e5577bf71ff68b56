import json
import logging
import time

import pytest
import tenacity
from hypothesis import example, given, settings
from hypothesis import strategies as st

from anet_cli.hands.channels.telegram import api, markup, outbox
from anet_cli.hands.errors import HandError
from anet_cli.hands.guards.taint import Tainted
from anet_cli.hands.run.events import Disabled
from tests.support.bot_api import USER, BotApi, Failure, Violation, parse_markdown
from tests.support.hands import records, tool_results, tools
from tests.support.model_server import Failure as ModelFailure
from tests.support.model_server import call
from tests.support.network import until

OWNER, GROUP, STRANGER = 11, -22, 33
GUARDED = {"a": tools("file_*") + '[guardrails]\nfile_write = "require_approval"'}
LABELS = '[taint.files]\n"private" = "Confidential"\n'


@pytest.fixture
def bot(monkeypatch):
    monkeypatch.setattr(outbox, "CHAT_INTERVAL", 0)
    monkeypatch.setattr(outbox, "GROUP_INTERVAL", 0)
    monkeypatch.setattr(api, "BACKOFF", tenacity.wait_fixed(0.01))
    with BotApi() as server:
        yield server


@pytest.fixture
async def start(bot, start_hands):
    async def start(hands=None, chats=(OWNER,), config=""):
        return await start_hands(config + bot.config(chats), hands)

    return start


async def answer(bot, text, chat=OWNER):
    before = len(bot.sent)
    bot.say(chat, text)
    return (await until(lambda: bot.sent[before:]))[0].text


async def problems(hands):
    return (await hands.node.status())["telegram"]["problems"]


@settings(max_examples=30)
@given(st.text("a \n🌍é\\`*_[]()~>#+-=|{}.!", min_size=1, max_size=12), st.integers(1, 1500), st.booleans())
@example("🌍", 4096, False)
@example("\\", 9000, True)
def test_any_text_is_shown_as_it_is_within_the_length_limit(unit, repeats, code):
    text = "x" + unit * repeats
    pages = [parse_markdown(page) for page in markup.render("*🌍" * 500, text, code=code)]
    assert all(len(page.encode("utf-16-le")) <= 2 * 4096 for page in pages)
    assert "".join(page.partition("\n")[2][: -1 if code else None] for page in pages) == text


def test_text_is_split_at_line_breaks():
    assert list(markup.split("one two\nthree\nfour", 10)) == ["one two\n", "three\nfour"]


@pytest.mark.parametrize("text", ["a.b", "*open", "```\n`\n```", "end\\"])
def test_the_stand_in_refuses_bad_markup(text):
    with pytest.raises(Violation):
        parse_markdown(text)


async def test_commands(start, bot, model):
    hands = await start({"a": '[metrics]\nn = { type = "counter", label = "Pages (read)" }', "b": ""})
    status = "a: RUNNING\nLast run: never\nNext run: none\nPages (read): 0"
    assert await answer(bot, "/status a") == f"Status\n{status}"
    assert {"status", "pause", "resume", "report"} <= set(bot.commands)
    assert await answer(bot, " /Pause@handsbot  a ") == "Paused\na"
    assert [hand["state"] for hand in hands.list()] == ["PAUSED", "RUNNING"]
    assert (await answer(bot, "/report a")).startswith("Cannot report\na is paused")
    model.script("All done. *Really* [1](x)!")
    heading, text = (await answer(bot, "/report")).split("\n")
    assert heading.startswith("b finished: run run_") and text == "All done. *Really* [1](x)!"
    assert await answer(bot, "/resume") == "Resumed\na"
    assert await answer(bot, "/resume") == "Cannot resume\nno hand is paused"
    assert "no hand c is installed" in await answer(bot, "/status c")
    assert "b: RUNNING\nLast run: 2" in await answer(bot, "/status")
    assert "/pause [HAND]" in await answer(bot, "hello")
    sends = [body for method, body in bot.calls if method == "sendMessage"]
    assert all(body["link_preview_options"] == {"is_disabled": True} for body in sends)


@pytest.mark.parametrize("allowed", [[], [GROUP]])
async def test_only_listed_chats_are_heard_or_told(start, bot, allowed, caplog):
    hands = await start({"a": ""}, allowed)
    bot.say(STRANGER, "/pause", user=OWNER)
    bot.say(STRANGER, "\ud83d")
    bot.say(GROUP, "/pause@OtherBot")
    bot.say(GROUP, "chatter")
    bot.push(my_chat_member={})
    await hands.run("a", origin="schedule")
    await until(lambda: not bot.updates and len(bot.sent) >= len(allowed))
    assert hands.status("a")["state"] == "RUNNING"
    assert [message.chat for message in bot.sent] == allowed
    assert caplog.text.count(f"ignored chat {STRANGER}") == 1


async def test_results_failures_and_disabling_are_delivered(start, bot, model):
    hands = await start({"a": ""})
    long = "".join(f"{n}. line 🌍\n" for n in range(800)).strip()
    model.script("for the terminal", ModelFailure(400), long, "x" * 50_000)
    for origin in "request", "schedule", "schedule", "schedule":
        await hands.run("a", origin=origin)
    await until(lambda: bot.find("cut short (10/10)"))
    failure, *pages = bot.sent[:-10]
    assert failure.text.startswith("a failed") and "HTTP 400" in failure.text
    assert "".join(page.text.partition("\n")[2] for page in pages) == long
    hands._notify(Disabled("a", 5))
    assert "/resume a" in (await until(lambda: bot.find("a is disabled"))).text


@pytest.mark.parametrize(("label", "decision"), [("Approve", "approved"), ("Reject", "denied")])
async def test_a_button_decides_a_request_once(start, bot, model, label, decision):
    hands = await start(GUARDED)
    model.script(call("file_write", path="out", content="`x`\u202e"), "over")
    bot.say(OWNER, "/report")
    request = await until(lambda: bot.find("wants to call file_write"))
    assert json.loads(request.text.partition("\n")[2]) == {"path": "out", "content": "`x`\u202e"}
    assert "\u202e" not in request.text
    bot.press(request._replace(chat=STRANGER), "Approve")
    assert await answer(bot, "/approvals") == request.text
    bot.press(request, label)
    await until(lambda: bot.find(f"{decision} by telegram:{USER}") and bot.find("a finished"))
    bot.press(request, "Approve")
    await until(lambda: bot.find(f"already {decision}") and len(bot.unanswered_presses) == 1)
    assert (hands.runs.folder("a") / "out").exists() == (decision == "approved")
    assert [record["by"] for record in records(hands.node.directory, "approval")] == [f"telegram:{USER}"]


async def test_a_request_can_be_approved_after_a_restart(start, bot, model):
    await start(GUARDED)
    model.script(call("file_write", path="out", content=""), "over")
    bot.say(OWNER, "/report")
    request = await until(lambda: bot.find("wants to call"))
    await start()
    bot.press(request, "Approve")
    await until(lambda: bot.find("a finished"))
    assert tool_results(model) == ["written"]


@pytest.mark.parametrize("labelled", [True, False])
async def test_what_cannot_be_shown_cannot_be_approved(start, bot, model, labelled):
    hands = await start(GUARDED, config=LABELS * labelled)
    hands.runs.folder("a").mkdir(parents=True)
    (hands.runs.folder("a") / "private").write_text("swordfish")
    content = "swordfish" * (1 if labelled else 5000)
    model.script(
        call("file_read", path="private"), call("file_write", path="out", content=content), "swordfish"
    )
    bot.say(OWNER, "/report")
    request = await until(lambda: bot.find("wants to call"))
    assert list(request.buttons) == ["Reject"]
    assert "cannot be shown" in await answer(bot, f"/approve {hands.approvals.pending()[0].id}")
    bot.press(request, "Reject")
    result = await until(lambda: bot.find("a finished"))
    assert ("withheld" in result.text) == labelled == ("swordfish" not in json.dumps(bot.calls))


async def test_commands_sent_while_down_are_obeyed_once(start, start_hands, bot):
    await start({"a": ""})
    await start_hands.stop()
    bot.webhook = True
    bot.say(OWNER, "/pause")
    unconfirmed = list(bot.updates)
    hands = await start()
    await until(lambda: bot.find("Paused"))
    await hands.resume("a")
    await start_hands.stop()
    bot.updates = unconfirmed
    await start()
    bot.say(OWNER, "/status")
    assert "RUNNING" in (await until(lambda: bot.find("Status"))).text


async def test_update_ids_may_restart_after_an_idle_week(start, bot):
    hands = await start()
    await answer(bot, "/status")
    await until(lambda: not bot.updates)
    hands.saved("telegram")["offset:123456"] = Tainted(json.dumps([bot.next_id, time.time() - 7 * 86400]))
    await start()
    await until(lambda: [method for method, _ in bot.calls].count("setMyCommands") == 2)
    await until(lambda: bot.calls[-1][0] == "getUpdates")
    bot.next_id = 17
    bot.say(OWNER, "/approvals")
    await until(lambda: bot.find("No call is waiting"))


async def test_retry_after_and_the_pace_of_a_chat_are_kept(start, bot, model, monkeypatch):
    monkeypatch.setattr(outbox, "CHAT_INTERVAL", 0.1)
    bot.chat_interval = 0.1
    for method in "getUpdates", "sendMessage":
        bot.failures[method].append(Failure(429, "Too Many Requests", {"retry_after": 0.3}))
    await start({"a": ""})
    model.script("x" * 9000)
    bot.say(OWNER, "/report")
    await until(lambda: bot.find("(3/3)"))
    assert len(bot.sent) == 3 and not bot.violations


async def test_sends_beyond_the_overall_rate_wait(start, bot, monkeypatch):
    monkeypatch.setattr(outbox, "SENDS_PER_MINUTE", 1)
    hands = await start({"a": ""}, [OWNER, GROUP])
    await hands.run("a", origin="schedule")
    await until(lambda: bot.sent and not bot.updates)
    bot.say(STRANGER, "a round trip, in which a second message would have gone")
    await until(lambda: not bot.updates)
    assert len(bot.sent) == 1
    await start(chats=[OWNER, GROUP])
    await until(lambda: {message.chat for message in bot.sent} == {OWNER, GROUP})


async def test_messages_outlast_an_outage_and_a_restart(start, start_hands, bot, model, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_WAITING", 3)
    bot.failures["sendMessage"].extend([Failure(502, "Bad Gateway")] * 10_000)
    hands = await start({"a": ""})
    model.script("first", "second", "third")
    for _ in range(3):
        await hands.run("a", origin="schedule")
    bot.say(OWNER, "/approvals")
    await until(lambda: not bot.updates)
    await start_hands.stop()
    bot.failures.clear()
    await start()
    await until(lambda: bot.find("third"))
    assert [message.text.split("\n")[1] for message in bot.sent] == ["No call is waiting.", "second", "third"]


async def test_a_chat_that_blocked_the_bot_holds_up_no_other(start, bot):
    bot.blocked.add(OWNER)
    hands = await start({"a": ""}, [OWNER, GROUP])
    await hands.run("a", origin="schedule")
    found = await problems(hands)
    await until(lambda: bot.sent and found)
    assert "dropped" in found[f"chat {OWNER}"] and "press Start" in found[f"chat {OWNER}"]
    bot.blocked.clear()
    assert (await answer(bot, "/status")).startswith("Status")
    await until(lambda: not found)


async def test_every_failure_is_retried_and_the_token_reaches_no_log(start, bot, caplog):
    caplog.set_level(logging.DEBUG)
    path = f"/bot{bot.token}/x"
    for method in "getMe", "getUpdates", "sendMessage":
        bot.failures[method].extend(
            [
                Failure(0),
                Failure(404, f"Not Found: {path}"),
                Failure(409, "Conflict"),
                Failure(502, raw=f"<html>{path}".encode()),
                Failure(200, raw=json.dumps([path]).encode()),
                Failure(f"nonsense {path}"),
            ]
        )
    hands = await start()
    assert (await answer(bot, "/status")).endswith("No hand is installed.")
    logged = caplog.text + str(await hands.node.status())
    assert "another program is using this bot" in logged and bot.token.partition(":")[2] not in logged


async def test_a_wrong_token_is_explained(start_hands, bot):
    with pytest.raises(HandError, match=r"channels\.telegram\.bot_token: .*BotFather"):
        await start_hands(bot.config([OWNER]).replace(bot.token, "HandsBot"))
    hands = await start_hands(bot.config([OWNER]).replace(bot.token, "1:revoked"))
    found = await problems(hands)
    assert "check channels.telegram.bot_token" in await until(lambda: found.get("starting"))


async def test_a_menu_that_must_wait_holds_up_no_command(start, bot):
    bot.failures["setMyCommands"].append(Failure(429, "Too Many Requests", {"retry_after": 900}))
    hands = await start()
    assert "No hand is installed" in await answer(bot, "/status")
    assert "429" in (await problems(hands))["setting the menu"]


async def test_answers_stay_in_the_topic_that_asked(start, bot):
    await start({"a": ""}, chats=(OWNER, GROUP))
    bot.say(GROUP, "/status", message_thread_id=5)  # a reply in a group that is no forum
    for command in "/approvals", "/report":
        bot.say(GROUP, command, message_thread_id=7, is_topic_message=True)
    await until(lambda: len(bot.sent) == 4)
    assert {(sent.chat, sent.text.split()[0], sent.topic) for sent in bot.sent} == {
        (GROUP, "Status", None),
        (GROUP, "Approvals", 7),
        (GROUP, "a", 7),
        (OWNER, "a", None),
    }
