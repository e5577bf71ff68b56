"""Reading a hand's folder. What the manifest asks for and we do not do becomes a warning."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from anet_cli.hands.documents import parse_toml, read_text, validate
from anet_cli.hands.errors import HandError
from anet_cli.hands.guards.rules import OPERATIONS, Rule, granted, matches
from anet_cli.hands.package.hand import Package, Table
from anet_cli.hands.package.layouts import DocumentedLayout, FreeSettings, ShippedLayout, WebSiteLayout
from anet_cli.hands.package.schedule import Schedule, Timezone
from anet_evidence import cid

MANIFEST = "HAND.toml"
PROMPT_FILES = ("system.md", "system-prompt.md")
FILES = (MANIFEST, *PROMPT_FILES, "SKILL.md", "guardrails.json")

# Keys that only describe a hand to people. Every other key that we do not act on is reported.
_DESCRIPTIVE = {"author", "category", "description", "format", "icon", "install", "license", "name", "tags"}
_SOUNDS_BINDING = re.compile("schedule|cron|interval|timezone|approval|budget")


class _Guardrails(BaseModel):
    guardrails: dict[str, Rule] = {}


class _ScheduleTable(Table):
    cron: Schedule = ""
    timezone: Timezone | None = None
    enabled: bool = True


def read_folder(folder: Path) -> dict[str, str]:
    if folder.name == MANIFEST:
        folder = folder.parent
    if not (folder / MANIFEST).exists():
        raise HandError(f"{folder} has no HAND.toml; give the folder of a hand")
    for file in folder.iterdir():
        if re.fullmatch(r"guardrails?\.(json|toml|md)(\.txt)?", file.name.lower()) and file.name not in FILES:
            raise HandError(f"{file} would not be read; the file must be named guardrails.json")
    return {name: read_text(folder / name) for name in FILES if os.path.lexists(folder / name)}


def parse_package(files: Mapping[str, str]) -> Package:
    manifest = parse_toml(files[MANIFEST], MANIFEST)
    # Any layout may have these two, at the top or under [hand].
    tables = [manifest["hand"], manifest] if isinstance(manifest.get("hand"), dict) else [manifest]
    guardrails = [table.pop("guardrails") for table in tables if "guardrails" in table]
    schedule = next((table.pop("schedule") for table in tables if "schedule" in table), None)

    layout = _read_layout(manifest, tables[0])
    package = layout.package()
    package.digest = cid(json.dumps(files, sort_keys=True).encode(), raw=True)
    package.reference = files.get("SKILL.md", "").strip()
    prompts = [package.system_prompt, *(files.get(name, "") for name in PROMPT_FILES)]
    package.system_prompt = "\n\n".join(filter(None, prompts)).strip()
    if not package.system_prompt:
        raise HandError("the hand has no system prompt; write one in system.md, beside HAND.toml")
    package.guardrails = _read_guardrails(guardrails, files.get("guardrails.json", "{}"), package.tools)

    ignored = list(_ignored_keys(layout))
    if schedule is not None and isinstance(layout, DocumentedLayout) and package.schedule is not None:
        ignored.append("schedule (the one under [settings] is followed)")
    elif schedule is not None:
        ignored += _follow_schedule(schedule, package)
    elif isinstance(layout, ShippedLayout) and package.schedule:
        package.warnings.append("max_iterations makes it run every hour, unless it is given a schedule")
    if ignored:
        package.warnings.append(
            f"these keys of HAND.toml have no effect: {', '.join(dict.fromkeys(ignored))}"
        )
    if advisory := [each.key for each in package.settings if _SOUNDS_BINDING.search(each.key)]:
        package.warnings.append(f"these settings inform the model and enforce nothing: {', '.join(advisory)}")
    return package


def _read_layout(
    manifest: dict[str, Any], hand: dict[str, Any]
) -> DocumentedLayout | ShippedLayout | WebSiteLayout:
    merged = {key: value for key, value in {**manifest, **hand}.items() if key != "hand"}
    if "id" in merged and "agents" in merged and "agent" not in merged:
        raise HandError(
            "HAND.toml is written for LibreFang, a fork of OpenFang, whose hands have several agents; "
            "keep one, and rename its [agents.NAME] table to [agent]"
        )
    # Every layout may have a [hand] table; the documented one has neither an id nor an agent.
    if "id" not in merged and "agent" not in merged:
        return validate(DocumentedLayout, manifest, MANIFEST)
    # The release has lists where the web site has tables, and its prompt in the manifest.
    forms = {type(merged.get(key)) for key in ("requires", "settings")}
    has_prompt = isinstance(merged.get("agent"), dict) and "system_prompt" in merged["agent"]
    if list in forms or (has_prompt and dict not in forms):
        return validate(ShippedLayout, merged, MANIFEST)
    return validate(WebSiteLayout, merged, MANIFEST)


def _follow_schedule(written: Any, package: Package) -> list[str]:
    """Returns the keys that had no effect. A fault is not raised, since installed hands must still load."""
    package.schedule = None
    try:
        table = validate(
            _ScheduleTable, written if isinstance(written, dict) else {"cron": written}, "schedule"
        )
    except HandError as error:
        package.schedule_fault = f"HAND.toml: {error}"
        return []
    if table.enabled and "cron" not in table.model_fields_set:
        package.schedule_fault = 'HAND.toml: schedule: only cron is read; write it as cron = "30 7 * * 1"'
    package.schedule, package.timezone = table.cron if table.enabled else None, table.timezone
    return list(_ignored_keys(table, "schedule."))


def _ignored_keys(value: Any, prefix: str = "") -> Iterator[str]:
    if isinstance(value, BaseModel) and not isinstance(value, FreeSettings):
        yield from (prefix + key for key in value.model_extra or () if key not in _DESCRIPTIVE)
        value = {name: getattr(value, name) for name in type(value).model_fields}
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _ignored_keys(member, f"{prefix}{key}.")
    elif isinstance(value, list):
        for member in value:
            yield from _ignored_keys(member, prefix)


def _read_guardrails(tables: list[Any], json_text: str, tools: list[str]) -> list[tuple[str, Rule]]:
    try:
        # As pairs, so that a key written twice cannot cancel its own stricter rule.
        pairs = json.loads(json_text, object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        raise HandError(f"guardrails.json is not valid JSON: {error}") from None
    if not isinstance(pairs, tuple):
        raise HandError('guardrails.json must be an object such as {"file_write": "require_approval"}')
    sources = [(table, MANIFEST) for table in tables] + [
        ({key: rule}, "guardrails.json") for key, rule in pairs
    ]
    rules: list[tuple[str, Rule]] = []
    for table, file in sources:
        rules += validate(_Guardrails, {"guardrails": table}, file).guardrails.items()
    for key, _ in rules:
        if not (granted(tools, key) or any(matches(key, name) for name in (*OPERATIONS, *tools))):
            raise HandError(
                f"the guardrail {key} would guard nothing; "
                f"name one of the hand's tools, or {', '.join(sorted(OPERATIONS))}"
            )
    return rules
