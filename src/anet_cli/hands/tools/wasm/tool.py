"""A configured module, as a tool that a hand can call."""

import asyncio
import json
from collections.abc import Collection
from typing import Any

from anet_cli.hands.config import ModuleConfig, WasmConfig
from anet_cli.hands.tools.context import RunContext, Tool
from anet_cli.hands.tools.wasm import runtime
from anet_cli.hands.tools.wasm.host import ModuleHost
from anet_cli.hands.tools.wasm.signature import KnownHistory, read_module, verify_module


class ModuleTool:
    def __init__(self, name: str, config: ModuleConfig, trusted: Collection[str], known: KnownHistory):
        self.name, self.description, self.parameters = name, config.description, config.parameters
        grants = config.capabilities
        operations = {"file_write": grants.file_write, "external_api_call": grants.network}
        self.operations = frozenset(operation for operation, granted in operations.items() if granted)
        self._config, self._trusted, self._known = config, trusted, known
        self._compiling = asyncio.Lock()
        self._compiled_cid = ""  # of the module that `_machine_code` was made from
        self._machine_code = bytearray()

    async def call(self, arguments: dict[str, Any], context: RunContext) -> str:
        # The file is read once, so the bytes that run are the bytes that were checked.
        module = await asyncio.to_thread(read_module, self._config.path)
        verify_module(module, self._trusted, self._known)
        context.record("module", module.cid, module.signature.signer_aid, "", "ok")
        async with self._compiling:
            if self._compiled_cid != module.cid:
                self._machine_code = await asyncio.to_thread(runtime.compile_module, module.code)
                self._compiled_cid = module.cid
        host = ModuleHost(self.name, self._config.capabilities, context)
        return _reply(await runtime.execute(self._machine_code, arguments, self._config, host))


def _reply(output: Any) -> str:
    candidates = (output.get("response"), output.get("text")) if isinstance(output, dict) else (output,)
    texts = [text for text in candidates if isinstance(text, str)]
    return texts[0] if texts else json.dumps(output, ensure_ascii=False)


def load_tools(config: WasmConfig, known: KnownHistory) -> list[Tool]:
    """`known` gives the longest key history that the node holds for an AID."""
    return [
        ModuleTool(name, module, config.trusted_signers, known) for name, module in config.modules.items()
    ]
