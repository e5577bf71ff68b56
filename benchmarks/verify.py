"""anet-verify as a whole process, against floors measured in the same run.

Usage: python benchmarks/verify.py [one] [bulk] [ceiling] [shapes] [million] [limits]
The default is all but million.
Workloads are cached in the temporary folder, under anet-evidence-benchmarks.
"""

import compileall
import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from binascii import a2b_base64
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import cbor2
import psutil
from anet_evidence._cid import is_cid_of
from anet_evidence._request import plain_request
from nacl.bindings import crypto_sign, crypto_sign_keypair, crypto_sign_open
from workload import write_lines

import anet_cli
import anet_evidence
from anet_evidence import cid, verify_kel
from anet_evidence.signing import sign_ledger_record, sign_receipt
from anet_evidence.testing import NOW, make_identity

VERIFY = str(Path(sysconfig.get_path("scripts")) / "anet-verify")
TUTORIAL = Path(__file__).parents[1] / "vectors" / "tutorial"
CACHE = Path(tempfile.gettempdir()) / "anet-evidence-benchmarks"
CORES = len(os.sched_getaffinity(0))


def seconds(*command, status=0):
    start = time.perf_counter()
    ended = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=TUTORIAL)
    assert ended.returncode == status, (command, ended.returncode)
    return time.perf_counter() - start


def seconds_and_memory(*command, status=0):
    """Memory is the peak of the resident sizes of all its processes added up, in MiB."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    ended = threading.Event()

    def watch():
        nonlocal peak
        while not ended.wait(0.01 if time.perf_counter() - start < 1 else 0.1):
            try:
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children())))
            except psutil.Error:
                continue

    threading.Thread(target=watch).start()
    code = process.wait()
    ended.set()
    assert code == status, (command, code)
    return time.perf_counter() - start, peak / 2**20


def _bare_checks(count):
    keys = [crypto_sign_keypair() for _ in range(1000)]
    signed = [(crypto_sign(os.urandom(300), keys[n % 1000][1]), keys[n % 1000][0]) for n in range(count)]
    start = time.perf_counter()
    for message, key in signed:
        crypto_sign_open(message, key)
    return count / (time.perf_counter() - start)


def floor_rate(cores=CORES):
    """Bare checks of distinct signatures a second, one process per core."""
    with ProcessPoolExecutor(cores) as pool:
        return sum(pool.map(_bare_checks, [20_000] * cores))


def against_floor(label, count, *arguments, **options):
    report(label, count, lambda: count / seconds(VERIFY, *arguments), **options)


def report(label, count, measure_rate, cores=CORES, target=""):
    rounds = [(floor_rate(cores), measure_rate()) for _ in range(3)]
    floor, rate = sorted(rounds, key=lambda pair: pair[1] / pair[0])[1]
    figures = f"{count / rate:7.2f} s {rate:8,.0f}/s  floor {floor:7,.0f}/s  {rate / floor:4.0%}"
    print(f"{label:<34} {figures} {target}")


def one():
    floor = sys.executable, "-c", "import cbor2, nacl.bindings, hashlib"
    receipt = VERIFY, "--receipt", "receipt.b64", "--kel", "provider.kel.b64", "--result", "result.txt"
    commands = {
        "import floor": floor,
        "one receipt (target 1.5x)": receipt,
        "one receipt, --json": (*receipt, "--json"),
        "one key history": (VERIFY, "--kel", "provider.kel.b64"),
        "10 records": (VERIFY, "--quiet", write_lines(CACHE / "10.jsonl", 10)),
        "1,000 records": (VERIFY, "--quiet", write_lines(CACHE / "1000.jsonl", 1000)),
    }
    rounds = [[seconds(*command) for command in commands.values()] for _ in range(30)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for label, median in zip(commands, medians, strict=True):
        print(f"{label:<34} {median * 1000:7.1f} ms  {median / medians[0]:.2f}x")


def bulk():
    lines = write_lines(CACHE / "100000.jsonl", 100_000)
    against_floor("100,000 records, --quiet", 100_000, "--quiet", lines, target="(target 65%)")


def _bare_calls(path, share):
    """One core's share of the records, through only the calls that no verifier of them can avoid."""
    key_of = cache(lambda kel: verify_kel(kel).tip.key)
    with path.open("rb") as file:
        lines = file.readlines()[share::CORES]
    start = time.perf_counter()
    for first in range(0, len(lines), 128):
        records = [json.loads(line) for line in lines[first : first + 128]]
        receipts = [cbor2.loads(a2b_base64(record["receipt"])) for record in records]
        encoded = [(cbor2.dumps(receipt[1]), cbor2.dumps(receipt[2])) for receipt in receipts]
        keys = [key_of(record["provider_kel"]) for record in records]
        for record, receipt, (body, _) in zip(records, receipts, encoded, strict=True):
            assert is_cid_of(receipt[1][4], plain_request(record["goal"]))
            assert is_cid_of(receipt[1][5], record["result"].encode())
            assert is_cid_of(record["receipt_cid"], body)
        for receipt, (body, _), key in zip(receipts, encoded, keys, strict=True):
            crypto_sign_open(receipt[2][4] + body, key)
    return len(lines) / (time.perf_counter() - start)


def ceiling():
    """No rules, no reading, no hand-over between processes, no totals and no start-up."""
    calls = partial(_bare_calls, write_lines(CACHE / "100000.jsonl", 100_000))
    with ProcessPoolExecutor(CORES) as pool:
        report("only the bare library calls", 100_000, lambda: sum(pool.map(calls, range(CORES))))


def shapes():
    lines, document = write_lines(CACHE / "100000.jsonl", 100_000), CACHE / "100000.json"
    document.write_bytes(b'{"results": [\n' + lines.read_bytes().rstrip().replace(b"\n", b",\n") + b"\n]}")
    against_floor("as text", 100_000, lines)
    against_floor("--json", 100_000, "--json", lines)
    against_floor("--junit", 100_000, "--quiet", "--junit", CACHE / "junit.xml", lines)
    against_floor("--html", 100_000, "--quiet", "--html", CACHE / "report.html", lines)
    against_floor("one JSON document", 100_000, "--quiet", document)
    against_floor("generation 2", 100_000, "--quiet", write_lines(CACHE / "2.jsonl", 100_000, generation=2))
    distinct = write_lines(CACHE / "distinct.jsonl", 100_000, providers=0)
    against_floor("every provider distinct", 100_000, "--quiet", distinct)

    bare, histories = CACHE / "bare.jsonl", {}
    with bare.open("w", encoding="utf-8") as out:
        for record in map(json.loads, lines.read_bytes().splitlines()):
            histories[record["provider"]] = json.dumps({"kel": record.pop("provider_kel")})
            print(json.dumps(record, ensure_ascii=False), file=out)
    (CACHE / "histories.jsonl").write_text("\n".join(histories.values()))
    against_floor("key histories in another file", 100_000, "--quiet", bare, CACHE / "histories.jsonl")

    owner, after = make_identity(), None
    (CACHE / "owner.kel").write_bytes(owner.kel)
    with (CACHE / "evidence.ael.jsonl").open("wb") as out:
        for number in range(200_000):
            payload = {
                "interaction_id": f"ix_{number:032x}",
                "requester_aid": owner.aid,
                "result_cid": owner.aid,
            }
            record = sign_ledger_record(
                owner, "anet.interaction.receipt", payload, at=NOW + number, after=after
            )
            after = record.seq, record.id
            out.write(record.line)
    ledger = CACHE / "evidence.ael.jsonl", "--kel", CACHE / "owner.kel"
    against_floor("ledger of 200,000, one core", 200_000, *ledger, cores=1, target="(target 65%)")


def million():
    small, _ = seconds_and_memory(VERIFY, "--quiet", write_lines(CACHE / "100000.jsonl", 100_000))
    lines = write_lines(CACHE / "1000000.jsonl", 1_000_000)
    large, memory = seconds_and_memory(VERIFY, "--quiet", lines)
    print(f"1,000,000 records: {large:.1f} s, {large / small:.1f}x of 100,000 (target 10x)")
    print(f"1,000,000 records: {memory:.0f} MiB (target 400)")
    large, memory = seconds_and_memory(VERIFY, "--json", lines)
    print(f"1,000,000 records, --json: {large:.1f} s, {memory:.0f} MiB")


def limits():
    def sparse(name, start, size):
        with (CACHE / name).open("wb") as out:
            out.write(start)
            out.truncate(size)
        return CACHE / name

    kel = "--kel", TUTORIAL / "provider.kel.b64"
    past_a_limit = {
        "receipt of 1 GiB": ("--receipt", sparse("receipt", b"\xa2", 2**30), *kel),
        "key history of 1 GiB": ("--kel", sparse("kel", b"\x81", 2**30)),
        "line of 300 MiB": (sparse("line.jsonl", b'{"receipt": "', 300 * 2**20),),
        "document of 1.1 GiB": (sparse("document.json", b'{"results": [', 1100 * 2**20),),
        "ledger line of 1 GiB": (sparse("long.ael.jsonl", b"qwF4", 2**30), *kel),
    }
    for label, arguments in past_a_limit.items():
        took, memory = seconds_and_memory(VERIFY, *arguments, status=2)
        print(f"{label:<34} {took:7.2f} s {memory:5.0f} MiB  (target 1 s, 256 MiB)")

    provider, size = make_identity(), 2 * 2**30
    names = {"interaction_id": "ix", "requester": provider.aid, "request_cid": cid(b"")}
    (CACHE / "large.receipt").write_bytes(
        sign_receipt(provider, **names, result_cid=cid(bytes(size)), completed_at=NOW)
    )
    (CACHE / "large.kel").write_bytes(provider.kel)
    evidence = "--receipt", CACHE / "large.receipt", "--kel", CACHE / "large.kel"
    took, memory = seconds_and_memory(VERIFY, *evidence, "--result", sparse("result", b"", size))
    print(f"{'result of 2 GiB, verified':<34} {took:7.2f} s {memory:5.0f} MiB")


if __name__ == "__main__":
    CACHE.mkdir(exist_ok=True)
    for package in anet_evidence, anet_cli:  # as an installer would have
        compileall.compile_dir(Path(package.__file__).parent, quiet=1)
    sections = {section.__name__: section for section in (one, bulk, ceiling, shapes, million, limits)}
    for name in sys.argv[1:] or ["one", "bulk", "ceiling", "shapes", "limits"]:
        sections[name]()
