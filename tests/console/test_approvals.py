from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.support.console import open_console
from tests.support.model_server import ModelServer, call

pytest.importorskip("anet_cli.hands")


def test_a_person_reads_the_arguments_decides_and_sees_what_came_of_it(page, town, tmp_path):
    from tests.support.hands import llm_config, records, tools, write_hand

    with ModelServer() as model, ThreadPoolExecutor() as pool:
        (town.directory("keeper").path / "hands.toml").write_text(llm_config(model))
        node = town.node("keeper", register=False)
        manifest = tools("file_write") + '[guardrails]\nfile_write = "require_approval"'
        node.call("hand_install", path=str(write_hand(tmp_path, "scribe", manifest)))
        node.call("hand_activate", name="scribe")
        open_console(page, node)
        content = 'Dear "Bob",\r\n<b>C:\\temp</b>'
        model.script(
            call("file_write", path="yes", content=content),
            call("file_write", path="no", content="", more={"ids": [2**64 + 1, "1"]}),
            call("file_write", path="../outside", content="x"),
            "finished",
        )
        running = pool.submit(node.call, "hand_run", name="scribe")
        try:
            page.get_by_role("link", name="Approvals 1").click()
            cards = page.locator("main .card")
            expect(cards.locator("dt")).to_have_text(["path", "content"])
            assert cards.locator("pre").all_text_contents() == ["yes", content.replace("\r", "")]
            cards.get_by_role("button", name="Approve").dblclick()
            expect(cards.nth(1).locator("dd code")).to_have_text(['""', str(2**64 + 1)])
            cards.nth(1).get_by_role("button", name="Deny").click()
            cards.nth(2).get_by_role("button", name="Approve").click()
            expect(cards.nth(0)).to_contain_text("The call succeeded")
            expect(cards.nth(2)).to_contain_text("A guard refused the call")
            decisions = [f"{decision} in the console" for decision in ("Approved", "Denied", "Approved")]
            expect(cards.locator(".chip")).to_have_text(decisions)
            page.reload()
            expect(page.locator(".earlier .chip")).to_have_text(decisions[::-1])
            assert running.result()["outcome"] == "ok"
        finally:
            node.stop()
    decided = [(record["outcome"], record["by"]) for record in records(node.directory, "approval")]
    assert decided == [("approved", "console"), ("denied", "console"), ("approved", "console")]
