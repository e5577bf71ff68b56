"""Evidence records for benchmarks: 2 KB each; three providers in ten have rotated one to three times."""

import json
import random
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache, partial

from anet_evidence import read_receipt
from anet_evidence.testing import NOW, make_evidence, make_identity, rotated

WORDS = [
    *("the", "a", "of", "report", "total", "42", "figure", "résumé", "数据", "分析"),
    *("<b>", "&", '"quoted"', "line\n", "audit", "result", "is", "was", "with", "for"),
]
CHUNK = 2000


@lru_cache(maxsize=2000)
def provider(number, generation):
    identity = make_identity(f"provider {number}", generation=generation)
    for turn in range(number % 3 + 1 if number % 10 < 3 else 0):
        identity = rotated(identity, NOW - 10_000_000_000 + turn)
    return identity


@lru_cache(maxsize=2000)
def requester(number, generation):
    return make_identity(f"requester {number}", generation=generation)


def record(number, providers, generation):
    """Every member that `anet results` prints."""
    chance = random.Random(number)
    signer = provider(chance.randrange(providers) if providers else number, generation)
    evidence = make_evidence(
        signer,
        requester=requester(chance.randrange(1000), generation),
        interaction_id=f"ix_{chance.getrandbits(128):032x}",
        goal=" ".join(chance.choices(WORDS, k=10)) + f" #{number}",
        reply=" ".join(chance.choices(WORDS, k=50)),
        completed_at=NOW + chance.randrange(10**10),
    )
    receipt, exported = read_receipt(evidence.receipt), evidence.record()
    kept = {name: exported[name] for name in ("interaction_id", "provider", "goal", "result")}
    cids = {"request_cid": receipt.request_cid, "result_cid": receipt.result_cid, "receipt_cid": receipt.cid}
    return (
        kept
        | cids
        | {"receipt": exported["receipt"], "reviewed": False, "provider_kel": exported["provider_kel"]}
    )


def _lines(start, count, providers, generation):
    numbers = range(start, min(start + CHUNK, count))
    return "".join(json.dumps(record(n, providers, generation), ensure_ascii=False) + "\n" for n in numbers)


def write_lines(path, count, providers=1000, generation=1):
    """With `providers=0`, every record has its own."""
    if not path.exists():
        partial_path = path.with_suffix(".partial")
        with ProcessPoolExecutor() as pool, partial_path.open("w", encoding="utf-8") as out:
            make = partial(_lines, count=count, providers=providers, generation=generation)
            out.writelines(pool.map(make, range(0, count, CHUNK)))
        partial_path.rename(path)
    return path
