"""What `anet` and `anet-hub` read and say alike. It needs only the base install."""

from importlib.util import find_spec

BOOLEANS = dict.fromkeys(["on", "true", "yes", "y", "1"], True)
BOOLEANS |= dict.fromkeys(["off", "false", "no", "n", "0"], False)

# Whatever else is missing belongs to [node].
_EXTRAS = {"mcp": "mcp", "aiolimiter": "hands", "cronsim": "hands", "w3lib": "hands", "wasmtime": "hands"}


def explain_missing(error: ModuleNotFoundError) -> str:
    """What to do about a module that could not be imported. A missing module of our own is raised again."""
    package = (error.name or "").partition(".")[0]
    if package == "anet_cli":
        raise error
    if not find_spec("fcntl"):  # no extra would help
        return (
            "the node and the hub need a POSIX system, such as Linux, macOS or WSL; "
            "verifying files with `anet-verify` works everywhere"
        )
    extra = _EXTRAS.get(package, "node")
    return f"this command needs the [{extra}] extra ({package} is not installed): {how_to_install(extra)}"


def how_to_install(extra: str) -> str:
    return (
        f"run `pip install '.[{extra}]'` in the project's folder, "
        f"or `pip install 'WHEEL[{extra}]'` with the path of its wheel"
    )
