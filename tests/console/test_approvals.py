from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.model_server import ModelServer, call

from .steps import open_console

pytest.importorskip("anet_cli.hands")


def test_a_person_approves_one_call_and_denies_the_next(page, town, tmp_path):
    from tests.hands.helpers import llm_config, records, tools, write_hand

    with ModelServer() as model, ThreadPoolExecutor() as pool:
        (town.directory("keeper").path / "hands.toml").write_text(llm_config(model))
        node = town.node("keeper", register=False)
        manifest = tools("file_write") + '[guardrails]\nfile_write = "require_approval"'
        node.call("hand_install", path=str(write_hand(tmp_path, "scribe", manifest)))
        node.call("hand_activate", name="scribe")
        open_console(page, node)
        model.script(*(call("file_write", path=name, content="<b>") for name in ("yes", "no")), "finished")
        running = pool.submit(node.call, "hand_run", name="scribe")
        try:
            page.get_by_role("link", name="Approvals 1").click()
            cards = page.locator("main .card")
            expect(cards).to_contain_text(['scribe asks to run file_write{"path": "yes", "content": "<b>"}'])
            cards.get_by_role("button", name="Approve").dblclick()
            cards.nth(1).get_by_role("button", name="Deny").click()
            expect(cards.locator(".chip")).to_have_text(["approved", "denied"])
            assert running.result()["outcome"] == "ok"
        finally:
            node.stop()
    decided = [(record["outcome"], record["by"]) for record in records(node.directory, "approval")]
    assert decided == [("approved", "console"), ("denied", "console")]
