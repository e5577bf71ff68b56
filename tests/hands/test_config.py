import re
from datetime import datetime

import pytest

from anet_cli.hands.config import load_config
from anet_cli.hands.errors import HandError
from anet_cli.hands.package.reader import parse_package
from anet_cli.hands.package.schedule import next_run, utc
from anet_evidence.testing import make_identity
from tests.support import ROOT

DOCUMENTED = """
[server]
host = "127.0.0.1"
port = 4200
dashboard = true
[llm]
default_provider = "one"
default_model = "m"
[llm.one]
api_key = "${ONE}"
base_url = "https://one.example/v1/"
[llm.routing]
complexity_threshold = 0.7
fallback_provider = "one"
fallback_model = "f"
[security]
sandbox_enabled = true
audit_trail = true
rate_limit_rpm = 60
[channels]
default_channel = "telegram"
[mcp.servers.files]
command = "files"
args = ["--root=${ROOT}/x", "$${literal}", "$5"]
[hands]
digest = { enabled = true, schedule = "15 7 * * *" }
"""


def load(folder, text, encoding="utf-8"):
    (folder / "hands.toml").write_text(text, encoding=encoding)
    return load_config(folder)


@pytest.mark.parametrize("saved", [DOCUMENTED, "\ufeff" + DOCUMENTED.replace("\n", "\r\n")])
def test_documented_layout_with_variables(tmp_path, monkeypatch, saved):
    monkeypatch.setenv("ONE", 'quote"and${ROOT}')
    monkeypatch.setenv("ROOT", "/srv/files")
    config = load(tmp_path, saved)
    assert config.llm.providers["one"].api_key.get_secret_value() == 'quote"and${ROOT}'
    assert config.mcp.servers["files"].args == ["--root=/srv/files/x", "${literal}", "$5"]
    assert config.hands["digest"].schedule == "15 7 * * *"
    assert 'quote"and${ROOT}' in config.secrets()
    assert "/srv/files" not in config.secrets()
    assert "quote" not in repr(config)


LLM = '[llm]\ndefault_provider = "a"\ndefault_model = "m"\n'
ERRORS = {
    "[server\n": "line 1",
    '[default_model]\nprovider = "groq"': r"(?s)OpenFang's config.toml.*default_model: \[llm\]",
    "[channels.telegram]\nallowed_users = []": "allowed_users: allowed_chat_ids",
    '[server]\nport = "many"': "server.port",
    "[server]\nprot = 1": "server.prot: unknown key",
    '[server]\nhost = "0.0.0.0"': "server.host: the gateway listens on loopback only",
    '[server]\napi_key = "${NO_SUCH_VARIABLE}"': "server.api_key: the environment variable NO_SUCH_VARIABLE",
    '[server]\napi_key = "${A-B}"': "server.api_key: write",
    "[security]\naudit_trail = false": "security.audit_trail",
    "[security]\nsandbox_enabled = false": "security.sandbox_enabled",
    LLM: r"default_provider needs a table \[llm.a\]",
    LLM + '[llm.a]\nbase_url = "localhost:80"': "llm.a.base_url",
    LLM + 'defualt_model = "x"': "llm.defualt_model",
    "[mcp.servers.a]\nargs = []": "mcp.servers.a: give either command or url",
    '[taint.files]\n"a" = "Secret"': "taint.files.a: Input should be 'ApiKey'",
    '[taint.release]\nnetwork = ["ApiKey"]': "taint.release: ApiKey and Password cannot",
    '[approval]\nrequire_approval = ["*a*"]': "approval.require_approval.0",
    '[wasm]\ntrusted_signers = ["bafyrei…"]': "wasm.trusted_signers.0: .* is not an AID",
    '[hands.a]\ntimezone = "Mars/Olympus"': "hands.a.timezone",
    '[hands.a]\nschedule = "61 * * * *"': "hands.a.schedule: bad minute",
    '[hands.a]\nschedule = "0 0 * * 8"': "hands.a.schedule: bad day-of-week",
    '[hands.a]\nschedule = "0 0 30 2 *"': "hands.a.schedule",
    '[hands.a]\nschedule = "* * * * * *"': "hands.a.schedule: wrong number of fields",
}


@pytest.mark.parametrize(("text", "message"), ERRORS.items())
def test_an_error_names_its_key(tmp_path, text, message):
    with pytest.raises(HandError, match=message):
        load(tmp_path, text)


def test_an_error_never_quotes_a_value(tmp_path):
    with pytest.raises(HandError, match="apikey") as error:
        load(tmp_path, '[server]\napikey = "hunter2"\napi_key = ["hunter2"]')
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("page", ["hands.md", "hand-packages.md", "hand-channels.md"])
def test_the_examples_in_the_docs_load(tmp_path, page):
    examples = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/reference" / page).read_text(), re.DOTALL)
    assert examples
    for example in examples:
        if "[hand]" in example:
            assert parse_package({"HAND.toml": example, "system.md": "Go."}).schedule
        else:
            filled = example.replace("bafyrei…", make_identity().aid).replace("${TELEGRAM_BOT_TOKEN}", "1:a")
            assert load(tmp_path, filled.replace("${", "$${")).model_fields_set


def test_a_stray_space_does_not_disarm_a_pattern(tmp_path):
    assert load(tmp_path, '[taint.files]\n"private " = "Password"').taint.files == {"private": "Password"}


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(HandError, match="save it as UTF-8"):
        load(tmp_path, "[server]", encoding="utf-16")


async def test_an_error_stops_the_start_rather_than_running_on_defaults(start_hands, tmp_path):
    with pytest.raises(HandError, match=r"hands\.toml: approval\.timeout_secs"):
        await start_hands('[approval]\ntimeout_secs = "soon"')
    for text in ('[approval]\nrequire_approval = ["file_writ"]', '[taint.tools]\nfile_writ = "Password"'):
        with pytest.raises(HandError, match="file_writ matches no tool"):
            await start_hands(text)
    with pytest.raises(HandError, match=r"hands\.a\.folder: it must not contain"):
        await start_hands(f'[hands.a]\nfolder = "{tmp_path}"')


@pytest.mark.parametrize(
    ("schedule", "zone", "after", "expected"),
    [
        ("0 9 * * 1", "UTC", "2026-04-01T00:00:00Z", "2026-04-06T09:00:00Z"),  # a Monday
        ("0 9 * * 0", "UTC", "2026-04-01T00:00:00Z", "2026-04-05T09:00:00Z"),
        ("0 9 * * 7", "UTC", "2026-04-01T00:00:00Z", "2026-04-05T09:00:00Z"),
        ("0 9 * * *", "Asia/Tokyo", "2026-04-01T00:00:00Z", "2026-04-02T00:00:00Z"),
        # 02:30 comes twice on 25 October, and not at all on 29 March.
        ("30 2 * * *", "Europe/Paris", "2026-10-25T00:30:00Z", "2026-10-26T01:30:00Z"),
        ("30 2 * * *", "Europe/Paris", "2026-10-25T01:10:00Z", "2026-10-26T01:30:00Z"),
        ("30 2 * * *", "Europe/Paris", "2026-03-28T12:00:00Z", "2026-03-29T01:00:00Z"),
    ],
)
def test_next_run(schedule, zone, after, expected):
    assert utc(next_run(schedule, zone, int(datetime.fromisoformat(after).timestamp() * 1000))) == expected


@pytest.mark.parametrize("folder", ["home", "home/ids", "home/ids/other", "node/attachments"])
async def test_a_hands_folder_is_away_from_every_identity(start_hands, tmp_path, monkeypatch, folder):
    monkeypatch.setenv("ANET_HOME", str(tmp_path / "home"))
    with pytest.raises(HandError, match=r"hands\.a\.folder: "):
        await start_hands(f'[hands.a]\nfolder = "{tmp_path / folder}"')
