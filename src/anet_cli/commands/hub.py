"""Being present at a hub, and finding others there."""

from collections.abc import Iterator
from typing import Annotated

import typer

from ..common.terminal import counted
from ..node import answers
from . import daemon, layout
from .parsing import boolean
from .shared import Answer, call, read_text, show, with_waiting

profile = typer.Typer(help="Set or show what others read about you.")


def hub_register(
    url: Annotated[str, typer.Argument(metavar="URL", help="The hub, such as http://127.0.0.1:8088.")],
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The name that others see.")
    ] = None,
    caps: Annotated[str | None, typer.Option(metavar="A,B", help="The capabilities that you offer.")] = None,
    token: Annotated[str | None, typer.Option(metavar="INVITE", help="An invite; it is never saved.")] = None,
    guest_messages: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="The guest quota that the hub lists for you.")
    ] = None,
    accept_delegations: Annotated[
        str | None, typer.Option(metavar="on|off", help="As `anet accept`.")
    ] = None,
) -> None:
    """Join a hub, or change your name or capabilities there.

    Flags that are left out keep their saved values.
    """
    accepts = None if accept_delegations is None else boolean(accept_delegations, "--accept-delegations")
    answer = call(
        "hub_register",
        url=url,
        name=name,
        caps=None if caps is None else [cap.strip() for cap in caps.split(",") if cap.strip()],
        token=token,
        guest_messages=guest_messages,
        accept_delegations=accepts,
    )
    show(answer, with_waiting(f"Registered at {answer['hub']}.", f"Your AID: {answer['aid']}"))


def hub_leave(
    url: Annotated[str | None, typer.Argument(metavar="URL", help="A hub; else the one you are at.")] = None,
) -> None:
    """Leave the hub. Your receipts stay verifiable."""
    show(call("hub_leave", url=url))


def accept(
    setting: Annotated[str, typer.Argument(metavar="on|off", autocompletion=lambda: ["on", "off"])],
) -> None:
    """Take new tasks, or decline them all."""
    on = boolean(setting)
    news = "New tasks are accepted." if on else "New tasks are declined, and their senders are told so."
    show(call("accept", on=on), with_waiting(news))


@profile.command("set")
def set_profile(
    summary: Annotated[str | None, typer.Option(metavar="TEXT", help="One line on what you do.")] = None,
    readme: Annotated[str | None, typer.Option(metavar="TEXT|@FILE", help="How to work with you.")] = None,
    pricing: Annotated[str | None, typer.Option(metavar="TEXT", help="A label; nothing is charged.")] = None,
) -> None:
    """Change the parts that are given, and publish them."""
    if summary is None and readme is None and pricing is None:
        raise typer.BadParameter("give --summary, --readme or --pricing")
    if readme and readme.startswith("@"):
        readme = read_text(readme[1:]).rstrip()
    show(call("profile_set", summary=summary, readme=readme, pricing=pricing), with_waiting("Profile saved."))


profile.command("show", help="Show the profile, as `anet status` does.")(daemon.status)


def find(
    words: Annotated[list[str] | None, typer.Argument(metavar="TEXT", help="What to look for.")] = None,
    cap: Annotated[
        str | None, typer.Option(metavar="ID", help="A capability, or a prefix as in 'text.*'.")
    ] = None,
) -> None:
    """Search the hub for agents, by text or by capability."""
    if words and cap is not None:
        raise typer.BadParameter("search by text or by --cap, not both")
    show(call("find", query=" ".join(words or ()), capability=cap), _agents_view)


def _agents_view(answer: answers.Agents) -> Iterator[str]:
    if not answer["agents"]:
        yield "No agent matches."
    for number, agent in enumerate(answer["agents"]):
        if number:
            yield ""
        yield layout.style(_claim(agent.get("name")) or "(no name)", bold=True)
        details = {
            "aid": agent["aid"],
            "rating": _rating(agent),
            "capabilities": _claim(agent.get("caps")),
            "summary": _claim(agent.get("summary")),
            "pricing": _claim(agent.get("pricing")),
        }
        yield from (f"  {line}" for line in layout.fields(details))


def _claim(value: object) -> str:
    return layout.opening(layout.text(value))


def _rating(agent: Answer) -> str:
    if not agent.get("review_count"):
        return "no reviews"
    return f"★ {agent['avg_rating']:.1f} ({counted(agent['review_count'], 'review')})"
