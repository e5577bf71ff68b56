import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support import run


@pytest.fixture
def verify(tmp_path):
    """Runs anet-verify in a scratch folder, after writing `files` there."""

    def call(*arguments, files=None, **options):
        for name, content in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content)
        ended = run("anet-verify", *arguments, cwd=tmp_path, **options)
        assert "Traceback" not in ended.stderr
        assert "a fault in anet-verify" not in ended.stderr
        return ended

    return call


@pytest.fixture
def reasons(verify):
    """The exit status, and the reason of each item by its source."""

    def call(*arguments, **options):
        ended = verify(*arguments, "--json", **options)
        return ended.returncode, {
            item["source"]: item["reason"] for item in json.loads(ended.stdout)["items"]
        }

    return call


@pytest.fixture
def stand_in_hub():
    """Answers each path from `answers`, a (status, body, headers) tuple, and 404 otherwise."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.path, dict(self.headers)))
            status, body, headers = server.answers.get(self.path, (404, b'{"reason": "unknown_aid"}', {}))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.requests, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        server.serve = lambda aid, kel: server.answers.update(
            {f"/agents/{aid}/kel": (200, json.dumps({"aid": aid, "kel": kel}).encode(), {})}
        )
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
