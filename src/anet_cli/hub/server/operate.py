"""What `anet-hub` does with its arguments: serve until told to stop, or manage storage and invites."""

import asyncio
import logging
import resource
import signal
import sqlite3
import sys
from argparse import Namespace
from contextlib import suppress

import uvloop

from anet_cli.common.clock import DAY_MS, now_ms
from anet_cli.common.database import DatabaseError, explain, transaction
from anet_cli.common.terminal import counted, printable
from anet_cli.hub.server.lifecycle import StartError, serve
from anet_cli.hub.server.limits import Limits
from anet_cli.hub.server.store.folder import holds_hub, open_store
from anet_cli.hub.server.store.invites import Invites
from anet_cli.hub.server.store.mailboxes import drop_mail, largest_mailboxes, largest_senders
from anet_cli.hub.server.store.space import measure
from anet_evidence import format_time

_OWN_MACHINE = "local"


def run(arguments: Namespace) -> int:
    logging.basicConfig(format="%(asctime)s anet-hub: %(message)s")
    logging.getLogger("anet.hub").setLevel(logging.INFO)
    try:
        if _is_about_storage(arguments) or _is_about_invites(arguments):
            _manage(arguments)
        else:
            uvloop.run(_serve(arguments))  # an eighth more sends than on asyncio's own loop
    except BrokenPipeError:
        raise
    except (StartError, DatabaseError, sqlite3.Error, OSError) as error:
        print(f"anet-hub: error: {printable(explain(error))}", file=sys.stderr)
        return 1
    return 0


async def _serve(arguments: Namespace) -> None:
    with suppress(ValueError, OSError):  # each long poll holds a socket
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    limits = Limits(
        requests_per_minute=arguments.rate,
        mailbox_messages=arguments.mailbox_messages,
        mailbox_bytes=arguments.mailbox_mib << 20,
        storage_bytes=arguments.storage_mib << 20,
        daily_bytes=arguments.daily_mib << 20,
    )
    async with serve(arguments.data, *arguments.addr, limits=limits) as url:
        print(f"anet-hub listening on {url}", flush=True)
        await stop.wait()


def _is_about_storage(arguments: Namespace) -> bool:
    return arguments.storage_list or arguments.drop_mail is not None


def _is_about_invites(arguments: Namespace) -> bool:
    return bool(_may_set_up_hub(arguments) or arguments.invite_list or arguments.invite_revoke)


def _may_set_up_hub(arguments: Namespace) -> bool:
    """So that a hub can be closed to strangers before it first listens."""
    return arguments.invite_new or arguments.invite_required is not None


def _manage(arguments: Namespace) -> None:
    if not (holds_hub(arguments.data) or _may_set_up_hub(arguments)):
        raise DatabaseError(f"there is no hub in {arguments.data}: give its directory with --data")
    lines = []
    with open_store(arguments.data) as db, transaction(db):
        if _is_about_storage(arguments):
            lines += _manage_storage(db, arguments)
        if _is_about_invites(arguments):
            lines += _manage_invites(Invites(db), arguments)
    print(*lines, sep="\n")


def _manage_storage(db: sqlite3.Connection, arguments: Namespace) -> list[str]:
    lines = []
    if arguments.drop_mail is not None:
        holder = arguments.drop_mail.strip()
        stored_as = "" if holder == _OWN_MACHINE else holder
        dropped = drop_mail(db, stored_as) if holder else 0
        if not dropped:
            raise DatabaseError(f"no mail waits from or for {holder!r}: see --storage-list")
        lines.append(f"deleted {counted(dropped, 'waiting message')}")
    if arguments.storage_list:
        row = "{:>10} {:>9}  {}".format
        for heading, holders in ("FROM ADDRESS", largest_senders(db)), ("TO AGENT", largest_mailboxes(db)):
            lines.append(row("MIB", "MESSAGES", heading))
            for holder, messages, size in holders:
                lines.append(row(f"{size / 2**20:.1f}", messages, printable(holder or _OWN_MACHINE)))
    used, budget = measure(db, arguments.data, arguments.storage_mib << 20)
    return [*lines, f"the hub holds {used / 2**20:.1f} MiB; this disk and --storage-mib allow {budget >> 20}"]


def _manage_invites(invites: Invites, arguments: Namespace) -> list[str]:
    lines, now = [], now_ms()
    if arguments.invite_required is not None:
        invites.require(arguments.invite_required)
    if arguments.invite_revoke:
        if not invites.revoke(arguments.invite_revoke):
            raise DatabaseError(f"there is no invite {arguments.invite_revoke}: see --invite-list")
        lines.append(f"invite {arguments.invite_revoke} revoked; agents that used it stay registered")
    if arguments.invite_new:
        expires_at = now + arguments.invite_days * DAY_MS if arguments.invite_days else 0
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
