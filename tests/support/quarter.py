"""A client's quarter, with one of everything that the HTML report must tell apart."""

import json
from base64 import b64encode

from anet_evidence import cid
from anet_evidence.signing import sign_review
from anet_evidence.testing import NOW, flip_bit, make_call, make_evidence, make_identity, make_ledger, rotated

DAY = 86_400_000
APRIL, MAY, JUNE = (NOW + days * DAY for days in (90, 120, 151))
CLIENT, ACME, BOLT, CORE, GHOST = map(make_identity, ("client", "acme", "bolt", "core", "ghost"))
DELTA, HUB = make_identity("delta", generation=2), make_identity("hub", generation=2, hub=True)
EXPORT = "audit-2026-06-30.json"
OPTIONS = "--trust", "trust", "--expect", "invoices.csv", "--files", "delivered", "--complete"
GOALS = "Summarise contract", "Translate manual", "Resolve the merge conflict in module", "Draft reply"
FRIENDLY = "Ship it \U0001fae8 🇯🇵 🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f\r\nthen rest"


def job(provider, name, at=MAY, requester=CLIENT, **how):
    return make_evidence(provider, requester=requester, interaction_id=name, completed_at=at, **how)


def text(data):
    return b64encode(data).decode()


def write_quarter(folder):
    """The files for `anet-verify evidence *OPTIONS`."""
    routine = [
        job(ACME if n % 3 else BOLT, f"ix_{n:04}", APRIL + n * DAY * 3 // 4, goal=f"{GOALS[n % 4]} {n}")
        for n in range(120)
    ]
    retired = [job(CORE, f"ix_old_{n:02}", APRIL + n * DAY // 3, goal=f"Index batch {n}") for n in range(70)]
    vouched, dropped = job(CORE, "ix_vouched", APRIL), job(ACME, "ix_dropped")
    forged, reviewed, twice = (
        job(BOLT, "ix_forged", JUNE),
        job(ACME, "ix_reviewed"),
        job(ACME, "ix_two_reviews"),
    )
    paid = make_call(DELTA, requester=CLIENT, interaction_id="ix_paid", amount=1200, completed_at=JUNE)
    files = job(ACME, "ix_files", attachments={"plan.pdf": b"plan", "lost.txt": b"lost"})
    other_review = sign_review(CLIENT, twice.receipt, rating=1, created_at=MAY)
    after_rotation = {"provider_kel": text(rotated(CORE, JUNE).kel)}
    records = [
        *(each.record() for each in routine),
        *(each.record() | after_rotation for each in (*retired, vouched)),
        routine[7].record(),
        job(BOLT, "ix_subcontract", requester=ACME).record(),
        forged.record() | {"receipt": text(flip_bit(forged.receipt))},
        reviewed.record() | {"review": text(flip_bit(reviewed.review))},
        twice.record(),
        twice.record() | {"review": text(other_review)},
        job(BOLT, "ix_rival", reply="yes").record(),
        job(BOLT, "ix_rival", reply="no").record(),
        {"receipt": text(job(GHOST, "ix_no_history").receipt)},
        job(ACME, "ix_friendly", goal=FRIENDLY, reply="one\r\ntwo").record(),
        paid.record(),
        files.record(),
    ]
    broken = make_ledger(BOLT, routine[:9:3]).splitlines(keepends=True)
    sheet = [
        "Invoice,Interaction,Provider,Amount",
        "INV-1,ix_0001,acme,",
        "INV-2,ix_paid,delta,1200",
        "INV-3,ix_nothing,acme,50",
        "INV-4,ix_old_01,core,",
        "INV-5,ix_0002,acme,75",
    ]
    trusted = {"acme": ACME, "bolt": BOLT, "core": CORE, "delta": DELTA}
    contents = {
        f"evidence/{EXPORT}": json.dumps({"results": records}, indent=1).encode(),
        "evidence/client.ael.jsonl": make_ledger(CLIENT, [vouched, dropped, paid], at=MAY),
        "evidence/bolt.ael.jsonl": b"".join(broken[:3] + broken[4:]),
        "evidence/.DS_Store": cid(b"").encode(),
        "invoices.csv": "\n".join(sheet).encode(),
        "delivered/plan.pdf": b"plan",
        "delivered/extra.bin": b"extra",
        "trust/requesters/client.kel": CLIENT.kel,
        "trust/requesters/acme.kel": ACME.kel,
        "trust/witnesses/hub.kel": HUB.kel,
        **{f"trust/providers/{name}.kel": identity.kel for name, identity in trusted.items()},
    }
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder
