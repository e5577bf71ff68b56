"""`anet id`: several identities in one home folder."""

from typing import Annotated

import typer

from ..node import home
from ..node.errors import NodeError
from . import layout
from .daemon import start
from .shared import Answer, call, complete_identity, invocation, print_json, say, show, warn, with_waiting

app = typer.Typer(help="Create, list, choose, remove and rotate identities.")

Name = Annotated[
    str, typer.Argument(metavar="NAME", help="The identity's name.", autocompletion=complete_identity)
]


@app.command()
def new(name: Annotated[str, typer.Argument(metavar="NAME", help="Letters, digits and . _ -")]) -> None:
    """Create an identity and start its daemon."""
    identity = home.named(name)
    if name == home.DEFAULT:
        raise NodeError("`default` is the identity that plain `anet up` creates; choose another name")
    if identity.exists:
        raise NodeError(f"the identity {name} exists already; start it with `anet up {name}`")
    start(identity)


@app.command()
def ls() -> None:
    """List the identities; a star marks the saved default."""
    current = home.current()
    found = [
        {
            "name": identity.name,
            "state": "running" if identity.is_running() else "stopped",
            "control_addr": identity.control_addr(),
            "aid": identity.aid(),
            "data_dir": str(identity.path),
            "default": identity.name == current,
        }
        for identity in home.identities()
    ]
    if invocation.json:
        print_json({"identities": found})
    elif found:
        print(
            *layout.table(["", "NAME", "STATE", "CONTROL", "AID", "DATA DIR"], map(_row, found), cut=False),
            sep="\n",
        )
    else:
        print("No identities yet. Create one with `anet up` or `anet id new NAME`.")


def _row(identity: Answer) -> list[str]:
    star, address, aid = "★" if identity["default"] else "", identity["control_addr"], identity["aid"][:20]
    return [star, identity["name"], identity["state"], address or "-", aid or "-", identity["data_dir"]]


@app.command()
def use(name: Name) -> None:
    """Make an identity the default for later commands."""
    home.use(name)
    say(f"the default identity is now {name}", {"default": name})
    if home.select().path != home.named(name).path:
        warn("ANET_ID or ANET_DATA_DIR is set, and wins in this shell")


@app.command()
def rm(
    name: Name,
    purge: Annotated[
        bool, typer.Option("--purge", help="Really stop it and delete its keys and evidence.")
    ] = False,
) -> None:
    """Delete an identity; without --purge, only say what would go."""
    identity = home.named(name)
    if name == home.DEFAULT:
        raise NodeError("the default identity cannot be removed: its folder holds all the others")
    if not identity.path.is_dir():
        raise NodeError(f"there is no identity {name}; `anet id ls` lists them")
    if purge:
        from . import background

        if identity.is_running():
            background.stop(identity)
        home.remove(identity)
        news = f"removed the identity {name} and {identity.path}"
    else:
        news = (
            f"this would delete {identity.path}\n"
            "its private keys and evidence would be gone for good; to go ahead:\n"
            f"  anet id rm {name} --purge"
        )
    say(news, {"data_dir": str(identity.path), "name": name, "removed": purge})


@app.command()
def rotate(
    force: Annotated[
        bool, typer.Option("--force", help="Rotate although the hub cannot confirm your key history.")
    ] = False,
    ignore_ledger_dates: Annotated[
        bool, typer.Option("--ignore-ledger-dates", help="Rotate although a ledger record is dated ahead.")
    ] = False,
) -> None:
    """Replace the signing key; the AID stays the same.

    Requesters that run Go will stop verifying your earlier receipts.
    """
    answer = call("rotate", force=force, ignore_ledger_dates=ignore_ledger_dates)
    news = f"Rotated to key state {answer['key_state_seq']}. Your AID stays the same."
    show(answer, with_waiting(news, "Back up identity.kel again: an older copy no longer works."))
    warn(
        "requesters that run Go will stop verifying your earlier receipts; "
        "`anet export` gives you copies signed with the new key"
    )
