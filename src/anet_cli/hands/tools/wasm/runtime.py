"""One call of a module: a fresh instance on its own thread, under fuel, a deadline and a memory limit."""

import asyncio
import json
from codecs import BOM_UTF8
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple, Protocol

import wasmtime
from pydantic_core import from_json
from wasmtime import Caller, Func, FuncType, Memory, Trap, TrapCode, ValType, WasmtimeError

from anet_cli.hands.config import ModuleConfig
from anet_cli.hands.errors import ToolError

MAX_MESSAGE_BYTES = 4 << 20
MAX_HOST_CALLS = 1000  # each is a ledger record, and costs the module almost no fuel
MAX_LOG_LINES = 100
MAX_LOG_BYTES = 2000
MAX_TABLE_ELEMENTS = 100_000
MAX_TABLES = 4

_U32 = 0xFFFF_FFFF
_EXPORTS = {"alloc": "(i32) -> i32", "execute": "(i32, i32) -> i64"}


class Host(Protocol):
    async def call(self, request: Any) -> dict[str, Any]: ...
    def log(self, level: int, text: str) -> None: ...


class _HostCall(NamedTuple):
    request: Any


class _Log(NamedTuple):
    level: int
    text: str


def compile_module(code: bytes) -> bytearray:
    """Machine code for `execute`, from a binary or text module. Blocks; raises ToolError."""
    try:
        module = wasmtime.Module(_new_engine(), code.removeprefix(BOM_UTF8))
    except WasmtimeError as error:
        raise ToolError(f"compilation failed: {_brief(error)}") from None
    exports = {export.name: export.type for export in module.exports}
    if not isinstance(exports.get("memory"), wasmtime.MemoryType):
        raise _violation("the module must export `memory`")
    for name, signature in _EXPORTS.items():
        if _signature(exports.get(name)) != signature:
            raise _violation(f"the module must export `{name}{signature}`")
    return module.serialize()


async def execute(compiled: bytearray, arguments: Any, limits: ModuleConfig, host: Host) -> Any:
    """The module's output, or a ToolError. Cancelling it stops the module.

    Host calls are served by this very task, so the deadline ends one that is blocked as well.
    """
    loop = asyncio.get_running_loop()
    events = asyncio.Queue[_HostCall | _Log | Future[Any]]()

    def tell(event: _HostCall | _Log | Future[Any]) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(events.put_nowait, event)

    guest = _Guest(limits, tell)
    # Not the loop's own pool: guests that filled it would wait for DNS look-ups queued behind them.
    thread = ThreadPoolExecutor(1, "wasm")
    try:
        thread.submit(guest.run, compiled, arguments).add_done_callback(tell)
        async with asyncio.timeout(limits.timeout_secs):
            while not isinstance(event := await events.get(), Future):
                if isinstance(event, _Log):
                    host.log(*event)
                else:
                    guest.answers.put(await host.call(event.request))
            return event.result()
    except TimeoutError:
        raise ToolError(f"execution failed: the deadline of {limits.timeout_secs:g} s passed") from None
    finally:
        guest.stop(ToolError("the call is over"))
        thread.shutdown(wait=False)


class _Guest:
    """The module's side of a call. Only `stop` and `answers` may be used from another thread."""

    def __init__(self, limits: ModuleConfig, tell: Callable[[_HostCall | _Log], None]) -> None:
        self.answers = SimpleQueue[dict[str, Any]]()
        self._limits, self._tell = limits, tell
        self._failure: Exception | None = None
        self._host_calls = self._log_lines = 0
        self._answering = False
        # An epoch belongs to an engine: with a shared one, stopping this call would stop the others.
        self._engine = _new_engine()
        self._store = wasmtime.Store(self._engine)
        self._store.set_epoch_deadline(1)
        self._store.set_fuel(limits.fuel)
        # Each size applies to each memory or table, so their number is limited too.
        self._store.set_limits(limits.max_memory_bytes, MAX_TABLE_ELEMENTS, tables=MAX_TABLES, memories=1)

    def stop(self, failure: Exception) -> None:
        self._failure = self._failure or failure
        self._engine.increment_epoch()
        self.answers.put({})

    def run(self, compiled: bytearray, arguments: Any) -> Any:
        with self._store as store, wasmtime.Linker(self._engine) as linker:
            i32 = ValType.i32()
            for name, kind, function in (
                ("host_call", FuncType([i32, i32], [ValType.i64()]), partial(self._import, self._call, 0)),
                ("host_log", FuncType([i32, i32, i32], []), partial(self._import, self._log, None)),
            ):
                linker.define_func("openfang", name, kind, function, access_caller=True)
            exports: Any = None
            try:
                module = wasmtime.Module.deserialize(self._engine, compiled)
                exports = linker.instantiate(store, module).exports(store)
                packed = exports["execute"](store, *_write(store, exports, arguments))
            except (Trap, WasmtimeError) as error:
                raise self._explain(self._failure or error, exports) from None
            if self._failure:
                raise self._explain(self._failure, exports)
            return _parse(_read(store, exports, packed >> 32, packed), "the output")

    def _explain(self, error: Exception, exports: Any) -> Exception:
        if not isinstance(error, Trap | WasmtimeError):
            return error
        code = error.trap_code if isinstance(error, Trap) else None
        if code is TrapCode.OUT_OF_FUEL:
            return ToolError(f"fuel exhausted: the module may use {self._limits.fuel:,}")
        cause = f"trap {code.name.lower()}" if code else _brief(error)
        if exports is None:
            return ToolError(f"instantiation failed: {cause}")
        # A refused memory.grow is no trap: the module traps by itself, later, as it sees fit.
        used = f"{exports['memory'].data_len(self._store):,} of {self._limits.max_memory_bytes:,}"
        return ToolError(f"execution failed: {cause}, with {used} bytes of memory in use")

    def _import(self, function: Callable[..., int | None], fallback: int | None, *arguments: Any) -> Any:
        # wasmtime passes a callback's exception through one global, where another thread's call can take it.
        try:
            return fallback if self._failure else function(*arguments)
        except Exception as error:
            self.stop(error)
            return fallback

    def _call(self, caller: Caller, address: int, length: int) -> int:
        self._host_calls += 1
        if self._host_calls > MAX_HOST_CALLS:
            raise ToolError(f"execution failed: more than {MAX_HOST_CALLS} host calls")
        if self._answering:
            raise _violation("`alloc` made a host call while the host was answering one")
        self._tell(_HostCall(_parse(_read(caller, caller, address, length), "a host call")))
        self._answering = True
        address, length = _write(caller, caller, self.answers.get())
        self._answering = False
        return address << 32 | length

    def _log(self, caller: Caller, level: int, address: int, length: int) -> None:
        line = _read(caller, caller, address, length)
        self._log_lines += 1
        if self._log_lines <= MAX_LOG_LINES:
            self._tell(_Log(level, line[:MAX_LOG_BYTES].decode(errors="replace")))


def _new_engine() -> wasmtime.Engine:
    config = wasmtime.Config()
    config.consume_fuel = config.epoch_interruption = True
    # These bring memory that the limit does not count, or a wait that the deadline cannot end.
    config.wasm_multi_memory = config.wasm_memory64 = config.wasm_threads = False
    config.wasm_gc = config.wasm_exceptions = config.gc_support = False
    return wasmtime.Engine(config)


def _signature(kind: object) -> str:
    if not isinstance(kind, FuncType):
        return ""
    return f"({', '.join(map(str, kind.params))}) -> {', '.join(map(str, kind.results))}"


def _span(store: wasmtime.Store | Caller, memory: Memory, address: int, length: int) -> tuple[int, int]:
    # An i32 arrives signed, and Memory treats a range as a slice: it wraps round and cuts short.
    start, stop = address & _U32, (address & _U32) + (length & _U32)
    if stop > memory.data_len(store):
        raise _violation(f"bytes {start} to {stop} are outside the module's memory")
    return start, stop


def _read(store: wasmtime.Store | Caller, exports: Any, address: int, length: int) -> bytearray:
    memory: Memory = exports["memory"]
    start, stop = _span(store, memory, address, length)
    if stop - start > MAX_MESSAGE_BYTES:
        raise _violation(f"a message is larger than {MAX_MESSAGE_BYTES >> 20} MiB")
    return memory.read(store, start, stop)


def _write(store: wasmtime.Store | Caller, exports: Any, value: Any) -> tuple[int, int]:
    data = json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
    alloc: Func = exports["alloc"]
    address = alloc(store, len(data))
    exports["memory"].write(store, data, _span(store, exports["memory"], address, len(data))[0])
    return address, len(data)


def _parse(data: bytearray, what: str) -> Any:
    try:
        return from_json(data, allow_inf_nan=False)
    except ValueError:
        raise _violation(f"{what} is not JSON") from None


def _violation(detail: str) -> ToolError:
    return ToolError(f"ABI violation: {detail}")


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
