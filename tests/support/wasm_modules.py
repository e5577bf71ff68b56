"""Small modules in the text format, for the sandbox's guest ABI."""

import json

from anet_cli.hands.tools.wasm.signature import sign_file

BUMP = """
    (local.set $at (global.get $free))
    (global.set $free (i32.add (local.get $at) (local.get $size)))
    (local.get $at)"""
RETURN_INPUT = "(call $pack (local.get $at) (local.get $size))"
FORWARD_INPUT = "(call $host_call (local.get $at) (local.get $size))"


def module(execute, *, alloc=BUMP, pages=2, extra=""):
    """`execute` is that function's body. The first 4 KiB of memory are free for data segments."""
    return f"""(module
  (import "openfang" "host_call" (func $host_call (param i32 i32) (result i64)))
  (import "openfang" "host_log" (func $host_log (param i32 i32 i32)))
  {extra}
  (memory (export "memory") {pages})
  (global $free (mut i32) (i32.const 4096))
  (func $pack (param i32 i32) (result i64)
    (i64.or (i64.shl (i64.extend_i32_u (local.get 0)) (i64.const 32)) (i64.extend_i32_u (local.get 1))))
  (func (export "alloc") (param $size i32) (result i32) (local $at i32) {alloc})
  (func $execute (export "execute") (param $at i32) (param $size i32) (result i64) {execute}))
"""


def calls(*requests):
    """A module that makes these host calls in turn, and returns the answer to the last."""
    texts = [json.dumps(request) for request in requests]
    data = "".join(f"(data (i32.const {i * 512}) {json.dumps(text)})" for i, text in enumerate(texts))
    steps = (f"(call $host_call (i32.const {i * 512}) (i32.const {len(t)}))" for i, t in enumerate(texts))
    return module(" drop ".join(steps), extra=data)


ECHO = module(RETURN_INPUT)
PROXY = module(FORWARD_INPUT)
LOOP = module("(loop $again (br $again)) unreachable")
HOARD = module("(loop $more (br_if $more (i32.ne (memory.grow (i32.const 1)) (i32.const -1)))) unreachable")


def write_module(path, wat, signer=None):
    path.write_bytes(wat.encode() if isinstance(wat, str) else wat)
    if signer:
        sign_file(signer, path)
    return path
