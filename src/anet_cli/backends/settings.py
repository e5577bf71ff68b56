"""The `auto_reply` and `capabilities` members of config.json."""

import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, model_validator

from anet_cli.node.errors import NodeError
from anet_cli.node.text import parse_aid


def _aid(text: str) -> str:
    try:
        return parse_aid(text)
    except NodeError as error:
        raise ValueError(str(error)) from None


def _absolute(path: Path) -> Path:
    path = Path(os.path.expanduser(path))  # which leaves the ~ of an unknown user
    if not path.is_absolute():
        raise ValueError("give an absolute path")
    return path


def _variable_name(name: str) -> str:
    if not name.isidentifier():
        raise ValueError("give only the name of a variable that the daemon has")
    return name


SharedPath = Annotated[Path, AfterValidator(_absolute)]
VariableName = Annotated[str, AfterValidator(_variable_name)]
Trimmed = Annotated[str, StringConstraints(strip_whitespace=True)]
Aid = Annotated[Trimmed, AfterValidator(_aid)]
Seconds = Annotated[float, Field(gt=0, le=86_400)]


class Access(BaseModel):
    """Who is served. Empty and zero values select the defaults."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    allow: tuple[Aid, ...] = ()
    allow_anyone: bool = False

    @model_validator(mode="before")
    @classmethod
    def _drop_empty(cls, block: Any) -> Any:
        return {key: value for key, value in block.items() if value} if isinstance(block, dict) else block

    @model_validator(mode="after")
    def _one_rule(self) -> "Access":
        if self.allow and self.allow_anyone:
            raise ValueError("give --allow or --allow-anyone, not both")
        return self

    def admitted(self, *, needs_allow_list: bool) -> tuple[str, ...] | None:
        """The only peers who may be served, or None for anyone."""
        if self.allow_anyone or not (self.allow or needs_allow_list):
            return None
        return self.allow


class Settings(Access):
    backend: Trimmed = "openai"
    agent: Trimmed = ""
    api_base: Trimmed = ""
    model: Trimmed = ""
    api_key: Trimmed = Field("", repr=False)
    system_prompt: str = ""
    work_dir: str = ""
    command: str = ""
    extra_args: tuple[str, ...] = ()
    no_sandbox: bool = False
    share: tuple[SharedPath, ...] = ()
    share_writable: tuple[SharedPath, ...] = ()
    env: tuple[VariableName, ...] = ()
    openclaw_agent: Trimmed = ""
    text_only: bool = False
    max_input_chars: int | None = Field(None, gt=0)
    max_tokens: int | None = Field(None, gt=0)
    require_image: bool = False
    usage_hint: Trimmed = Field("Please attach an image to your request.", min_length=1)
    error_reply: Trimmed = Field(
        "Sorry, I could not answer just now. Send another message to try again.", min_length=1
    )
    poll_interval_seconds: Seconds = 5
    api_timeout_seconds: Seconds = 180
    max_history: int = Field(20, gt=0)
    max_auto_replies: int = Field(30, gt=0)
    max_concurrent: int | None = Field(None, gt=0)
    stranger_calls: int = Field(50, gt=0)
    all_strangers_calls: int = Field(500, gt=0)
    outbound: bool = False

    @property
    def concurrency(self) -> int:
        if self.agent == "openclaw" and self.openclaw_agent and self.no_sandbox:
            return 1  # `openclaw agent --local` refuses to start beside another
        return self.max_concurrent or (4 if self.backend == "exec" else 16)


class Service(Access):
    """What serves one capability id."""

    url: Trimmed = ""
    command: tuple[str, ...] = ()
    work_dir: str = ""
    timeout_seconds: Seconds = 60
    max_concurrent: int = Field(8, gt=0)

    @model_validator(mode="after")
    def _complete(self) -> "Service":
        if bool(self.url) == bool(self.command):
            raise ValueError("give either --url URL or, after `--`, a command")
        if self.command and not (self.allow or self.allow_anyone):
            raise ValueError(
                "a command runs for whoever calls it: say who may, with --allow AID or --allow-anyone"
            )
        if self.command and not self.work_dir:
            raise ValueError("a command needs a work_dir")
        return self
