"""The two layouts of HAND.toml, as far as we act on them."""

import json
import os
import shutil
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from anet_cli.hands.documents import Name
from anet_cli.hands.errors import HandError
from anet_cli.hands.package.schedule import Schedule

Rule = Literal["allow", "require_approval", "deny"]


class Table(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Option(Table):
    value: str
    label: str


class Setting(Table):
    key: str
    label: str
    setting_type: Literal["select", "text", "toggle"]
    default: Any = ""
    options: list[Option] = []

    def check(self, value: Any) -> None:
        choices = {
            "select": [option.value for option in self.options],
            "toggle": ["true", "false", "1", "0"],
        }.get(self.setting_type)
        if choices and _as_text(value) not in choices:
            raise HandError(f"the setting {self.key} must be one of: {', '.join(choices)}")

    def shown(self, values: Mapping[str, Any]) -> str:
        value = values.get(self.key, self.default)
        text = "(none set; take it from the request)" if value == [] else _as_text(value)
        if self.setting_type == "toggle":
            return "Enabled" if text in ("true", "1") else "Disabled"
        return next((f"{option.label} ({text})" for option in self.options if option.value == text), text)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


class Metric(Table):
    label: str
    memory_key: str
    type: Literal["counter", "gauge"] = "gauge"


class Requirement(Table):
    key: str
    label: str
    requirement_type: Literal["binary", "env_var", "api_key"]
    check_value: str
    optional: bool = False

    def problem(self) -> str | None:
        if self.requirement_type == "binary":
            return None if shutil.which(self.check_value) else f"{self.check_value} is not on PATH"
        return None if os.environ.get(self.check_value) else f"{self.check_value} is not set"


class Agent(Table):
    name: str
    description: str
    system_prompt: str
    module: Literal["builtin:chat"] = "builtin:chat"
    provider: str = "anthropic"
    model: str = "claude-sonnet-4-20250514"
    temperature: float = Field(default=0.7, ge=0, le=2)
    max_tokens: int = Field(4096, gt=0)
    max_iterations: int | None = Field(default=None, gt=0)


class Dashboard(Table):
    metrics: list[Metric] = []


class Shipped(Table):
    id: Name
    name: str
    description: str
    category: str
    tools: list[str] = []
    mcp_servers: list[str] = []
    agent: Agent
    requires: list[Requirement] = []
    settings: list[Setting] = []
    dashboard: Dashboard = Field(default_factory=Dashboard)


class Strict(Table):
    """Unknown keys are refused: a misspelt [guardrails] would guard nothing."""

    model_config = ConfigDict(extra="forbid")


class About(Table):
    name: Name
    version: str = ""
    description: str = ""


class Dependencies(Strict):
    tools: list[str] = []


class Llm(Strict):
    recommended_provider: str = "default"
    recommended_model: str = "default"
    temperature: float | None = Field(default=None, ge=0, le=2)


class FreeSettings(Table):
    model_config = ConfigDict(extra="allow")

    schedule: Schedule | None = None


class TypedMetric(Strict):
    type: Literal["counter", "gauge"]
    label: str = ""


class Documented(Strict):
    hand: About
    dependencies: Dependencies = Field(default_factory=Dependencies)
    llm: Llm = Field(default_factory=Llm)
    settings: FreeSettings = Field(default_factory=FreeSettings)
    metrics: dict[str, TypedMetric] = {}
    guardrails: dict[str, Rule] = {}
