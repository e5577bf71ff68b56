"""Transcripts with their attachments, and OpenFang audit logs."""

import json
from hashlib import sha256

from anet_evidence import cid
from anet_evidence.testing import make_evidence

from .cast import case

ACTIONS = [
    *("ToolInvoke", "CapabilityCheck", "AgentSpawn", "AgentKill", "AgentMessage", "MemoryAccess"),
    *("FileAccess", "NetworkAccess", "ShellExec", "AuthAttempt", "WireConnect", "ConfigChange"),
]


def _transcript(name, expect, note, text, **members):
    evidence = make_evidence(result=text.encode())
    return case(
        name, expect, note, result=text.encode(), receipt=evidence.receipt, kels=[evidence.kel], **members
    )


def listing(*files):
    attachments = [{"name": name, "mime": "", "size": size, "cid": id} for name, size, id in files]
    return json.dumps([{"from": "provider", "body": "", "attachments": attachments}], separators=(",", ":"))


def transcript_cases():
    add = _transcript
    body = '"\\/\b\t\n\f\r\x00\x1f\x7f<>&\u2028\u2029e\u0301题🙂'
    written = r"\"\\/\b\t\n\f\r\u0000\u001f" + "\x7f" + r"\u003c\u003e\u0026\u2028\u2029" + "e\u0301题🙂"
    messages = f'[{{"from":"requester","body":"{written}"}},{{"from":"provider","body":"5"}}]'
    facts = {"messages": [{"sender": "requester", "body": body}, {"sender": "provider", "body": "5"}]}
    yield add("bare-list", "OK", "Every kind of escape.", messages, facts=facts | {"nonce": None})
    text = f'{{"v":2,"nonce":"n","messages":{messages}}}'
    yield add("version-2", "OK", "The later form.", text, facts=facts | {"nonce": "n"})
    yield add("no-messages", "OK", "An empty log.", "[]", facts={"messages": []})
    yield add("version-3", "UNSUPPORTED", "An unknown v.", '{"v":3,"nonce":"n","messages":[]}')
    for name, note, text in (
        ("not-json", "Plain text.", "hello"),
        ("capability-result", "No v.", '{"capability":"sum","status":"OK"}'),
        ("other-sender", "from is neither party.", '[{"from":"hub","body":"x"}]'),
        ("no-body", "body is always written.", '[{"from":"provider"}]'),
        ("repeated-member", "Readers would disagree.", '[{"from":"provider","body":"yes","body":"no"}]'),
        ("size-true", "A boolean is no size.", listing(("a", True, cid(b"a", raw=True)))),
        ("no-cid", "The attachment's cid is none.", listing(("a", 1, "a"))),
    ):
        yield add(name, "MALFORMED", note, text)

    both = listing(("a.txt", 1, cid(b"a", raw=True)), ("b.txt", 1, cid(b"b", raw=True)))
    for name, expect, note, files in (
        ("present", "OK", "Other files do not matter.", {"a.txt": "a", "b.txt": "b", "c.txt": "c"}),
        ("renamed", "OK", "Found by content.", {"a.txt": "a", "b (1).txt": "b"}),
        ("missing", "MISSING_INPUT", "b.txt is absent.", {"a.txt": "a"}),
        ("changed", "RESULT_MISMATCH", "Even with a good copy.", {"a.txt": "a", "b.txt": "x", "copy": "b"}),
        ("swapped", "RESULT_MISMATCH", "Each has the other's name.", {"a.txt": "b", "b.txt": "a"}),
    ):
        yield add(f"attachments-{name}", expect, note, both, files=files)
    text = listing(("a", 1, cid(b"a")))
    yield add("attachment-other-codec", "OK", "Digests are compared.", text, files={"a": "a"})
    text = listing(("a", 2, cid(b"a", raw=True)))
    yield add("attachment-other-size", "RESULT_MISMATCH", "The size is wrong.", text, files={"a": "a"})


def audit_rows(length=12, last=None):
    """A consistent chain, whose last entry has the members in `last`."""
    rows, tip = [], "0" * 64
    for seq in range(length):
        row = {
            "seq": seq,
            "timestamp": f"2026-01-01T00:00:00{('', '.120', '.000120', '.000000120')[seq % 4]}+00:00",
            "agent_id": "kernel",
            "action": ACTIONS[seq % len(ACTIONS)],
            "detail": f" rm 题e\u0301{seq}\n",
            "outcome": "denied" if seq % 2 else "",
            "prev_hash": tip,
        } | (last if last and seq == length - 1 else {})
        tip = sha256("".join(map(str, row.values())).encode()).hexdigest()
        rows.append(row | {"hash": tip})
    return rows


def audit_export(rows, **members):
    entries = [{name: value for name, value in row.items() if name != "prev_hash"} for row in rows]
    return {"entries": entries, "total": rows[-1]["seq"] + 1, "tip_hash": rows[-1]["hash"], **members}


def openfang_cases():
    def add(name, expect, note, log, **members):
        return case(name, expect, note, log=log, **members)

    every, rows = audit_rows(), audit_rows(4)
    a, b, c, d = rows
    facts = {"length": 12, "tip_hash": every[-1]["hash"], "not_checked": ["origin", "length"]}
    yield add("table", "OK", "All twelve actions and four timestamp forms.", every, facts=facts)
    yield add("export", "OK", "The export has no prev_hash.", audit_export(every), facts=facts)
    facts = {"first_seq": 2, "length": 2, "not_checked": ["origin", "length", "start"]}
    yield add(
        "window", "OK", "Entry 2 is only the anchor.", audit_export([c | {"detail": "x"}, d]), facts=facts
    )
    yield add("head", "OK", "A hash kept elsewhere.", rows, head=c["hash"], facts={"not_checked": ["origin"]})
    yield add("cut-off", "OK", "Nothing in the log shows it.", rows[:3])
    yield add("cut-off-with-head", "BROKEN_CHAIN", "The kept hash shows it.", rows[:3], head=d["hash"])
    moved = d | {"detail": d["detail"] + d["outcome"], "outcome": ""}
    yield add("moved-text", "OK", "No hash shows where detail ends.", [a, b, c, moved], head=d["hash"])
    yield add("empty", "MISSING_INPUT", "Nothing to check.", [])
    yield add("anchor-only", "MISSING_INPUT", "No hash can be recomputed.", audit_export([d]))
    for name, note, log, position in (
        ("edited", "The detail changed.", [a, b | {"detail": "x"}, c], 1),
        ("edited-export", "The outcome changed.", audit_export([a | {"outcome": "x"}, b]), 0),
        ("edited-window", "After the anchor.", audit_export([b, c | {"agent_id": "x"}, d]), 2),
        ("gap", "A row is missing.", [a, c, d], 1),
        ("gap-in-export", "An entry is missing.", audit_export([a, c, d]), 1),
        ("no-start", "A table is never a window.", [b, c, d], 0),
        ("skipped-seq", "Linked and hashed, but seq jumps.", audit_rows(4, {"seq": 9}), 3),
        ("edited-seq", "Only the stored seq changed.", [a, b | {"seq": 9}], 1),
        ("edited-link", "Only the stored prev_hash changed.", [a, b | {"prev_hash": "0" * 64}], 1),
    ):
        yield add(name, "BROKEN_CHAIN", note, log, position=position)
    for name, note, log in (
        ("unknown-action", "Hashed properly.", audit_rows(2, {"action": "Nap"})),
        ("timestamp-z", "OpenFang writes +00:00.", audit_rows(2, {"timestamp": "2026-01-01T00:00:00Z"})),
        ("moved-agent", "Same hash.", [a | {"timestamp": a["timestamp"] + "k", "agent_id": "ernel"}]),
        ("seq-false", "A boolean is no seq.", [a | {"seq": False}]),
        ("null-outcome", "Every field is text.", [a | {"outcome": None}]),
        ("anchor-without-hash", "It is no SHA-256.", audit_export([c | {"hash": "x"}, d])),
        ("no-entries", "Another JSON document.", {"total": 0}),
    ):
        yield add(name, "MALFORMED", note, log)
    yield add("other-total", "CLAIM_MISMATCH", "Entries are missing.", audit_export(rows, total=5))
    yield add("other-tip", "CLAIM_MISMATCH", "Not the last hash.", audit_export(rows, tip_hash=a["hash"]))
