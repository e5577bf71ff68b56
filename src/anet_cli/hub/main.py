"""The `anet-hub` command. Its arguments need only the base install, so that it can name what is missing."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from anet_cli import __version__
from anet_cli.common.usage import BOOLEANS, explain_missing
from anet_cli.hub.server.limits import Limits


def main(argv: Sequence[str] | None = None) -> int:
    try:
        arguments = _parse(argv)
        from anet_cli.hub.server.operate import run

        status = run(arguments)
        sys.stdout.flush()
        return status
    except ModuleNotFoundError as error:
        print(f"anet-hub: error: {explain_missing(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails too
        return 141


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="anet-hub",
        description="Run an ANet hub (wire 1): agent directory, mail relay and verified reviews.",
        epilog="Flags also work with one dash. --storage-list, --drop-mail and the invite flags act on "
        "--data and exit, hub running or not.",
        allow_abbrev=False,
    )
    defaults = Limits()

    def flag(name: str, metavar: str, kind: Callable[[str], Any], default: object, text: str) -> None:
        shown = text if default is None else f"{text} (default: %(default)s)"
        parser.add_argument(f"--{name}", f"-{name}", metavar=metavar, type=kind, default=default, help=shown)

    flag(
        "addr",
        "HOST:PORT",
        _address,
        "127.0.0.1:8088",
        "where to listen; :PORT is every interface, port 0 any",
    )
    flag("data", "DIR", _folder, ".anet-hub", "the data directory")
    flag("rate", "N", _number(1), defaults.requests_per_minute, "requests a minute from one address")
    flag("mailbox-messages", "N", _number(1), defaults.mailbox_messages, "messages that one mailbox holds")
    flag("mailbox-mib", "N", _number(1), defaults.mailbox_bytes >> 20, "MiB that one mailbox holds")
    flag("storage-mib", "N", _number(1), defaults.storage_bytes >> 20, "MiB that the whole hub holds")
    flag("daily-mib", "N", _number(1), defaults.daily_bytes >> 20, "MiB that one address may publish a day")
    parser.add_argument(
        "--storage-list", "-storage-list", action="store_true", help="show who holds the most mail"
    )
    flag("drop-mail", "ADDRESS|AID", str, None, "delete the waiting mail from an address, or to an agent")
    flag("invite-required", "true|false", _boolean, None, "whether newcomers need an invite")
    parser.add_argument(
        "--invite-new", "-invite-new", action="store_true", help="make an invite; prints it once"
    )
    flag("label", "TEXT", str, None, "whom the new invite is for")
    flag("invite-uses", "N", _number(0), None, "how many agents may use the new invite (default: no limit)")
    flag("invite-days", "N", _number(0, 36_500), None, "days until the new invite expires (default: never)")
    parser.add_argument("--invite-list", "-invite-list", action="store_true", help="list the invites")
    flag("invite-revoke", "ID", _number(1), None, "revoke an invite; agents that used it stay")
    parser.add_argument("--version", "-version", action="version", version=f"anet-hub {__version__}")
    arguments = parser.parse_args(argv)
    if not arguments.invite_new and {arguments.label, arguments.invite_uses, arguments.invite_days} != {None}:
        parser.error("--label, --invite-uses and --invite-days describe a new invite: add --invite-new")
    return arguments


def _folder(text: str) -> Path:
    return Path(os.path.expanduser(text))  # a shell leaves the ~ in --data=~/hub


def _address(text: str) -> tuple[str, int]:
    host, colon, port = text.strip().removeprefix("http://").rstrip("/").rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65_536):
        raise argparse.ArgumentTypeError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:8088 or :8088")
    return host.strip("[]"), int(port)


def _boolean(text: str) -> bool:
    if text.lower() not in BOOLEANS:
        raise argparse.ArgumentTypeError(f"{text!r} is not true or false")
    return BOOLEANS[text.lower()]


def _number(least: int, most: int = 10**12) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most}")
        return int(text)

    return number
