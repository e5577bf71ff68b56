"""What the bot says: its answers to commands, and its news of runs and approvals."""

from collections.abc import Sequence
from typing import Any

from anet_cli.common.terminal import printable
from anet_cli.hands.channels.telegram.api import Destination
from anet_cli.hands.channels.telegram.markup import fits, render
from anet_cli.hands.channels.telegram.outbox import Outbox
from anet_cli.hands.errors import HandError
from anet_cli.hands.guards.taint import Sink
from anet_cli.hands.run.events import Approval, Event, Run
from anet_cli.hands.run.service import Hands
from anet_evidence import format_time

COMMANDS = {
    "status": "[HAND] state, last and next run, metrics",
    "pause": "[HAND] pause one hand, or all that are running",
    "resume": "[HAND] resume one hand, or all that are paused",
    "report": "[HAND] run one hand now, or all that are running",
    "approvals": "show the calls that wait for a decision",
    "approve": "ID let a waiting call go ahead",
    "reject": "ID deny a waiting call",
}


class Chat:
    def __init__(self, hands: Hands, outbox: Outbox, allowed: Sequence[int]) -> None:
        self._hands, self._outbox, self._allowed = hands, outbox, allowed
        # Where a hand's report or a decision was asked for, by the hand's name or the request's id.
        self._asked_in: dict[str, Destination] = {}

    async def announce(self, event: Event) -> None:
        if isinstance(event, Run):
            if event.origin in ("schedule", "telegram"):
                self._deliver(event)
        elif not isinstance(event, Approval):
            advice = f"{event.failures} runs in a row failed. /resume {event.hand} starts it again."
            self._say(self._everywhere(), f"{event.hand} is disabled", advice)
        elif event.decision:
            by = f" by {event.decided_by}" if event.decided_by else ""
            title = f"Request {event.id}: {event.decision.replace('_', ' ')}{by}"
            self._say(
                self._everywhere(self._asked_in.pop(event.id, None)), title, f"{event.hand}: {event.tool}"
            )
        else:
            self._ask(self._everywhere(), event)

    async def obey(self, place: Destination, user: int, command: str, argument: str) -> None:
        hands = self._hands
        try:
            match command:
                case "status":
                    statuses = (
                        [hands.status(argument, sink=Sink.CHAT)] if argument else hands.list(sink=Sink.CHAT)
                    )
                    self._say(
                        [place], "Status", "\n\n".join(map(_describe, statuses)) or "No hand is installed."
                    )
                case "pause" | "resume":
                    for name in self._chosen(argument, "RUNNING" if command == "pause" else "PAUSED"):
                        await self._apply(place, command, name)
                case "report":
                    for name in self._chosen(argument, "RUNNING"):
                        hands.node.spawn(self._apply(place, command, name))
                case "approvals":
                    for approval in (pending := hands.approvals.pending()):
                        self._ask([place], approval)
                    if not pending:
                        self._say([place], "Approvals", "No call is waiting.")
                case "approve" | "reject":
                    self._decide(argument, command == "approve", user)
                    self._asked_in[argument] = place
                case _:
                    self._say(
                        [place], "Commands", "\n".join(f"/{name} {use}" for name, use in COMMANDS.items())
                    )
        except HandError as error:
            self._say([place], f"Cannot {command}", str(error))

    def _everywhere(self, asked_in: Destination | None = None) -> list[Destination]:
        """Every allowed chat, and in the one that asked, the topic that asked."""
        return [
            asked_in if asked_in and asked_in.chat == chat else Destination(chat) for chat in self._allowed
        ]

    def _chosen(self, name: str, state: str) -> list[str]:
        names = [name] if name else [hand["name"] for hand in self._hands.list() if hand["state"] == state]
        if not names:
            raise HandError(f"no hand is {state.lower()}")
        return names

    async def _apply(self, place: Destination, command: str, name: str) -> None:
        """A refusal for one hand does not keep the command from the others."""
        try:
            if command == "report":
                self._asked_in[self._hands.package(name).name] = place
                await self._hands.run(name, origin="telegram")
            elif command == "pause":
                await self._hands.pause(name)
                self._say([place], "Paused", name)
            else:
                await self._hands.resume(name)
                self._say([place], "Resumed", name)
        except HandError as error:
            self._say([place], f"Cannot {command}", str(error))

    def _deliver(self, run: Run) -> None:
        text = self._hands.guard.shown(run.reply, Sink.CHAT)
        title = f"{run.hand} {'finished' if run.ok else run.outcome}: run {run.id}"
        title += "" if fits(text) else ", cut short"
        asked_in = self._asked_in.get(run.hand) if run.origin == "telegram" else None
        self._outbox.post(self._everywhere(asked_in), render(title, text), urgent=False)

    def _ask(self, places: Sequence[Destination], approval: Approval) -> None:
        title = f"Request {approval.id}: {approval.hand} wants to call {approval.tool}"
        title += f" (denied at {format_time(approval.expires_at)})"
        buttons = {"Approve": f"/approve {approval.id}", "Reject": f"/reject {approval.id}"}
        if (arguments := self._arguments(approval)) is None:
            del buttons["Approve"]
            arguments = "The arguments are labelled, or too long for this chat. See `anet hand approvals`."
        self._outbox.post(places, render(title, arguments, code=True), buttons, urgent=True)

    def _arguments(self, approval: Approval) -> str | None:
        """None unless they can be shown in full."""
        text = self._hands.guard.shown(approval.arguments, Sink.CHAT)
        visible = printable(text, keep_newlines=True)
        return visible if text == approval.arguments.text and fits(visible) else None

    def _decide(self, approval_id: str, approve: bool, user: int) -> None:
        if not approval_id:
            raise HandError("give the request's id; /approvals lists them")
        for approval in self._hands.approvals.pending():
            if approve and approval.id == approval_id and self._arguments(approval) is None:
                raise HandError("its arguments cannot be shown here; decide in the console or the terminal")
        self._hands.approvals.decide(approval_id, approve, by=f"telegram:{user}")

    def _say(self, places: Sequence[Destination], title: str, text: str) -> None:
        self._outbox.post(places, render(title, self._hands.guard.mask(text)), urgent=True)


def _describe(status: dict[str, Any]) -> str:
    outcome = f" ({status['last_outcome']})" if status["last_outcome"] else ""
    lines = [
        f"{status['name']}: {status['state']}",
        f"Last run: {status['last_run'] or 'never'}{outcome}",
        f"Next run: {status['next_run'] or 'none'}",
        *(f"{label}: {'none yet' if value is None else value}" for label, value in status["metrics"].items()),
    ]
    return "\n".join(lines)
