"""What evidence adds to a hand's run, with a model that answers at once.

    python benchmarks/hands.py [ROUNDS]

The floor is the same number of bare calls to that model. There is no target.
"""

import asyncio
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1]))

from anet_cli.backends.model.client import ModelClient
from anet_cli.hands.extension import HandsExtension
from tests.support.hands import llm_config, tools, write_hand
from tests.support.model_server import ModelServer, call
from tests.support.network import Network


async def main(folder, model, rounds):
    network, extension, client = Network(folder), HandsExtension(), ModelClient(model.url)
    (network.directory("bob").path / "hands.toml").write_text(llm_config(model))
    async with network.embedded("bob", extensions=[extension], register=False):
        await extension.hands.install(write_hand(folder, "clerk", tools("memory_store")))
        for steps in (0, 1, 19):
            runs, floors = [], []
            for _ in range(rounds):
                model.script(*(call("memory_store", key="k", value=step) for step in range(steps)), "Done.")
                start = time.perf_counter()
                assert (await extension.hands.run("clerk")).ok
                middle = time.perf_counter()
                for _ in range(steps + 1):
                    await client.chat("small", [{"role": "user", "content": "Go."}])
                runs.append(middle - start)
                floors.append(time.perf_counter() - middle)
            run, floor = statistics.median(runs) * 1000, statistics.median(floors) * 1000
            print(f"{steps:2} tool calls: {run:6.1f} ms, floor {floor:5.1f} ms, {run / floor:.1f}x")
    await client.close()


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, ModelServer() as server:
        asyncio.run(main(Path(scratch), server, int(sys.argv[1]) if sys.argv[1:] else 30))
