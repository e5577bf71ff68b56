"""What the service tells its callers and listeners. Text passes a Guard before it leaves the machine."""

from typing import Any, Literal, NamedTuple

from anet_cli.hands.guards.taint import Tainted

Origin = Literal["schedule", "request", "telegram", "gateway", "peer"]
Outcome = Literal["ok", "failed", "stopped", "interrupted"]
Decision = Literal["approved", "denied", "timed_out", "withdrawn"]


class Run(NamedTuple):
    """A finished run. Failed ones have a receipt too."""

    id: str
    hand: str
    origin: Origin
    outcome: Outcome
    reply: Tainted  # the answer, or why there is none
    evidence: dict[str, Any]  # a record that anet-verify reads; it has the reply, unless that is labelled
    prompt_tokens: int
    completion_tokens: int

    @property
    def ok(self) -> bool:
        return self.outcome == "ok"


class Approval(NamedTuple):
    """A tool call held until a person decides. Times are Unix milliseconds."""

    id: str
    hand: str
    run: str
    tool: str
    arguments: Tainted  # JSON text, complete
    requested_at: int
    expires_at: int
    decision: Decision | None = None
    decided_by: str = ""
    call_outcome: str = ""  # once an approved call has ended: ok, error, refused, interrupted or unknown
    output: str = ""  # the start of what the call gave the model


class Disabled(NamedTuple):
    """A hand's schedule was switched off after repeated failure."""

    hand: str
    failures: int


Event = Run | Approval | Disabled
