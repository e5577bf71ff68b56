import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from anet_cli.common.loopback import post_json
from anet_cli.common.tokens import bears_token, is_token, new_token, read_token
from anet_cli.common.urls import http_url


@pytest.mark.parametrize(
    "url", ["http://127.0.0.1:8088", "HTTPS://hub.example/a/", "http://[::1]:1", "http://bücher.example"]
)
def test_an_address_is_kept_without_the_space_around_it(url):
    assert http_url(f" {url}\r\n") == url


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("hub.example", "starts with http"),
        ("file:///secret", "starts with http"),
        *((f"http://{host}", "valid host") for host in ("", "h:0", "h:65536", "h:x", "[::1", "a b", "a..b")),
        ("http://h/\x1b[2J", "valid host"),
        ("http://me:secret@h", "password"),
        ("http://h/?key=secret", "query"),
    ],
)
def test_a_bad_address_gets_its_cause_and_is_not_quoted(url, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        http_url(url)
    assert "secret" not in str(refusal.value)


def test_a_password_and_a_query_pass_where_they_are_allowed():
    url = "https://me:secret@h/v1?key=secret"
    assert http_url(url, allow_password=True, allow_query=True) == url


def test_only_the_token_itself_opens():
    token = new_token()
    assert bears_token(f"Bearer {token}", token) and bears_token(f"bearer  {token} ", token)
    for header in "", token, f"Basic {token}", f"Bearer {token[:-1]}", f"Bearer {token}0", "Bearer é\udcff":
        assert not bears_token(header, token)
    assert not is_token("", "")


def test_a_token_file_may_come_from_an_editor(tmp_path):
    file, token = tmp_path / "token", new_token()
    file.write_bytes(f"\ufeff{token}\r\n".encode())
    assert read_token(file) == token
    for content in b"", b"short", b"two words, and long enough", b"\xff" * 20:
        file.write_bytes(content)
        assert read_token(file) is None


@pytest.mark.parametrize("reply", [b"SSH-2.0\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{}", b""])
def test_half_an_answer_is_no_answer(reply):
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        call = pool.submit(post_json, address, "/status", b"{}", token="t", timeout=10)
        with server.accept()[0] as connection:
            connection.sendall(reply)
            connection.shutdown(socket.SHUT_WR)
            with pytest.raises(OSError):
                call.result()
