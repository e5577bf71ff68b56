"""A hand as the rest of the code sees it, whichever layout it was written in."""

import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from anet_cli.hands.errors import HandError
from anet_cli.hands.guards.rules import Rule, matches

DEFAULT_ITERATIONS = 20


class Table(BaseModel):
    """Unknown keys are kept, so that the owner can be told of them."""

    model_config = ConfigDict(extra="allow", defer_build=True)


class Option(Table):
    value: str
    label: str


class UserSetting(Table):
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
        if choices and as_text(value) not in choices:
            raise HandError(f"the setting {self.key} must be one of: {', '.join(choices)}")

    def shown(self, values: Mapping[str, Any]) -> str:
        value = values.get(self.key, self.default)
        text = "(none set; take it from the request)" if value == [] else as_text(value)
        if self.setting_type == "toggle":
            return "Enabled" if text in ("true", "1") else "Disabled"
        for option in self.options:
            if option.value == text and option.label != text:
                return f"{option.label} ({text})"
        return text


def as_text(value: Any) -> str:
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


@dataclass(kw_only=True)
class Package:
    name: str
    description: str
    version: str = ""
    digest: str = ""
    system_prompt: str = ""
    reference: str = ""  # SKILL.md
    tools: list[str]  # names, or patterns with one *
    required_tools: list[str]  # a run that used none of them has failed
    guardrails: list[tuple[str, Rule]] = field(default_factory=list)
    settings: list[UserSetting]
    metrics: list[Metric]
    requires: list[Requirement] = field(default_factory=list)
    schedule: str | None = None
    timezone: str | None = None
    schedule_fault: str = ""  # why the package's schedule cannot be followed
    provider: str
    model: str
    temperature: float | None
    max_tokens: int | None = None
    max_iterations: int = DEFAULT_ITERATIONS
    warnings: list[str] = field(default_factory=list)  # where we do not do as the manifest says

    def rule(self, keys: set[str]) -> Rule:
        """The strictest of the rules on a tool's names and operations, whichever file they are in."""
        rules = {rule for key, rule in self.guardrails if any(matches(key, each) for each in keys)}
        if "deny" in rules:
            return "deny"
        return "require_approval" if "require_approval" in rules else "allow"

    def prompt(self, values: Mapping[str, Any]) -> str:
        shown = ((setting.label, setting.shown(values)) for setting in self.settings)
        settings = "\n".join(f"- {label}: {text}" for label, text in shown if text)
        parts = [self.system_prompt]
        if settings:
            parts.append(f"## User Configuration\n\n{settings}")
        if self.reference:
            parts.append(f"## Reference Knowledge\n\n{self.reference}")
        return "\n\n---\n\n".join(filter(None, parts))

    def check_settings(self, values: Mapping[str, Any]) -> None:
        known = {setting.key: setting for setting in self.settings}
        for key, value in values.items():
            if key not in known:
                raise HandError(f"{self.name} has no setting {key}; it has: {', '.join(known) or 'none'}")
            known[key].check(value)
