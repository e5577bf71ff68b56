"""Reading the TOML and JSON files that people write, with errors that name the file and the key."""

import tomllib
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from anet_cli.hands.errors import HandError
from anet_cli.node.config import describe

MAX_DOCUMENT_BYTES = 1 << 20

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]
Model = TypeVar("Model", bound=BaseModel)


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        # Reading a named pipe would hold up the daemon for ever.
        if path.stat().st_size > limit or not path.is_file():
            raise HandError(f"{path} is not a regular file of at most {limit >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise HandError(f"cannot read {path}: {error.strerror}") from None


def read_text(path: Path) -> str:
    try:
        return TextIOWrapper(BytesIO(read_bytes(path, MAX_DOCUMENT_BYTES)), "utf-8-sig").read()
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
        raise HandError(f"{source}: {describe(error)}") from None
