"""The three layouts of HAND.toml: that of OpenFang's manual, of its release, and of its web site."""

# ruff: noqa: RUF012 (these are Pydantic models, which copy their defaults)

from typing import Any, Literal

from pydantic import ConfigDict, Field

from anet_cli.hands.documents import Name
from anet_cli.hands.guards.rules import mcp_name
from anet_cli.hands.package.hand import (
    DEFAULT_ITERATIONS,
    Metric,
    Option,
    Package,
    Requirement,
    Table,
    UserSetting,
    as_text,
)
from anet_cli.hands.package.schedule import Schedule

HOURLY = "0 * * * *"
MAX_ITERATIONS = 100


class Strict(Table):
    """Unknown keys are refused: a misspelt [guardrails] would guard nothing."""

    model_config = ConfigDict(extra="forbid")


class HandTable(Table):
    name: Name
    version: str = ""
    description: str = ""


class Dependencies(Strict):
    tools: list[str] = []
    required: list[str] = []


class Llm(Strict):
    recommended_provider: str = "default"
    recommended_model: str = "default"
    temperature: float | None = Field(default=None, ge=0, le=2)


class FreeSettings(Table):
    schedule: Schedule | None = None


class TypedMetric(Strict):
    type: Literal["counter", "gauge"]
    label: str = ""


class DocumentedLayout(Strict):
    hand: HandTable
    dependencies: Dependencies = Field(default_factory=Dependencies)
    llm: Llm = Field(default_factory=Llm)
    settings: FreeSettings = Field(default_factory=FreeSettings)
    metrics: dict[str, TypedMetric] = {}

    def package(self) -> Package:
        tools = self.dependencies.tools + self.dependencies.required
        return Package(
            name=self.hand.name,
            description=self.hand.description,
            version=self.hand.version,
            tools=list(dict.fromkeys(tools)) + (["metric_update"] if self.metrics else []),
            required_tools=self.dependencies.required,
            settings=[
                UserSetting(key=key, label=key, setting_type="text", default=value)
                for key, value in (self.settings.model_extra or {}).items()
            ],
            metrics=[
                Metric(label=metric.label or key, memory_key=key, type=metric.type)
                for key, metric in self.metrics.items()
            ],
            schedule=self.settings.schedule,
            provider=self.llm.recommended_provider,
            model=self.llm.recommended_model,
            temperature=self.llm.temperature,
        )


class Agent(Table):
    system_prompt: str = ""
    module: Literal["builtin:chat"] = "builtin:chat"
    provider: str = "anthropic"
    model: str = "claude-sonnet-4-20250514"
    temperature: float = Field(default=0.7, ge=0, le=2)
    max_tokens: int = Field(default=4096, gt=0)
    max_iterations: int | None = Field(default=None, gt=0)


class Dashboard(Table):
    metrics: list[Metric | str] = []  # the web site gives only names


class _WithAgent(Table):
    """What the release's layout and the web site's have in common."""

    id: Name
    description: str = ""
    version: Any = ""
    tools: list[str] = []
    mcp_servers: list[str] = []
    agent: Agent = Field(default_factory=Agent)
    dashboard: Dashboard = Field(default_factory=Dashboard)

    def package(self) -> Package:
        agent, metrics = self.agent, self.dashboard.metrics
        package = Package(
            name=self.id,
            description=self.description,
            version=str(self.version),
            system_prompt=agent.system_prompt,
            tools=self.tools + [mcp_name(server, "*") for server in self.mcp_servers],
            required_tools=[],
            settings=[],
            metrics=[
                Metric(label=each, memory_key=each, type="counter") if isinstance(each, str) else each
                for each in metrics
            ],
            provider=agent.provider,
            model=agent.model,
            temperature=agent.temperature,
            max_tokens=agent.max_tokens,
            max_iterations=min(agent.max_iterations or DEFAULT_ITERATIONS, MAX_ITERATIONS),
        )
        if any(isinstance(each, str) for each in metrics):
            package.tools.append("metric_update")
        if package.max_iterations < (agent.max_iterations or 0):
            package.warnings.append(f"max_iterations is lowered to {MAX_ITERATIONS}")
        return package


class ShippedLayout(_WithAgent):
    requires: list[Requirement] = []
    settings: list[UserSetting] = []

    def package(self) -> Package:
        package = super().package()
        package.requires, package.settings = self.requires, self.settings
        package.schedule = HOURLY if self.agent.max_iterations else None
        return package


class SiteRequires(Table):
    tools: list[str] = []


class SiteSetting(Table):
    type: str = "string"
    default: Any = ""
    options: list[Any] = []

    def named(self, key: str) -> UserSetting:
        kind: Literal["select", "text", "toggle"] = "text"
        if self.type == "bool":
            kind = "toggle"
        elif self.options and not self.type.endswith("[]"):
            kind = "select"
        options = [Option(value=text, label=text) for text in map(as_text, self.options)]
        return UserSetting(key=key, label=key, setting_type=kind, default=self.default, options=options)


class WebSiteLayout(_WithAgent):
    requires: SiteRequires = Field(default_factory=SiteRequires)
    settings: dict[str, SiteSetting] = {}

    def package(self) -> Package:
        package = super().package()
        package.tools = list(dict.fromkeys(self.requires.tools + package.tools))
        package.required_tools = self.requires.tools
        package.settings = [setting.named(key) for key, setting in self.settings.items()]
        return package
