"""Reading the TOML and JSON files that people write, with errors that name the file and the key."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from anet_cli.hands.errors import HandError

MAX_DOCUMENT_BYTES = 1 << 20

Model = TypeVar("Model", bound=BaseModel)


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            raise HandError(f"{path} is larger than 1 MiB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise HandError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise HandError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def parse_toml(text: str, source: object) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise HandError(f"{source} is not valid TOML: {error}") from None


def validate(model: type[Model], data: object, source: object, folder: Path | None = None) -> Model:
    """Never quotes a value, which may be a secret. Relative paths start at `folder`."""
    try:
        return model.model_validate(data, context=folder)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            key = ".".join(map(str, problem["loc"]))
            unknown = problem["type"] == "extra_forbidden"
            reason = "unknown key" if unknown else problem["msg"].removeprefix("Value error, ")
            problems.append(f"{key}: {reason}" if key else reason)
        raise HandError(f"{source}: {'; '.join(problems)}") from None
