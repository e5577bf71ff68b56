"""The command line of anet-audit."""

import sys
from collections.abc import Callable, Sequence

from anet_cli import __version__
from anet_evidence import Status, VerificationError

from ..arguments import Arguments, Once, Parser, UsageError, hub_address, not_empty, parse
from ..main import EXIT
from ..output import complain, tolerate_any_terminal
from . import statements, trust

_HELP = """\
usage: anet-audit COMMAND ...

Keep the folder of trusted parties that `anet-verify --trust` reads:
  trust add DIR ROLE/NAME AID [SOURCE...]   save a party's key history, from any evidence or --hub
  trust update DIR [SOURCE...]              lengthen the saved histories
  trust list DIR                            show them

Sign for the files that you held, and check such a statement:
  keygen KEY                                make an auditor's identity
  sign --key KEY --out FILE PATH...         state that you hold these files now
  check STATEMENT [PATH...]                 check a statement, and files against it

`anet-audit COMMAND --help` says more. The exit status is 0, 1 if something was refused, and 2 otherwise."""


def _trust_add(parser: Parser) -> None:
    parser.add_argument("folder", metavar="DIR", type=not_empty)
    parser.add_argument("party", metavar="ROLE/NAME", help="such as providers/acme")
    parser.add_argument("aid", metavar="AID", help="as the party itself has told you")
    _sources(parser)


def _trust_update(parser: Parser) -> None:
    parser.add_argument("folder", metavar="DIR", type=not_empty)
    _sources(parser)


def _sources(parser: Parser) -> None:
    what = "evidence, a key history, a folder of them, or your own identity.kel"
    parser.add_argument("paths", metavar="SOURCE", nargs="*", type=not_empty, help=what)
    parser.add_argument("--hub", action=Once, metavar="URL", type=hub_address, help="also ask this hub")


def _trust_list(parser: Parser) -> None:
    parser.add_argument("folder", metavar="DIR", type=not_empty)


def _keygen(parser: Parser) -> None:
    parser.add_argument("key", metavar="KEY", type=not_empty, help="the public history goes to KEY.kel")


def _sign(parser: Parser) -> None:
    parser.add_argument("--key", action=Once, required=True, type=not_empty, help="from `anet-audit keygen`")
    parser.add_argument(
        "--out", action=Once, metavar="FILE", required=True, type=not_empty, help="a new file"
    )
    parser.add_argument("paths", metavar="PATH", nargs="+", type=not_empty, help="files and folders")


def _check(parser: Parser) -> None:
    parser.add_argument("statement", metavar="STATEMENT", nargs=1, type=not_empty)
    parser.add_argument("paths", metavar="PATH", nargs="*", type=not_empty, help="files that it must list")
    parser.add_argument(
        "--kel", metavar="X", action="append", type=not_empty, help="the auditor's key history"
    )
    parser.add_argument(
        "--auditor", metavar="WHO", action="append", type=not_empty, help="who must have signed"
    )
    parser.add_argument(
        "--trust", action=Once, metavar="DIR", type=not_empty, help="both of these, from DIR/auditors"
    )


_COMMANDS: dict[str, tuple[Callable[[Parser], None], Callable[[Arguments], int]]] = {
    "trust add": (_trust_add, trust.add),
    "trust update": (_trust_update, trust.update),
    "trust list": (_trust_list, trust.show),
    "keygen": (_keygen, statements.keygen),
    "sign": (_sign, statements.sign),
    "check": (_check, statements.check),
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    tolerate_any_terminal()
    try:
        status = _run(words)
        sys.stdout.flush()
        return status
    except VerificationError as fault:
        complain(f"{fault} ({fault.reason})", "audit")
        return EXIT[fault.status]
    except UsageError as error:
        complain(f"{error}; see `anet-audit --help`", "audit")
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error), "audit")
    except KeyboardInterrupt:
        return 130
    return EXIT[Status.UNCHECKED]


def _run(words: list[str]) -> int:
    for name, (add_arguments, command) in _COMMANDS.items():
        length = len(name.split())
        if words[:length] == name.split():
            parser = Parser(prog=f"anet-audit {name}", description=command.__doc__, allow_abbrev=False)
            add_arguments(parser)
            # On top of anet-verify's defaults, so that both commands read --kel and --trust alike.
            given = parse([])
            for option, value in vars(parser.parse_intermixed_args(words[length:])).items():
                if value is not None:
                    setattr(given, option, value)
            return command(given)
    if words == ["--version"]:
        print(f"anet-audit {__version__}")
    elif {"-h", "--help"} & set(words):
        print(_HELP)
    else:
        raise UsageError(f"give one of the commands {', '.join(_COMMANDS)}")
    return 0
