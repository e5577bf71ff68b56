"""anet-verify as a whole process, against floors measured in the same run.

Usage: python benchmarks/verify.py [one] [bulk] [reports] [invoices] [shapes] [questions] [million] [limits]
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
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

import psutil
from nacl.bindings import crypto_sign, crypto_sign_keypair, crypto_sign_open
from workload import write_deliveries, write_lines, write_quarter, write_tasks

import anet_cli
import anet_evidence
from anet_evidence import cid, verify_record
from anet_evidence.signing import sign_receipt
from anet_evidence.testing import NOW, make_identity

VERIFY = str(Path(sysconfig.get_path("scripts")) / "anet-verify")
AUDIT = str(Path(VERIFY).with_name("anet-audit"))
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
    against_floor("100,000 records, --quiet", 100_000, "--quiet", lines, target="(target 48%)")
    report("json.loads and verify_record alone", 100_000, lambda: _rate_of_calls(lines))


def _calls(lines, count=50_000):
    with lines.open("rb") as source:
        rows = list(islice(source, count))
    start = time.perf_counter()
    for row in rows:
        verify_record(json.loads(row))
    return count / (time.perf_counter() - start)


def _rate_of_calls(lines):
    """What no way of carrying records can beat: no file, no findings, no hand-over between processes."""
    with ProcessPoolExecutor(CORES) as pool:
        return sum(pool.map(_calls, [lines] * CORES))


def reports():
    lines = write_lines(CACHE / "100000.jsonl", 100_000)
    variants = {
        "--quiet": ["--quiet"],
        "text": [],
        "--json (target 1.2x)": ["--json"],
        "--junit (target 1.2x)": ["--quiet", "--junit", CACHE / "junit.xml"],
        "--csv (target 1.2x)": ["--quiet", "--csv", CACHE / "report.csv"],
        "--html (target 1.8x)": ["--quiet", "--html", CACHE / "report.html"],
    }
    rounds = [[seconds(VERIFY, lines, *options) for options in variants.values()] for _ in range(3)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for label, median in zip(variants, medians, strict=True):
        print(f"{label:<34} {median:7.2f} s  {median / medians[0]:.2f}x")
    print(f"the page has {(CACHE / 'report.html').stat().st_size / 1e6:.1f} MB (target 25)")


def invoices():
    for generation, count in (1, 10_000), (1, 100_000), (2, 100_000):
        folder = write_quarter(CACHE / f"quarter-{generation}-{count}", count, generation)
        options = "--trust", folder / "trust", "--expect", folder / "invoices.csv", "--complete", "--quiet"
        signatures = 3 * count  # each receipt, and the two ledger records about it
        label = f"{count:,} rows, generation {generation}"
        against_floor(label, signatures, folder / "evidence", *options, target="(target 40%, all signatures)")


def _without_histories(lines):
    bare, elsewhere = lines.with_suffix(".bare"), lines.with_suffix(".histories")
    if not elsewhere.exists():
        histories = {}
        with lines.open("rb") as source, bare.open("w", encoding="utf-8") as out:
            for record in map(json.loads, source):
                histories[record["provider"]] = json.dumps({"kel": record.pop("provider_kel")})
                print(json.dumps(record, ensure_ascii=False), file=out)
        elsewhere.write_text("\n".join(histories.values()))
    return bare, elsewhere


def shapes():
    lines, document = write_lines(CACHE / "100000.jsonl", 100_000), CACHE / "100000.json"
    document.write_bytes(b'{"results": [\n' + lines.read_bytes().rstrip().replace(b"\n", b",\n") + b"\n]}")
    against_floor("one JSON document", 100_000, "--quiet", document)
    against_floor("generation 2", 100_000, "--quiet", write_lines(CACHE / "2.jsonl", 100_000, generation=2))
    against_floor("key histories in another file", 100_000, "--quiet", *_without_histories(lines))
    distinct = write_lines(CACHE / "distinct.jsonl", 20_000, providers=0)
    against_floor("20,000, every provider distinct", 20_000, "--quiet", distinct)
    some = write_lines(CACHE / "20000.jsonl", 20_000)
    against_floor("20,000, each given twice", 40_000, "--quiet", some, some)
    tasks, hub = write_tasks(CACHE / "tasks.jsonl", 20_000), CACHE / "hub.kel"
    hub.write_bytes(make_identity("hub", generation=2, hub=True).kel)
    against_floor("20,000 paid tasks (2 signatures)", 40_000, "--quiet", tasks, "--kel", hub)
    client = write_quarter(CACHE / "quarter-1-100000", 100_000, 1)
    ledger = client / "evidence/client.ael.jsonl", "--kel", client / "trust/requesters"
    against_floor("a ledger of 200,000", 200_000, "--quiet", *ledger)


def questions():
    """Each option on a small and on a ten times larger input; a ratio above 10 is too much growth."""
    times = {}
    for count in 1000, 10_000:
        folder = write_quarter(CACHE / f"quarter-1-{count}", count, 1)
        files = write_deliveries(CACHE / f"deliveries-{count}", count)
        delivered = files / "records.jsonl", "--quiet", "--provider", make_identity().aid
        key, statement = CACHE / "auditor.key", CACHE / "statement.json"
        for old in key, key.with_suffix(".key.kel"), statement:
            old.unlink(missing_ok=True)
        auditor = subprocess.run([AUDIT, "keygen", key], capture_output=True, text=True).stdout.strip()
        named = "--auditor", auditor, "--kel", f"{key}.kel"
        commands = {
            "--trust": (VERIFY, folder / "evidence", "--quiet", "--trust", folder / "trust"),
            "--artifact --goal": (
                VERIFY,
                *delivered,
                "--artifact",
                files / "files/0",
                "--goal",
                "Add 2 and 3.",
            ),
            "--files": (VERIFY, *delivered, "--files", files / "files"),
            "--attachments": (VERIFY, *delivered, "--attachments", files / "files"),
            "anet-audit trust update": (AUDIT, "trust", "update", folder / "trust", folder / "evidence"),
            "anet-audit sign": (AUDIT, "sign", "--key", key, "--out", statement, files),
            "anet-audit check": (AUDIT, "check", statement, *named, files),
            "--statement": (VERIFY, *delivered, "--statement", statement, *named),
        }
        for label, command in commands.items():
            times.setdefault(label, []).append(seconds(*command))
    for label, (small, large) in times.items():
        print(f"{label:<34} {small:7.2f} s {large:7.2f} s  {large / small:.1f}x")


def million():
    small, lines = (
        write_lines(CACHE / "100000.jsonl", 100_000),
        write_lines(CACHE / "1000000.jsonl", 1_000_000),
    )
    for label, inputs in (
        ("their own histories", lambda path: [path]),
        ("histories elsewhere", _without_histories),
    ):
        tenth, _ = seconds_and_memory(VERIFY, "--quiet", *inputs(small))
        whole, memory = seconds_and_memory(VERIFY, "--quiet", *inputs(lines))
        print(
            f"a million, {label}: {whole:.1f} s, {whole / tenth:.1f}x, {memory:.0f} MiB (targets 10.5x, 400)"
        )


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
    sections = {
        section.__name__: section
        for section in (one, bulk, reports, invoices, shapes, questions, limits, million)
    }
    for name in sys.argv[1:] or list(sections)[:-1]:
        sections[name]()
