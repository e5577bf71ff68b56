"""Run auto-reply, the gateway and a tool call against a real model server. CI has only stand-ins.

    llama-server -m MODEL.gguf --port 8080 -c 2048
    python3 run.py python -m tools.try_model_server http://127.0.0.1:8080/v1 MODEL

It starts a hub and two nodes in a temporary folder, prints one line for each trial, and exits with 1 if
any failed. Give the server a context of at most 4,096 tokens, so that the large file does not fit.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import openai

from anet_cli.backends.settings import Settings
from tests.support import ROOT, run
from tests.support.network import Network

PATIENCE = 600  # seconds; a model on one core is slow
GATEWAY_KEY = "a-key-for-this-trial"
APOLOGY = Settings().error_reply
QUESTION = "What is the capital of France?"
ESSAY = "Write a long essay on the history of Rome."
IMAGE = min((ROOT / "docs" / "images").glob("*.png"))

HANDS_TOML = f"""
[server]
api_key = "{GATEWAY_KEY}"
port = 0

[llm]
default_provider = "real"
default_model = {{model}}

[llm.real]
base_url = {{url}}
timeout_secs = {PATIENCE}

[llm.short]
base_url = {{url}}
max_tokens = 8
"""
HANDS = {
    "talker": "[llm]\ntemperature = 0",
    "mumbler": '[llm]\nrecommended_provider = "short"\nrecommended_model = {model}',
    "reader": '[llm]\ntemperature = 0\n[dependencies]\nrequired = ["file_read"]',
}


class Trials:
    """Alice asks, and Bob answers with the model. A trial returns what it saw, or raises."""

    def __init__(self, network: Network, url: str, model: str) -> None:
        self.folder, self.url, self.model = network.folder, url, model
        quoted = {"url": json.dumps(url), "model": json.dumps(model)}
        (network.directory("bob").path / "hands.toml").write_text(HANDS_TOML.format(**quoted))
        self.alice, self.bob = network.node("alice"), network.node("bob")
        for name, manifest in HANDS.items():
            (package := self.folder / name).mkdir()
            (package / "HAND.toml").write_text(f'[hand]\nname = "{name}"\n{manifest.format(**quoted)}')
            (package / "system.md").write_text("You are a helpful assistant.")
            self.bob.call("hand_install", path=str(package))
            self.bob.call("hand_activate", name=name)
        port = self.bob.call("hand_list")["ports"]["gateway"]
        self.gateway = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key=GATEWAY_KEY)

    def auto_reply_ends_in_a_verified_receipt(self) -> str:
        self._turn_on()
        ending = self._alice("delegate", self.bob.aid, QUESTION, "--wait", "--until-end")
        assert ending["status"] == "done", ending["thread"]
        self._verify(ending["result"])
        return _answer(ending)

    def a_cut_off_reply_is_neither_sent_nor_signed(self) -> str:
        self._turn_on("--max-tokens", "8")
        ending = self._alice("delegate", self.bob.aid, ESSAY, "--wait", "--until-end")
        assert ending["status"] == "failed" and "result" not in ending, ending["thread"]
        assert _said(ending)[0] == APOLOGY, _said(ending)
        return self._logged("finish_reason length")

    def an_image_does_not_stop_a_text_only_model(self) -> str:
        self._turn_on()
        return _answer(self._alice("delegate", self.bob.aid, QUESTION, "--attach", IMAGE, "--wait"))

    def a_file_larger_than_the_context_is_cut(self) -> str:
        self._turn_on("--max-tokens", "60")  # a small model may go on with the list instead of answering
        rows = (f"Plant {number} was watered on day {number % 7}.\n" for number in range(2000))
        (file := self.folder / "plants.txt").write_text("".join(rows))
        ix = self._alice("delegate", self.bob.aid, "Here is a file. Say OK.", "--attach", file, "--wait")
        self._alice("message", ix["interaction_id"], QUESTION)
        answer = _answer(self._alice("wait", ix["interaction_id"]))
        return f"{answer} / {self._logged('asking again with less text')}"

    def roles_alternate_after_two_messages_and_a_full_history(self) -> str:
        self.bob.call("autoreply_off")
        ix = self._alice("delegate", self.bob.aid, "Hello.")["interaction_id"]
        self._alice("message", ix, "What is 1 + 1?")
        self._turn_on("--max-history", "2", "--system-prompt", "Answer in one short sentence.")
        _answer(self._alice("wait", ix))
        self._alice("message", ix, QUESTION)  # the history now begins with Bob's turn
        return _answer(self._alice("wait", ix))

    def the_gateway_answers_with_evidence(self) -> str:
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": QUESTION}]
        answer = self.gateway.chat.completions.create(model="talker", messages=messages)
        self._verify(answer.evidence)
        return answer.choices[0].message.content

    def the_gateway_fails_a_cut_off_answer(self) -> str:
        try:
            self.gateway.chat.completions.create(
                model="mumbler", messages=[{"role": "user", "content": ESSAY}]
            )
        except openai.InternalServerError as error:
            assert json.loads(error.body["evidence"]["result"])["status"] == "failed"
            assert "finish_reason length" in error.body["message"], error.body["message"]
            return error.body["message"]
        raise AssertionError("the gateway passed it on")

    def a_hand_calls_a_tool(self) -> str:
        folder = Path(self.bob.call("hand_status", name="reader")["folder"])
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "note.txt").write_text(note := "The door code is 4711.")
        request = "Read the file note.txt and tell me the door code."
        ended = json.loads(self.bob.run("hand", "run", "reader", request, timeout=PATIENCE).stdout)
        trace = self.bob.call("hand_trace", id=ended["id"])["messages"]
        results = [message["content"] for message in trace if message["role"] == "tool"]
        assert note in results and ended["outcome"] == "ok", trace[2:] or ended
        assert self.bob.run("verify", ended["id"]).returncode == 0
        return ended["reply"]

    def _turn_on(self, *flags: str) -> None:
        server = "--api-base", self.url, "--model", self.model, "--api-timeout", PATIENCE
        self.bob.run("autoreply", "set", *server, *flags, check=True)

    def _alice(self, *arguments: object) -> dict:
        return json.loads(self.alice.run(*arguments, timeout=PATIENCE).stdout)

    def _verify(self, record: dict) -> None:
        (file := self.folder / "record.json").write_text(json.dumps(record))
        verdict = run("anet-verify", file, "--provider", self.bob.aid)
        assert verdict.returncode == 0, verdict.stdout + verdict.stderr

    def _logged(self, words: str) -> str:
        lines = [line for line in self.bob.directory.log_file.read_text().splitlines() if words in line]
        assert lines, f"the log does not say {words!r}"
        return lines[-1]


def _said(waited: dict) -> list[str]:
    messages = waited["thread"]["messages"]
    return [each["body"] for each in messages if (each["from"], each["kind"]) == ("them", "text")]


def _answer(waited: dict) -> str:
    answer = _said(waited)[-1]
    assert answer != APOLOGY, "auto-reply failed"
    return answer


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("url", help="the API base, ending in /v1")
    parser.add_argument("model")
    parser.add_argument("--only", default="", metavar="TEXT", help="run the trials with this in their name")
    arguments = parser.parse_args()
    names = [name for name in vars(Trials) if not name.startswith("_") and arguments.only in name]
    if not names:
        parser.error("no trial has that in its name")
    failures = 0
    with tempfile.TemporaryDirectory() as folder, Network(Path(folder)) as network:
        trials = Trials(network, arguments.url, arguments.model)
        for name in names:
            started = time.monotonic()
            try:
                verdict, seen = "ok", getattr(trials, name)()
            except Exception as error:
                verdict, seen = "FAILED", repr(error)
                failures += 1
            print(f"{verdict:6} {name} ({time.monotonic() - started:.0f} s): {seen[:300]!r}", flush=True)
        if failures:
            print(trials.bob.directory.log_file.read_text(), file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
