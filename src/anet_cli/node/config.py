"""config.json, in the layout of a Go node. Members that are not known here are kept."""

import json
from pathlib import Path

from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from anet_cli.node.errors import NodeError
from anet_cli.node.feed import Change, Feed
from anet_cli.node.home import write_private


class Config(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True, strict=True)

    control_addr: str = ""
    hub_url: str = ""
    name: str = ""
    caps: list[str] | None = None
    summary: str = ""
    readme: str = ""
    pricing: str = ""
    accept_delegations: bool = True
    guest_messages: int = 5
    stranger_quota_mib: NonNegativeInt = 256
    all_strangers_quota_mib: NonNegativeInt = 2048
    delegation_quota_mib: NonNegativeInt = 1024

    def changed(self, **changes: object) -> "Config":
        return _validate(self.model_dump(exclude_unset=True) | changes)

    def save(self, path: Path) -> None:
        text = json.dumps(self.model_dump(exclude_unset=True), indent=2, ensure_ascii=False)
        write_private(path, f"{text}\n".encode(errors="backslashreplace"))


class ConfigFile:
    def __init__(self, path: Path, feed: Feed) -> None:
        self._path, self.feed = path, feed
        self.config = load_config(path)

    def change(self, **changes: object) -> None:
        """Save these members; None removes one. Edits made to the file meanwhile stay."""
        saved = load_config(self._path) if self._path.exists() else self.config
        saved.changed(**changes).save(self._path)
        self.config = self.config.changed(**changes)
        self.feed.announce(Change("settings", ""))


def load_config(path: Path) -> Config:
    try:
        members = json.loads(path.read_bytes())
        if isinstance(members, dict):
            return _validate(members)
        fault = "it is not a JSON object"
    except FileNotFoundError:
        return Config()
    except ValidationError as error:
        fault = describe(error)
    except (ValueError, RecursionError) as error:
        fault = f"it is not valid JSON: {error}"
    raise NodeError(f"cannot use {path}: {fault}; correct the file or move it away")


def describe(error: ValidationError, *, as_flags: bool = False) -> str:
    """Name each wrong member, or the flag that sets it, without its value, which may be a secret."""
    problems = []
    for fault in error.errors():
        key, unknown = ".".join(map(str, fault["loc"])), fault["type"] == "extra_forbidden"
        if key and as_flags:
            key = "--" + str(fault["loc"][0]).removesuffix("_seconds").replace("_", "-")
        reason = "unknown key" if unknown else fault["msg"].removeprefix("Value error, ")
        problems.append(f"{key}: {reason}" if key else reason)
    return "; ".join(problems)


def _validate(members: dict[str, object]) -> Config:
    return Config.model_validate({name: value for name, value in members.items() if value is not None})
