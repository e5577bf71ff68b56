"""hands.toml: one file in the node's data directory. Any error in it stops the start."""

import os
import re
from collections.abc import Iterator
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from anet_cli.backends.settings import Aid, Trimmed
from anet_cli.common.urls import http_url
from anet_cli.hands import FILE_NAME
from anet_cli.hands.documents import Name, parse_toml, read_text, validate
from anet_cli.hands.errors import HandError
from anet_cli.hands.guards.taint import Label, Sink
from anet_cli.hands.package.schedule import Schedule, Timezone

_OPENFANG_KEYS = {
    "api_listen": "[server] host and port",
    "api_key": "[server] api_key",
    "default_model": '[llm] default_provider and default_model; [llm.NAME] base_url, api_key = "${VAR}"',
    "fallback_providers": "[llm.routing] fallback_provider and fallback_model",
    "mcp_servers": "[mcp.servers.NAME] command and args, or url",
    "include": "the included files' keys, in this one file",
    "approval.auto_approve": "nothing; only the calls that require_approval names are held",
    "channels.telegram.bot_token_env": 'bot_token = "${VAR}"',
    "channels.telegram.allowed_users": "allowed_chat_ids, which names chats and not senders",
}


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context or "", os.path.expanduser(path))


def _one_star(grant: str) -> str:
    if grant.count("*") > 1:
        raise ValueError("a pattern is exact text or has one *")
    return grant


def _url(text: str) -> str:
    return http_url(text, allow_password=True, allow_query=True)


def _base_url(text: str) -> str:
    return _url(text).rstrip("/")


LocalPath = Annotated[Path, AfterValidator(_beside_the_file)]
Grant = Annotated[Trimmed, AfterValidator(_one_star)]
Url = Annotated[str, AfterValidator(_url)]  # called as it stands: /mcp/ and /mcp may differ
BaseUrl = Annotated[str, AfterValidator(_base_url)]  # paths are added to it
Seconds = Annotated[float, Field(gt=0, le=7 * 86400)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class ServerConfig(Section):
    """The gateway, which listens only when it has a key."""

    host: str = "127.0.0.1"
    port: int = Field(default=4200, ge=0, le=65535)
    api_key: SecretStr | None = Field(default=None, min_length=1)
    delegation_timeout_secs: Seconds = 300
    dashboard: bool = True  # part of the layout; the node's console is always there

    @field_validator("host")
    @classmethod
    def _loopback(cls, host: str) -> str:
        if host != "localhost" and not ip_address(host).is_loopback:
            raise ValueError("the gateway listens on loopback only; use 127.0.0.1")
        return host


class SecurityConfig(Section):
    sandbox_enabled: Literal[True] = True
    audit_trail: Literal[True] = True
    rate_limit_rpm: int = Field(default=60, gt=0)


class ProviderConfig(Section):
    base_url: BaseUrl
    api_key: SecretStr | None = None
    timeout_secs: Seconds = 180
    text_only: bool = False
    max_input_chars: int | None = Field(default=None, gt=0)
    max_tokens: int | None = Field(default=None, gt=0)


class RoutingConfig(Section):
    complexity_threshold: float = Field(default=0.7, ge=0, le=1)
    complex_provider: str | None = None
    complex_model: str | None = None
    fallback_provider: str | None = None
    fallback_model: str | None = None


class LlmConfig(Section):
    """Every table under [llm] other than `routing` is a provider."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, ProviderConfig] = Field(init=False)

    default_provider: str
    default_model: str = Field(min_length=1)
    routing: RoutingConfig = Field(default_factory=RoutingConfig)

    @property
    def providers(self) -> dict[str, ProviderConfig]:
        return self.__pydantic_extra__

    @model_validator(mode="after")
    def _providers_exist(self) -> Self:
        for key, name in {
            "default_provider": self.default_provider,
            "routing.complex_provider": self.routing.complex_provider,
            "routing.fallback_provider": self.routing.fallback_provider,
        }.items():
            if name is not None and name not in self.providers:
                raise ValueError(f"{key} needs a table [llm.{name}] with a base_url")
        return self


class TelegramConfig(Section):
    bot_token: SecretStr
    allowed_chat_ids: list[int] = []
    api_url: BaseUrl = "https://api.telegram.org"

    @field_validator("bot_token")
    @classmethod
    def _token(cls, token: SecretStr) -> SecretStr:
        if not re.fullmatch(r"\d+:[\w-]+", text := token.get_secret_value().strip(), re.ASCII):
            raise ValueError("a token is digits, a colon and letters; copy it again from @BotFather")
        return SecretStr(text)


class ChannelsConfig(Section):
    default_channel: Literal["telegram"] = "telegram"
    telegram: TelegramConfig | None = None


class McpServerConfig(Section):
    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    url: Url | None = None
    headers: dict[str, SecretStr] = {}
    timeout_secs: Seconds = 30
    trusted: bool = False  # may be given labelled data
    aliases: dict[Name, str] = {}  # the name that a hand asks for -> the server's name for the tool
    # None counts as every operation: nothing says what another program's tools do.
    operations: list[Literal["file_write", "web_automation", "external_api_call"]] | None = None

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either command or url")
        return self


class McpConfig(Section):
    servers: dict[Name, McpServerConfig] = {}


class Capabilities(Section):
    network: list[Grant] = []
    file_read: list[Grant] = []
    file_write: list[Grant] = []
    memory_read: list[Grant] = []
    memory_write: list[Grant] = []
    env_read: list[Grant] = []


class ModuleConfig(Section):
    path: LocalPath
    description: str = ""
    parameters: dict[str, Any] = {"type": "object"}
    fuel: int = Field(10_000_000, gt=0, lt=1 << 63)
    timeout_secs: Seconds = 30
    max_memory_bytes: int = Field(16 << 20, gt=0, le=1 << 32)
    capabilities: Capabilities = Field(default_factory=Capabilities)


class WasmConfig(Section):
    trusted_signers: list[Aid] = []
    modules: dict[Name, ModuleConfig] = {}


class ApprovalConfig(Section):
    require_approval: list[Grant] = []
    timeout_secs: Seconds = 300


class TaintConfig(Section):
    """Each source maps a pattern to the label of whatever comes from there."""

    files: dict[Grant, Label] = {}
    tools: dict[Grant, Label] = {}
    release: dict[Sink, list[Label]] = {}

    @field_validator("release")
    @classmethod
    def _no_credentials(cls, release: dict[Sink, list[Label]]) -> dict[Sink, list[Label]]:
        if any({Label.API_KEY, Label.PASSWORD}.intersection(labels) for labels in release.values()):
            raise ValueError("ApiKey and Password cannot be released")
        return release


class HandConfig(Section):
    enabled: bool | None = None
    schedule: Schedule | None = None
    timezone: Timezone | None = None
    settings: dict[str, Any] = {}
    tools: list[Grant] = []
    folder: LocalPath | None = None
    private_hosts: list[Grant] = []


class Config(Section):
    server: ServerConfig = Field(default_factory=ServerConfig)
    security: SecurityConfig = Field(default_factory=SecurityConfig)
    llm: LlmConfig | None = None
    channels: ChannelsConfig = Field(default_factory=ChannelsConfig)
    mcp: McpConfig = Field(default_factory=McpConfig)
    wasm: WasmConfig = Field(default_factory=WasmConfig)
    approval: ApprovalConfig = Field(default_factory=ApprovalConfig)
    taint: TaintConfig = Field(default_factory=TaintConfig)
    hands: dict[Name, HandConfig] = {}

    def hand(self, name: str) -> HandConfig:
        return self.hands.get(name) or HandConfig()

    def secrets(self) -> list[str]:
        """Every key in this file, and every variable whose name says that it holds one."""
        return [*_secrets(self.model_dump()), *_secrets(dict(os.environ))]


def _secrets(table: dict[str, Any]) -> Iterator[str]:
    for name, value in table.items():
        if isinstance(value, SecretStr):
            yield value.get_secret_value().removeprefix("Bearer ").strip()
        elif isinstance(value, str) and re.search("(KEY|TOKEN|SECRET|PASSWORD|_PAT)$", name):
            yield value.strip()
        elif isinstance(value, dict):
            yield from _secrets(value)


def _expand(value: Any, path: Path, key: str = "") -> Any:
    def variable(match: re.Match[str]) -> str:
        if match[0] == "$${":
            return "${"
        if not match[1]:
            raise HandError(f"{path}: {key}: write ${{NAME}} for a variable, or $${{ for a literal ${{")
        if not os.environ.get(match[1]):
            raise HandError(f"{path}: {key}: the environment variable {match[1]} is not set")
        return os.environ[match[1]]

    if isinstance(value, dict):
        return {name: _expand(item, path, f"{key}.{name}".lstrip(".")) for name, item in value.items()}
    if isinstance(value, list):
        return [_expand(item, path, key) for item in value]
    return re.sub(r"\$\$\{|\$\{(?:(\w+)\})?", variable, value) if isinstance(value, str) else value


def _refuse_openfang_keys(data: dict[str, Any], path: Path) -> None:
    """The release's config.toml is another dialect, and "unknown key" would not say what to write."""
    changes = []
    for place, replacement in _OPENFANG_KEYS.items():
        value: Any = data
        for key in place.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            changes.append(f"\n  {place}: {replacement}")
    if changes:
        raise HandError(
            f"{path} is written like OpenFang's config.toml. Start from the file that `anet hand init` "
            f"writes, and carry over:{''.join(changes)}"
        )


def load_config(data_dir: Path) -> Config:
    """The defaults when there is no file. Raises HandError, naming the key, when there is a bad one."""
    path = data_dir / FILE_NAME
    data = parse_toml(read_text(path), path) if os.path.lexists(path) else {}
    _refuse_openfang_keys(data, path)
    return validate(Config, _expand(data, path), path, data_dir)
