"""A hand's folder, in either of OpenFang's layouts, read into one Package."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from anet_cli.hands.documents import parse_toml, read_text, validate
from anet_cli.hands.errors import HandError
from anet_cli.hands.guards.rules import OPERATIONS, granted, matches
from anet_cli.hands.package import layouts
from anet_cli.hands.package.layouts import Metric, Requirement, Rule, Setting
from anet_evidence import cid

FILES = ("HAND.toml", "system.md", "SKILL.md", "guardrails.json")
HOURLY = "0 * * * *"
DEFAULT_ITERATIONS = 20
MAX_ITERATIONS = 100


class _GuardrailsFile(BaseModel):
    guardrails: dict[str, Rule] = {}


@dataclass(frozen=True, kw_only=True)
class Package:
    name: str
    description: str
    version: str = ""
    digest: str
    system_prompt: str
    knowledge: str
    tools: list[str]  # names, or patterns with one *
    guardrails: list[tuple[str, Rule]]
    settings: list[Setting]
    metrics: list[Metric]
    requires: list[Requirement] = field(default_factory=list)
    schedule: str | None
    provider: str
    model: str
    temperature: float | None
    max_tokens: int | None = None
    max_iterations: int = DEFAULT_ITERATIONS

    def rule(self, keys: set[str]) -> Rule:
        """The strictest of the rules on a tool's names and operations, whichever file they are in."""
        rules = {rule for key, rule in self.guardrails if any(matches(key, each) for each in keys)}
        return "deny" if "deny" in rules else "require_approval" if "require_approval" in rules else "allow"

    def prompt(self, values: Mapping[str, Any]) -> str:
        shown = ((setting.label, setting.shown(values)) for setting in self.settings)
        settings = "\n".join(f"- {label}: {text}" for label, text in shown if text)
        parts = [
            self.system_prompt,
            settings and f"## User Configuration\n\n{settings}",
            self.knowledge and f"## Reference Knowledge\n\n{self.knowledge}",
        ]
        return "\n\n---\n\n".join(filter(None, parts))

    def check_settings(self, values: Mapping[str, Any]) -> None:
        known = {setting.key: setting for setting in self.settings}
        for key, value in values.items():
            if key not in known:
                raise HandError(f"{self.name} has no setting {key}; it has: {', '.join(known) or 'none'}")
            known[key].check(value)


def read_folder(folder: Path) -> dict[str, str]:
    if folder.name == FILES[0]:
        folder = folder.parent
    if not (folder / FILES[0]).exists():
        raise HandError(f"{folder} has no HAND.toml; give the folder of a hand")
    for file in folder.iterdir():
        if re.fullmatch(r"guardrails?\.(json|toml)(\.txt)?", file.name.lower()) and file.name not in FILES:
            raise HandError(f"{file} would not be read; the file must be named guardrails.json")
    return {name: read_text(folder / name) for name in FILES if os.path.lexists(folder / name)}


def parse_package(files: Mapping[str, str]) -> Package:
    manifest = parse_toml(files["HAND.toml"], "HAND.toml")
    nested = manifest.get("hand")
    table = nested if isinstance(nested, dict) else manifest
    common = {
        "digest": cid(json.dumps(files, sort_keys=True).encode(), raw=True),
        "knowledge": files.get("SKILL.md", "").strip(),
        "guardrails": _read_guardrails(manifest, files),
    }
    # Both layouts may have a [hand] table; only the shipped one has an id and an agent.
    if "id" in table or "agent" in table or "agent" in manifest:
        package = _shipped(validate(layouts.Shipped, {**manifest, **table}, "HAND.toml"), files, common)
    else:
        package = _documented(validate(layouts.Documented, manifest, "HAND.toml"), files, common)
    if not package.system_prompt:
        raise HandError("the hand has no system prompt; write one in system.md, beside HAND.toml")
    for key, _ in package.guardrails:
        names = (*OPERATIONS, *package.tools)
        if not (granted(package.tools, key) or any(matches(key, name) for name in names)):
            raise HandError(
                f"the guardrail {key} would guard nothing; "
                f"name one of the hand's tools, or {', '.join(sorted(OPERATIONS))}"
            )
    return package


def mcp_name(server: str, tool: str) -> str:
    return f"mcp_{server}_{tool}".lower().replace("-", "_")


def _read_guardrails(manifest: dict[str, Any], files: Mapping[str, str]) -> list[tuple[str, Rule]]:
    try:
        # As pairs, so that a key written twice cannot cancel its own stricter rule.
        pairs = json.loads(files.get("guardrails.json", "{}"), object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        raise HandError(f"guardrails.json is not valid JSON: {error}") from None
    if not isinstance(pairs, tuple):
        raise HandError('guardrails.json must be an object such as {"file_write": "require_approval"}')
    nested = manifest.get("hand")
    tables = [(manifest, "HAND.toml"), (nested if isinstance(nested, dict) else {}, "HAND.toml")]
    tables += [({"guardrails": {key: rule}}, "guardrails.json") for key, rule in pairs]
    return [
        rule for data, file in tables for rule in validate(_GuardrailsFile, data, file).guardrails.items()
    ]


def _documented(manifest: layouts.Documented, files: Mapping[str, str], common: dict[str, Any]) -> Package:
    return Package(
        **common,
        name=manifest.hand.name,
        description=manifest.hand.description,
        version=manifest.hand.version,
        system_prompt=files.get("system.md", "").strip(),
        tools=manifest.dependencies.tools + (["metric_update"] if manifest.metrics else []),
        settings=[
            Setting(key=key, label=key, setting_type="text", default=value)
            for key, value in (manifest.settings.model_extra or {}).items()
        ],
        metrics=[
            Metric(label=metric.label or key, memory_key=key, type=metric.type)
            for key, metric in manifest.metrics.items()
        ],
        schedule=manifest.settings.schedule,
        provider=manifest.llm.recommended_provider,
        model=manifest.llm.recommended_model,
        temperature=manifest.llm.temperature,
    )


def _shipped(manifest: layouts.Shipped, files: Mapping[str, str], common: dict[str, Any]) -> Package:
    agent = manifest.agent
    return Package(
        **common,
        name=manifest.id,
        description=manifest.description,
        system_prompt="\n\n".join((agent.system_prompt, files.get("system.md", ""))).strip(),
        tools=manifest.tools + [mcp_name(server, "*") for server in manifest.mcp_servers],
        settings=manifest.settings,
        metrics=manifest.dashboard.metrics,
        requires=manifest.requires,
        schedule=HOURLY if agent.max_iterations else None,
        provider=agent.provider,
        model=agent.model,
        temperature=agent.temperature,
        max_tokens=agent.max_tokens,
        max_iterations=min(agent.max_iterations or DEFAULT_ITERATIONS, MAX_ITERATIONS),
    )
