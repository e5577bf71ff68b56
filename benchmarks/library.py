"""The library's calls, in CPU time, against floors measured in the same run.

python benchmarks/library.py [receipt] [ledger] [limits] [growth] [--records N]
"""

import argparse
import io
import json
import resource
import subprocess
import sys
import tempfile
import time
from base64 import b64encode
from functools import partial
from hashlib import sha256
from itertools import islice
from pathlib import Path

from nacl.bindings import crypto_sign_open

import anet_evidence as anet
from anet_evidence import cbor, limits, signing
from anet_evidence.testing import NOW, make_evidence, make_identity, rotated

MIB = 2**20
OWNER = make_identity()
GOOD = make_evidence()


def seconds(call, times=1):
    start = time.process_time()
    for _ in range(times):
        call()
    return (time.process_time() - start) / times


def best(*calls, times=1, rounds=5):
    """The calls take turns, so that a noisy moment does not favour one of them."""
    return [
        min(each) for each in zip(*([seconds(c, times) for c in calls] for _ in range(rounds)), strict=True)
    ]


def bare_check(key, signed):
    return partial(crypto_sign_open, signed, key)


def in_child(*arguments):
    """Peak memory belongs to a process, so each such figure gets its own."""
    command = [sys.executable, __file__, "--child", *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def child(name, *arguments):
    call = ledger_call(*arguments) if name == "ledger" else PAST_LIMITS[name]()
    start = time.process_time()
    try:
        outcome = call() and "verified"
    except anet.VerificationError as refusal:
        outcome = refusal.reason
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (MIB if sys.platform == "darwin" else 1024)
    print(json.dumps([outcome, time.process_time() - start, peak]))


def receipt(_):
    for generation in 1, 2:
        good = make_evidence(generation=generation)
        history, read = good.provider.history, anet.read_receipt(good.receipt)
        floor = bare_check(history.tip.key, read.envelope.sig + read.preimage)
        ours, bare = best(partial(anet.verify_receipt, good.receipt, history), floor, times=200, rounds=30)
        print(
            f"verify_receipt, generation {generation}: {ours * 1e6:.1f} µs, floor {bare * 1e6:.1f} µs, "
            f"ratio {ours / bare:.2f}, target at most 1.5"
        )


def records(count):
    after = None
    for seq in range(count):
        payload = {"interaction_id": f"ix_{seq:032x}", "provider_aid": OWNER.aid, "request_cid": OWNER.aid}
        record = signing.sign_ledger_record(OWNER, "anet.delegation.sent", payload, at=NOW + seq, after=after)
        after = record.seq, record.id
        yield record


def ledger_call(path):
    return partial(anet.verify_ledger, Path(path).open("rb"), OWNER.kel)


def ledger(count):
    with tempfile.TemporaryDirectory() as folder:
        long, short = Path(folder, "long"), Path(folder, "short")
        with long.open("wb") as file:
            file.writelines(record.line for record in records(count))
        with long.open("rb") as source, short.open("wb") as file:
            file.writelines(islice(source, count // 10))
        (_, _, short_peak), (outcome, _, peak) = in_child("ledger", short), in_child("ledger", long)
        print(f"ledger, {outcome}: peak {peak:.1f} MiB, and {short_peak:.1f} MiB for a tenth; target flat")

        # The floor is timed between stretches of the ledger, so that both meet the same noise.
        checks = [bare_check(OWNER.history.tip.key, record.sig + record.preimage) for record in records(250)]
        floors = []

        def lines(file):
            for number, line in enumerate(file):
                if number % 1000 == 0:
                    floors.append(seconds(lambda: [check() for check in checks]))
                yield line

        with long.open("rb") as file:
            took = seconds(lambda: anet.verify_ledger(lines(file), OWNER.kel)) - sum(floors)
    rate, floor = count / took, len(checks) * len(floors) / sum(floors)
    print(f"ledger of {count:,}: {rate:,.0f}/s, floor {floor:,.0f}/s, ratio {rate / floor:.0%}, target 65%")


def list_of(count, item):
    return b"\x9a" + count.to_bytes(4) + item * count


def stream(size):
    """A sparse file of zeros."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.truncate(size)
    return file


PAST_LIMITS = {
    "receipt of 64 KiB and 1": lambda: partial(anet.read_receipt, b"\xa2" * (limits.OBJECT_BYTES + 1)),
    "receipt of 100 MiB": lambda: partial(anet.read_receipt, "A" * 100 * MIB),
    "KEL of 2 MiB and 1": lambda: partial(anet.verify_kel, b"\x81" * (limits.KEL_BYTES + 1)),
    "KEL of 4,097 events": lambda: partial(anet.verify_kel, list_of(4097, GOOD.kel[1:])),
    "KEL of 2 million items": lambda: partial(anet.verify_kel, list_of(2_000_000, b"\xa0")),
    "nesting of 60,000": lambda: partial(anet.read_receipt, b"\x81" * 60_000),
    "record of 12 million items": lambda: partial(anet.read_ledger_record, list_of(12_000_000, b"\x80")),
    "wrapped record of 47 MiB": lambda: partial(anet.read_ledger_record, b" AAA-\r\n\t" * (47 * MIB // 8)),
    "ledger line of 2 GiB": lambda: partial(anet.verify_ledger, stream(2048 * MIB), OWNER.kel),
    "request of 64 MiB and 1": lambda: partial(anet.read_request, b"\xa2" * (limits.REQUEST_BYTES + 1)),
    "request of 90 MiB as base64": lambda: partial(anet.read_request, b"oqKi" * (90 * MIB // 4)),
    "result of 2 GiB, which has no limit": lambda: partial(
        anet.verify_receipt, GOOD.receipt, GOOD.kel, result=stream(2048 * MIB)
    ),
}


def past_limits(_):
    print("past a limit: target under 1 s and 256 MiB, the input included")
    for name in PAST_LIMITS:
        outcome, took, peak = in_child(name)
        print(f"  {name:36} {outcome:16} {took:6.3f} s {peak:5.0f} MiB")


def sized_calls(size):
    """Every public call, on input that grows with `size` where it can grow at all."""
    rotating = OWNER
    for step in range(size // 10):
        rotating = rotated(rotating, NOW + step + 1)
    text = "x" * 50 * size
    files = [(str(number), b"%d" % number) for number in range(size)]
    attachments = [anet.Attachment(name, "", len(data), anet.cid(data, raw=True)) for name, data in files]
    messages = [anet.Message("provider", "a <reply>", (attachment,)) for attachment in attachments]
    old = make_evidence(goal=text, result=signing.write_transcript(messages))
    new = make_evidence(generation=2, goal=text)
    keyring = anet.Keyring([old.kel, new.kel, old.requester.kel])
    proof = anet.verify_receipt(old.receipt, keyring)
    review = signing.sign_review(old.requester, old.receipt, rating=5, created_at=NOW, comment=text)
    lines = b"".join(record.line for record in records(size))
    kels = [make_identity(str(number)).kel for number in range(size // 10)]
    value = {str(number): [number, 0.5, None] for number in range(size)}
    big = signing.sign_ledger_record(OWNER, "big", value, at=NOW, after=None)
    opening = anet.Policy(interaction=new.interaction_id)
    envelope = signing.sign_request(old.requester, old.request)
    return {
        "cid": partial(anet.cid, old.result),
        "verify_kel": partial(anet.verify_kel, rotating.kel),
        "Keyring": partial(anet.Keyring, kels),
        "Identity.rotate": partial(rotating.rotate, 2 * NOW),
        "Identity.from_bytes": partial(signing.Identity.from_bytes, rotating.to_bytes()),
        "verify_signature": partial(
            anet.verify_signature, old.result, OWNER.sign(old.result), keyring, at=NOW
        ),
        "verify_receipt with openings": partial(
            anet.verify_receipt, new.receipt, keyring, result=new.result, request=new.request, policy=opening
        ),
        "verify_review": partial(anet.verify_review, b64encode(review), old.receipt, keyring),
        "verify_request": partial(anet.verify_request, old.request, envelope, keyring, at=NOW),
        "read_transcript": partial(anet.read_transcript, old.result),
        "write_transcript": partial(signing.write_transcript, messages),
        "verify_attachments": partial(anet.verify_attachments, proof, old.result, files),
        "verify_export": lambda: anet.verify_export(io.BytesIO(lines), OWNER.kel, None),
        "read_ledger_record": partial(anet.read_ledger_record, big.line),
        "sign_ledger_record": partial(signing.sign_ledger_record, OWNER, "big", value, at=NOW, after=None),
        "verify_openfang_log": partial(anet.verify_openfang_log, list(audit_rows(size))),
        "inspect": partial(anet.inspect, rotating.kel),
        "cbor.encode": partial(cbor.encode, value),
        "cbor.decode": partial(cbor.decode, cbor.encode(value)),
    }


def fixed_size_calls():
    new, hub = make_evidence(generation=2), make_identity("hub", generation=2, hub=True)
    review = anet.verify_review(new.review, new.receipt, new.kel)
    notice = signing.sign_notice(hub, new.provider.history, at=NOW)
    head = signing.sign_head_attestation(hub, next(records(1)), at=NOW)
    stored = signing.sign_review_attestation(hub, new.review, reviewer_tag=bytes(16), at=NOW)
    ids = {"interaction_id": "ix", "requester": hub.aid, "request_cid": hub.aid, "result_cid": hub.aid}
    return {
        "parse_cid": partial(anet.parse_cid, hub.aid),
        "read_receipt": partial(anet.read_receipt, new.receipt),
        "read_review": partial(anet.read_review, new.review),
        "sign_receipt": partial(signing.sign_receipt, OWNER, completed_at=NOW, **ids),
        "verify_notice": partial(anet.verify_notice, notice, new.provider.history, hub.history),
        "verify_head_attestation": partial(anet.verify_head_attestation, head, hub.history),
        "verify_review_attestation": partial(anet.verify_review_attestation, stored, review, hub.history),
    }


def audit_rows(count):
    tip = "0" * 64
    for seq in range(count):
        row = {"seq": seq, "timestamp": "2026-01-01T00:00:00+00:00", "agent_id": "kernel"}
        row |= {"action": "ToolInvoke", "detail": "x" * 80, "outcome": "ok", "prev_hash": tip}
        tip = sha256("".join(map(str, row.values())).encode()).hexdigest()
        yield row | {"hash": tip}


def growth(_):
    print("small input, ten times as much, and their ratio: target about 10 or less")
    small, large = sized_calls(100), sized_calls(1000)
    for name in small:
        one, ten = best(small[name], large[name], times=3)
        print(f"  {name:30} {one * 1e6:8.0f} µs {ten * 1e6:8.0f} µs {ten / one:5.1f}")
    for name, call in fixed_size_calls().items():
        print(f"  {name:30} {best(call, times=100)[0] * 1e6:8.0f} µs")


PARTS = {"receipt": receipt, "ledger": ledger, "limits": past_limits, "growth": growth}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help="all by default")
    parser.add_argument("--records", type=int, default=200_000)
    parser.add_argument("--child", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        child(*options.child)
    for part in () if options.child else options.parts:
        PARTS[part](options.records)
