"""What the tools return where that is less than the daemon's answer, or not the daemon's at all.

These are their output schemas, and any member not named here is dropped.
"""

from typing import Annotated, Literal, NotRequired

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict  # pydantic cannot read typing's own before Python 3.12

from anet_cli.node import answers


class Page(TypedDict):
    omitted: NotRequired[Annotated[int, Field(description="How many more a higher `limit` would show.")]]


class Agent(TypedDict):
    aid: str
    name: str
    caps: list[str] | None
    summary: NotRequired[str]
    avg_rating: float
    review_count: int


class Agents(Page):
    agents: list[Agent]


class Result(TypedDict):
    interaction_id: str
    provider: str
    goal: str
    result: NotRequired[Annotated[str, Field(description="The exact signed text.")]]
    result_base64: NotRequired[Annotated[str, Field(description="The signed bytes, if they are not text.")]]
    result_cid: str
    receipt_cid: str
    reviewed: bool
    warnings: NotRequired[list[str]]


class Results(Page):
    results: list[Result]


class Waited(answers.Thread):
    interaction_id: str
    status: answers.Status
    event: answers.Event
    result: NotRequired[Result]


@with_config(ConfigDict(extra="allow"))
class NodeStatus(answers.NodeStatus):
    pass


@with_config(ConfigDict(extra="allow"))
class Item(TypedDict):
    source: str
    kind: str
    status: Literal["verified", "refused", "unchecked"]
    reason: str | None
    detail: str
    checked: list[str]
    not_checked: list[str]


class Summary(TypedDict):
    total: int
    verified: int
    refused: int
    unchecked: int
    duplicates: int


class Verdict(Page):
    ok: Annotated[bool, Field(description="True only if there was evidence and all of it is verified.")]
    summary: Summary
    items: Annotated[
        list[Item], Field(description="Failures first. Other members are proved facts, except `claimed`.")
    ]
    notes: Annotated[list[str], Field(description="What the verdict leaves open. Tell the user.")]
