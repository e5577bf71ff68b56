"""A local stand-in for an OpenAI-compatible service. It runs in threads, so any test or process can call it.

    with ModelServer() as model:              # or import the `model` fixture
        model.script(Failure(429), call("add", a=1, b=2), "three")
        ...                                   # point the product at model.url
        assert model.requests[-1].body["messages"][-1]["role"] == "tool"

An answer is text, a `call(...)` or a list of them, a Choice, a Failure, or a function from the request's
body to one of these, which may block. When the script is used up, `default` answers.
Like the strictest real servers, it refuses roles that do not alternate and a schema without `properties`.
"""

import hashlib
import json
import re
import threading
import uuid
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

ERROR_TEXT = "private detail from the model service"


class Failure(NamedTuple):
    """Any raw answer. Status 0 drops the connection."""

    status: int
    headers: dict | None = None
    body: bytes = json.dumps({"error": {"message": ERROR_TEXT, "type": "server_error"}}).encode()


class Choice(NamedTuple):
    """A completion spelled out."""

    content: object
    finish_reason: str | None = "stop"
    more: dict | None = None  # members of the message
    usage: tuple = (10, 5)
    fingerprint: str = "stand-in"


def refusal(status, message):
    return Failure(status, body=json.dumps({"error": {"message": message}}).encode())


class Request(NamedTuple):
    path: str
    headers: dict  # names in lower case
    body: dict


class Gate:
    """An answer that is held back until `open()`; `entered.acquire(timeout=…)` waits for one caller."""

    def __init__(self, answer):
        self.answer, self.entered, self._opened = answer, threading.Semaphore(0), threading.Event()
        self.open = self._opened.set

    def __call__(self, body):
        self.entered.release()
        self._opened.wait(120)
        return self.answer


def call(tool, /, **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}


def echo(body):
    return f"echo: {body['messages'][-1]['content']}"


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, default=echo, *, key=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.default, self.key = default, key
        self.requests = []
        self.answers = deque()

    def script(self, *answers):
        self.answers.extend(answers)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def answer(self, request):
        self.requests.append(request)
        path, body = request.path.partition("?")[0], request.body
        if self.key and request.headers.get("authorization") != f"Bearer {self.key}":
            return Failure(401)
        if path not in ("/v1/chat/completions", "/v1/embeddings"):
            return Failure(404)
        if not body.get("model") or (path != "/v1/embeddings" and not _valid_chat(body)):
            return Failure(400)
        try:
            answer = self.answers.popleft()
        except IndexError:
            answer = "" if path == "/v1/embeddings" else self.default
        while callable(answer):
            answer = answer(body)
        if isinstance(answer, Failure):
            return answer
        return _embeddings(body) if path == "/v1/embeddings" else _completion(body, answer)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = self.server.answer(Request(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
        status, headers, data = (
            answer if isinstance(answer, Failure) else (200, {}, json.dumps(answer).encode())
        )
        if not status:
            self.close_connection = True
            return
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **(headers or {}),
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True  # the caller gave up

    def log_message(self, *arguments):
        pass


def _valid_chat(body):
    """The real service refuses an empty tool list, and tool calls and results that do not pair up."""
    waiting = set()
    for message in body.get("messages") or ():
        if message["role"] == "tool":
            if message.get("tool_call_id") not in waiting:
                return False
            waiting.remove(message["tool_call_id"])
        elif waiting:
            return False
        else:
            waiting = {tool_call["id"] for tool_call in message.get("tool_calls") or ()}
    schemas = [tool["function"]["parameters"] for tool in body.get("tools") or ()]
    usable_tools = body.get("tools") != [] and all("properties" in schema for schema in schemas)
    return not waiting and usable_tools and _alternates(body.get("messages") or ())


def _alternates(messages):
    roles = "".join(message["role"][0] for message in messages)
    return re.fullmatch(r"s?u(a(u|t+))*a?", roles)


def _completion(body, answer):
    if isinstance(answer, str):
        answer = Choice(answer)
    elif not isinstance(answer, Choice):
        answer = Choice(None, "tool_calls", {"tool_calls": answer if isinstance(answer, list) else [answer]})
    message = {"role": "assistant", "content": answer.content, **(answer.more or {})}
    read, written = answer.usage
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": 1_800_000_000,
        "model": body["model"],
        "system_fingerprint": answer.fingerprint,
        "choices": [{"index": 0, "message": message, "finish_reason": answer.finish_reason}],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
    }


def embedding(text):
    return [byte / 256 for byte in hashlib.sha256(str(text).encode()).digest()[:8]]


def _embeddings(body):
    texts = body["input"] if isinstance(body["input"], list) else [body["input"]]
    return {
        "object": "list",
        "model": body["model"],
        "data": [{"object": "embedding", "index": i, "embedding": embedding(t)} for i, t in enumerate(texts)],
        "usage": {"prompt_tokens": len(texts), "total_tokens": len(texts)},
    }


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server
