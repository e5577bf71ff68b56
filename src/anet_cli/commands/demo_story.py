"""The steps of `anet demo`. Every one is the node's real operation, over a real hub."""

import signal
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from ..common.terminal import counted
from ..hub.server.lifecycle import serve
from ..node.answers import HeldRecord, Waited
from ..node.config import Config
from ..node.daemon import running
from ..node.errors import NodeError
from ..node.home import DataDir
from ..node.node import Node
from ..verify.main import verify_stored
from . import layout

_GOAL = "Translate into French: the invoice total is 100 euros."
_REPLY = "Le total de la facture est de 100 euros."
_STEP_SECONDS = 30


async def play() -> bool:
    """True if the receipt verified and the forgery did not."""
    # Ended from outside, it cleans up as it does after Ctrl-C.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: signal.raise_signal(signal.SIGINT))
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="anet-demo-")))
        _step("1. A hub and two new identities start", "anet-hub; anet id new NAME")
        hub = await stack.enter_async_context(serve(folder / "hub", "127.0.0.1", 0))
        alice, bob = [
            await stack.enter_async_context(running(_folder(folder / name))) for name in ("alice", "bob")
        ]
        print(*layout.fields({"folder": folder, "hub": hub, "alice": alice.aid, "bob": bob.aid}), sep="\n")
        held = await _delegate(alice, bob, hub)
    honest = _check(held)
    print(f"\nThe hub and both nodes have stopped, and {folder} is removed.")
    print(
        "Start your own node with `anet up`." if honest else "The verdicts above are NOT what they should be."
    )
    return honest


async def _delegate(alice: Node, bob: Node, hub: str) -> HeldRecord:
    _step("2. Both register, and Alice looks for a translator", "anet hub-register URL; anet find --cap ID")
    await alice.membership.hub_register(hub, name="alice")
    await bob.membership.hub_register(hub, name="bob", caps=["text.translate"])
    (found,) = (await alice.membership.find(capability="text.translate"))["agents"]
    print(f"found {found['name']}, who offers {layout.text(found['caps'])}")

    _step("3. Alice delegates, and Bob answers", "anet delegate AID GOAL; anet inbox; anet message IX TEXT")
    ix = (await alice.conversations.delegate(found["aid"], goal=_GOAL))["interaction_id"]
    await bob.conversations.inbox()
    _quote("Bob reads", await _hear(bob, ix, "message"))
    await bob.conversations.message(ix, body=_REPLY)
    _quote("Alice reads", await _hear(alice, ix, "message"))

    _step("4. They agree to end, and Bob signs a receipt", "anet end IX; anet wait IX")
    await alice.conversations.end(ix)
    await _hear(bob, ix, "end_request")
    await bob.conversations.accept_end(ix)
    done = await _hear(alice, ix, "done")
    print(f"receipt {done['result']['receipt_cid']}")

    _step("5. Alice signs a review, which the hub checks", "anet review IX 5 COMMENT")
    await alice.records.review(ix, 5, comment="Quick and correct.")
    (listed,) = (await alice.membership.find(capability="text.translate"))["agents"]
    print(f"bob is now rated {listed['avg_rating']:.1f}, from {counted(listed['review_count'], 'review')}")
    return await alice.records.record(ix)


def _check(held: HeldRecord) -> bool:
    record, at = held["record"], held["at"]
    _step(
        "6. With the hub and both nodes gone, the receipt still verifies",
        "anet-verify --receipt X --kel X --result FILE",
    )
    genuine = verify_stored({**record}, at=at)
    _step(
        "7. With one byte changed, 100 euros to 900, it is refused",
        "anet-verify --receipt X --kel X --result FILE",
    )
    changed = record["result"].replace(_REPLY, _REPLY.replace("100", "900"))
    return (genuine, verify_stored({**record, "result": changed}, at=at)) == (0, 1)


def _folder(path: Path) -> DataDir:
    directory = DataDir(path)
    path.mkdir(mode=0o700)
    Config(control_addr="127.0.0.1:0").save(directory.config_file)
    return directory


async def _hear(node: Node, ix: str, expected: str) -> Waited:
    answer = await node.conversations.wait(ix, timeout=_STEP_SECONDS)
    if answer["event"] != expected:
        raise NodeError(f"the demo waited for the event `{expected}` and got `{answer['event']}`")
    return answer


def _quote(heading: str, heard: Waited) -> None:
    print(f"{heading}:", *layout.quoted(heard["thread"]["messages"][-1]["body"]), sep="\n")


def _step(title: str, commands: str) -> None:
    print(f"\n{layout.style(title, bold=True)}\n{layout.style(f'$ {commands}', dim=True)}", flush=True)
