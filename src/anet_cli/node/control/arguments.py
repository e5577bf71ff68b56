"""What a command is, and kinds of arguments that several take."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from pydantic import Field

# Its keyword arguments are checked against its annotations. It refuses by raising NodeError.
Command = Callable[..., Awaitable[Any]]

Count = Annotated[int, Field(ge=1, le=2**62)]
OwnId = Annotated[str, Field(min_length=1, max_length=200)]
