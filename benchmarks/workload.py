"""Evidence records for benchmarks: 2 KB each; three providers in ten have rotated one to three times."""

import json
import random
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache, partial

from anet_evidence import read_receipt
from anet_evidence.testing import NOW, make_call, make_evidence, make_identity, make_ledger, rotated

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


def interaction(number, providers, generation, requesters=1000):
    chance = random.Random(number)
    signer = provider(chance.randrange(providers) if providers else number, generation)
    return make_evidence(
        signer,
        requester=requester(chance.randrange(requesters), generation),
        interaction_id=f"ix_{chance.getrandbits(128):032x}",
        goal=" ".join(chance.choices(WORDS, k=10)) + f" #{number}",
        reply=" ".join(chance.choices(WORDS, k=50)),
        completed_at=NOW + chance.randrange(10**10),
    )


def record(evidence):
    """Every member that `anet results` prints."""
    receipt, exported = read_receipt(evidence.receipt), evidence.record()
    kept = {name: exported[name] for name in ("interaction_id", "provider", "goal", "result")}
    cids = {"request_cid": receipt.request_cid, "result_cid": receipt.result_cid, "receipt_cid": receipt.cid}
    return (
        kept
        | cids
        | {"receipt": exported["receipt"], "reviewed": False, "provider_kel": exported["provider_kel"]}
    )


def _line(value):
    return json.dumps(value, ensure_ascii=False) + "\n"


def _lines(start, count, providers, generation):
    numbers = range(start, min(start + CHUNK, count))
    return "".join(_line(record(interaction(n, providers, generation))) for n in numbers)


def write_lines(path, count, providers=1000, generation=1):
    """With `providers=0`, every record has its own."""
    if not path.exists():
        partial_path = path.with_suffix(".partial")
        with ProcessPoolExecutor() as pool, partial_path.open("w", encoding="utf-8") as out:
            make = partial(_lines, count=count, providers=providers, generation=generation)
            out.writelines(pool.map(make, range(0, count, CHUNK)))
        partial_path.rename(path)
    return path


def write_quarter(folder, count, generation):
    """One client's records and ledger in evidence/, with trust/ and invoices.csv."""
    sheet = folder / "invoices.csv"
    if sheet.exists():
        return folder
    client, rows, ledger = requester(0, generation), ["Invoice,Interaction,Provider,Amount"], [b""]
    parties = {
        f"providers/p{number}": provider(number, generation) for number in range(min(1000, count // 10))
    }
    names = {party.aid: name.partition("/")[2] for name, party in parties.items()}
    for name, party in (parties | {"requesters/client": client}).items():
        (folder / "trust" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "trust" / f"{name}.kel").write_bytes(party.kel)
    (folder / "evidence").mkdir(exist_ok=True)
    with (folder / "evidence/records.jsonl").open("w", encoding="utf-8") as out:
        for start in range(0, count, CHUNK):
            numbers = range(start, min(start + CHUNK, count))
            done = [interaction(number, len(parties), generation, requesters=1) for number in numbers]
            out.writelines(map(_line, map(record, done)))
            rows += [f"A-{len(rows)},{each.interaction_id},{names[each.provider.aid]},2" for each in done]
            last_line = b"".join(ledger[-1].splitlines(keepends=True)[-1:])
            ledger.append(make_ledger(client, done, after=last_line).removeprefix(last_line))
    (folder / "evidence/client.ael.jsonl").write_bytes(b"".join(ledger))
    sheet.write_text("\n".join(rows))
    return folder


def write_tasks(path, count):
    if not path.exists():
        signer, asker = provider(0, 2), requester(0, 2)
        calls = (
            make_call(signer, requester=asker, interaction_id=f"ix_{n:032x}", amount=2) for n in range(count)
        )
        path.write_text("".join(_line(call.task()) for call in calls))
    return path


def write_deliveries(folder, count):
    """records.jsonl, and in files/ the one file that each delivered."""
    if not (folder / "records.jsonl").exists():
        (folder / "files").mkdir(parents=True, exist_ok=True)
        signer, asker, lines = make_identity(), requester(0, 1), []
        for number in range(count):
            (folder / "files" / str(number)).write_bytes(content := f"{number:>4096}".encode())
            delivered = {str(number): content}
            evidence = make_evidence(
                signer, requester=asker, interaction_id=f"ix_{number}", attachments=delivered
            )
            lines.append(_line(record(evidence)))
        (folder / "records.jsonl").write_text("".join(lines))
    return folder
