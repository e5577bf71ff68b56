"""The `auto_reply` block of config.json."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True, allow_inf_nan=False)

    backend: str = "openai"
    agent: str = ""
    api_base: str = ""
    model: str = ""
    api_key: str = Field("", repr=False)
    system_prompt: str = ""
    work_dir: str = ""
    command: str = ""
    extra_args: tuple[str, ...] = ()
    openclaw_agent: str = "main"
    require_image: bool = False
    usage_hint: str = "Please attach an image to your request."
    error_reply: str = "Sorry, I could not answer that just now. Please send another message to try again."
    poll_interval_seconds: float = Field(5, gt=0)
    api_timeout_seconds: float = Field(180, gt=0)
    max_history: int = Field(20, gt=0)
    max_auto_replies: int = Field(30, gt=0)
    max_concurrent: int = Field(16, gt=0)
    allow: tuple[str, ...] = ()
    allow_anyone: bool = False
    outbound: bool = False

    @model_validator(mode="before")
    @classmethod
    def _empty_selects_the_default(cls, block: Any) -> Any:
        return {key: value for key, value in block.items() if value} if isinstance(block, dict) else block
