"""What `anet-hub` does with its arguments: serve until told to stop, or manage invites."""

import asyncio
import logging
import resource
import signal
import sqlite3
import sys
from argparse import Namespace
from contextlib import closing, suppress

from anet_cli.common.clock import now_ms
from anet_cli.common.database import DatabaseError, explain, transaction
from anet_cli.common.terminal import printable
from anet_cli.hub.server.lifecycle import StartError, serve
from anet_cli.hub.server.limits import Limits
from anet_cli.hub.server.store.invites import Invites
from anet_cli.hub.server.store.schema import DATABASE_NAME, open_store
from anet_evidence import format_time

_DAY_MS = 86_400_000


def run(arguments: Namespace) -> int:
    adds = arguments.invite_new or arguments.invite_required is not None
    try:
        if adds or arguments.invite_list or arguments.invite_revoke:
            _manage_invites(arguments, may_create=adds)
        else:
            asyncio.run(_serve(arguments))
    except BrokenPipeError:
        raise
    except (StartError, DatabaseError, sqlite3.Error, OSError) as error:
        print(f"anet-hub: error: {printable(explain(error))}", file=sys.stderr)
        return 1
    return 0


async def _serve(arguments: Namespace) -> None:
    logging.basicConfig(format="%(asctime)s anet-hub: %(message)s")
    with suppress(ValueError, OSError):  # each long poll holds a socket
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    limits = Limits(arguments.rate, arguments.mailbox_messages, arguments.mailbox_mib << 20)
    async with serve(arguments.data, *arguments.addr, limits=limits) as url:
        print(f"anet-hub listening on {url}", flush=True)
        await stop.wait()


def _manage_invites(arguments: Namespace, *, may_create: bool) -> None:
    if not (arguments.data / DATABASE_NAME).exists():
        if not may_create:
            raise DatabaseError(f"there is no hub in {arguments.data}: give its directory with --data")
        print(f"anet-hub: note: setting up a new hub in {printable(str(arguments.data))}", file=sys.stderr)
    with closing(open_store(arguments.data)) as db, transaction(db):
        lines = _apply(Invites(db), arguments)
    print(*lines, sep="\n")


def _apply(invites: Invites, arguments: Namespace) -> list[str]:
    lines, now = [], now_ms()
    if arguments.invite_required is not None:
        invites.require(arguments.invite_required)
    if arguments.invite_revoke:
        if not invites.revoke(arguments.invite_revoke):
            raise DatabaseError(f"there is no invite {arguments.invite_revoke}: see --invite-list")
        lines.append(f"invite {arguments.invite_revoke} revoked; agents that used it stay registered")
    if arguments.invite_new:
        expires_at = now + arguments.invite_days * _DAY_MS if arguments.invite_days else 0
        number, token = invites.create(
            printable(arguments.label or ""), arguments.invite_uses or 0, expires_at
        )
        lines += [f"invite {number}, shown only this once (use: anet hub-register URL --token TOKEN):", token]
    if arguments.invite_list:
        row = "{:<4} {:<10} {:<10} {:<21} {}".format
        lines.append(row("ID", "STATE", "USES", "EXPIRES", "LABEL"))
        for each in invites.all():
            uses = f"{each.uses}/{each.max_uses or 'any'}"
            expires = format_time(each.expires_at) if each.expires_at else "never"
            lines.append(row(each.id, each.state(now), uses, expires, each.label))
    if invites.required():
        return [*lines, "invites are required for new agents"]
    return [*lines, "invites are not required: anyone may register (see --invite-required)"]
