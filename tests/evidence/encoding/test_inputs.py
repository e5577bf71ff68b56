"""How evidence may be wrapped, how large it may be, and what reading it costs."""

import codecs
import io
import textwrap
import tracemalloc
from base64 import b64encode, urlsafe_b64encode

import pytest

import anet_evidence as anet
from anet_evidence import cbor, limits, signing
from anet_evidence.testing import NOW, make_evidence
from tests.support.verdicts import outcome, refusal
from tools.cases import ledgers, texts
from tools.cases.cast import EVIDENCE, STRANGERS
from tools.forge import Raw, encode, next_event, signed_object

GOOD = EVIDENCE[1]
OWNER = GOOD.provider
MIB = 2**20


def text(wire):
    return b64encode(wire).decode()


def folded(wire):
    return textwrap.fill(text(wire), 64)


WRAPPINGS = {
    "raw": bytes,
    "bytearray": bytearray,
    "memoryview": memoryview,
    "base64": text,
    "file": lambda wire: b64encode(wire) + b"\n",
    "unpadded": lambda wire: text(wire).rstrip("="),
    "url-safe": lambda wire: urlsafe_b64encode(wire).rstrip(b"="),
    "indented": lambda wire: textwrap.indent(folded(wire), "\t  ") + "\n\n",
    "crlf": lambda wire: folded(wire).replace("\n", "\r\n").encode(),
    "cr": lambda wire: folded(wire).replace("\n", "\r"),
    "json string": lambda wire: f'"{text(wire)}"\n',
    "shell quotes": lambda wire: f" '{text(wire)}' ",
    "word processor": lambda wire: f"“{text(wire)}”\N{NO-BREAK SPACE}".encode(),
    "bom as text": lambda wire: "\ufeff" + text(wire),
    "utf-8 bom": lambda wire: text(wire).encode("utf-8-sig"),
    "utf-16": lambda wire: (folded(wire) + "\r\n").encode("utf-16"),
    "utf-16 big-endian": lambda wire: codecs.BOM_UTF16_BE + text(wire).encode("utf-16-be"),
}


@pytest.mark.parametrize("wrap", WRAPPINGS.values(), ids=WRAPPINGS)
def test_wrapping_does_not_matter(wrap):
    for padding in "", "x", "xx":  # each way for base64 to end
        good = make_evidence(interaction_id="ix" + padding)
        assert anet.verify_receipt(wrap(good.receipt), wrap(good.kel)) == anet.verify_receipt(
            good.receipt, good.kel
        )


@pytest.mark.parametrize("padding", ["", "x", "xx"])
def test_no_other_last_character_passes(padding):
    good = make_evidence(interaction_id="ix" + padding)
    bare = text(good.receipt).rstrip("=")
    for letter in set(text(bytes(range(256)))) - {bare[-1], "="}:
        for end in "", text(good.receipt)[len(bare) :]:
            assert outcome(anet.verify_receipt, bare[:-1] + letter + end, good.provider.history) != "OK"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("", "is empty"),
        (b" \r\n", "is empty"),
        ("not base64!", "neither CBOR nor base64"),
        (text(GOOD.receipt) + " # mine", "neither CBOR nor base64"),
        (GOOD.receipt + b"\n", "bytes follow"),
    ],
)
def test_what_is_no_receipt_is_named(given, cause):
    error = refusal(anet.read_receipt, given)
    assert (error.reason, cause in error.detail) == ("MALFORMED", True), error


@pytest.mark.parametrize(
    ("saved", "hint"),
    [
        (b"a\nb\n", "without its final newline"),
        (b"a\r\nb", "with LF instead of CRLF"),
        (b"\xef\xbb\xbfa\nb", "without its byte order mark"),
        (
            "a\r\nb\r\n".encode("utf-16"),
            "as UTF-8 instead of UTF-16 and without its final newline and with LF instead of CRLF",
        ),
        (b"a\nc", None),
    ],
)
def test_results_are_never_normalised(saved, hint):
    good = make_evidence(result=b"a\nb")
    for result in saved, io.BytesIO(saved):
        error = refusal(anet.verify_receipt, good.receipt, good.kel, result=result)
        assert (error.reason, error.signed, error.actual) == (
            "RESULT_MISMATCH",
            anet.cid(b"a\nb"),
            anet.cid(saved),
        )
        assert error.hint == (hint and f"would match {hint}")
        assert error.established.checked == ("signature",)


def test_text_that_stands_for_no_bytes_is_refused():
    assert outcome(anet.verify_receipt, GOOD.receipt, GOOD.kel, result="\ud800") == "MALFORMED"


@pytest.mark.parametrize(
    "wire", ["9f00ff", "a200000000", "c100", "d81c81d81d00", "0000", "a18000", "f97e00", "8200"]
)
def test_lenient_cbor_is_lenient_only_about_order_and_width(wire):
    assert outcome(cbor.decode, bytes.fromhex(wire), exact=False) == "MALFORMED"


@pytest.mark.parametrize("value", [2**64, -(2**64) - 1, float("inf"), {1, 2}, {(): 0}, {2**64: 0}])
def test_cbor_writes_nothing_that_it_would_not_read(value):
    assert outcome(cbor.encode, [value]) == "MALFORMED"


def test_receipt_size_limit():
    def receipt_of(size):
        longer = signed_object(GOOD.receipt, OWNER.seed, {1: "x" * 1000})
        return signed_object(GOOD.receipt, OWNER.seed, {1: "x" * (1000 + size - len(longer))})

    for wrap in bytes, WRAPPINGS["utf-16"]:
        assert outcome(anet.verify_receipt, wrap(receipt_of(64 * 1024)), GOOD.kel) == "OK"
        assert outcome(anet.verify_receipt, wrap(receipt_of(64 * 1024 + 1)), GOOD.kel) == "LIMIT_EXCEEDED"


def test_kel_limits():
    entry = GOOD.kel[1:]
    assert outcome(anet.verify_kel, b"\x99\x10\x00" + entry * 4096) == "INVALID_KEL"
    assert outcome(anet.verify_kel, b"\x99\x10\x01" + entry * 4097) == "LIMIT_EXCEEDED"
    for keys, expected in (61_000, "OK"), (62_000, "LIMIT_EXCEEDED"):  # 2 MiB holds about 61,670
        kel = next_event(GOOD.kel, OWNER.seed, {4: "ixn", 5: [bytes(32)] * keys})
        assert outcome(anet.verify_kel, kel) == expected


@pytest.mark.parametrize("exact", [True, False])
def test_nesting_limit(exact):
    for innermost in b"\x00", b"\x80":
        assert outcome(cbor.decode, b"\x81" * 64 + innermost, exact=exact) == "OK"
        assert outcome(cbor.decode, b"\x81" * 65 + innermost, exact=exact) == "LIMIT_EXCEEDED"


@pytest.mark.parametrize(
    ("item", "cause"), [("a18000", "a key"), ("c100", "tags"), ("9fff", "is indefinite")]
)
def test_long_cbor_is_screened_before_it_is_built(item, cause):
    assert cause in refusal(anet.read_ledger_record, encode([bytes(MIB), Raw(item)])).detail


def test_item_limit():
    assert outcome(anet.read_ledger_record, encode([0] * limits.CBOR_ITEMS)) == "LIMIT_EXCEEDED"


class Endless(io.RawIOBase):
    """One letter, `size` times."""

    def __init__(self, size):
        self.left = size

    def readable(self):
        return True

    def readinto(self, buffer):
        size = min(len(buffer), self.left)
        buffer[:size] = b"A" * size
        self.left -= size
        return size


def peak_memory(call, *arguments, **options):
    tracemalloc.start()
    try:
        assert outcome(call, *arguments, **options) == "OK"
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_line_without_end_is_not_read_whole():
    line = Endless(2**40)
    assert outcome(anet.verify_ledger, io.BufferedReader(line), GOOD.kel) == "LIMIT_EXCEEDED"
    assert 2**40 - line.left < 64 * MIB


def test_a_result_is_hashed_in_constant_memory():
    good = make_evidence(result=b"A" * 64 * MIB)
    assert peak_memory(anet.verify_receipt, good.receipt, good.kel, result=Endless(64 * MIB)) < 24 * MIB


def test_a_long_request_binds_alike_as_bytes_and_as_a_stream():
    good = make_evidence(generation=2, goal="x" * 6 * MIB)
    for request in good.request, io.BytesIO(good.request):
        assert "binding" in anet.verify_receipt(good.receipt, good.kel, request=request).checked


def test_a_long_transcript_opens_the_interaction_as_a_stream():
    good = make_evidence(generation=2, reply="x" * 12 * MIB)
    options = {"result": io.BytesIO(good.result), "policy": anet.Policy(interaction=good.interaction_id)}
    assert "interaction" in anet.verify_receipt(good.receipt, good.kel, **options).checked


def test_chains_are_checked_in_constant_memory():
    lines = [record.line for record in ledgers.chain([OWNER] * 200, payload="x" * 50_000)]
    assert peak_memory(anet.verify_ledger, iter(lines), OWNER.history) < MIB
    assert peak_memory(anet.verify_openfang_log, map(dict, texts.audit_rows(10_000))) < MIB


def test_a_ledger_may_be_a_file_of_either_mode_or_any_iterable():
    records = ledgers.chain([OWNER] * 3)
    second = signing.sign_ledger_record(OWNER, "other", None, at=NOW, after=None)
    data = codecs.BOM_UTF8 + b"\r\n".join(record.line for record in records)
    for opened in io.BytesIO, bytes.splitlines, lambda data: io.StringIO(data.decode()):
        assert anet.verify_ledger(opened(data), OWNER.kel).length == 3
        error = refusal(anet.verify_ledger, opened(data + second.line), OWNER.kel)
        assert (error.reason, error.actual) == ("CONFLICT", second.id)
        assert error.detail.startswith("record 3 (line 6)")
    assert outcome(anet.verify_ledger, iter([*data.splitlines(), second.line]), OWNER.kel) == "CONFLICT"
    with pytest.raises(TypeError, match="lines"):
        anet.verify_ledger(data, OWNER.kel)


def test_a_ledger_skips_nothing_but_blank_lines():
    [record] = ledgers.chain([OWNER])
    with pytest.raises(TypeError, match="line 2"):
        anet.verify_ledger([record.line, None], OWNER.kel)
    assert outcome(anet.verify_ledger, [record.line, '{"seq": 1}'], OWNER.kel) == "UNSUPPORTED"


def test_a_head_missing_from_a_window_is_not_called_cut_off():
    rows = texts.audit_rows()
    error = refusal(anet.verify_openfang_log, texts.audit_export(rows[5:]), head=rows[0]["hash"])
    assert (error.reason, "from 5 on" in error.detail) == ("BROKEN_CHAIN", True)


def test_json_may_be_saved_any_way_but_holds_one_value():
    for saved in b"\xef\xbb\xbf[]\r\n", " []\n".encode("utf-16"):
        assert anet.read_transcript(saved).messages == ()
    assert outcome(anet.read_transcript, "[] []") == "MALFORMED"


def test_a_capability_result_is_called_no_transcript():
    assert refusal(anet.read_transcript, '{"status":"OK"}').detail == "the result is not a transcript"


def test_a_history_may_be_given_in_any_form():
    stranger = STRANGERS[1]
    for form in (lambda who: who.kel), (lambda who: who.history), (lambda who: anet.Keyring([who.kel])):
        assert outcome(anet.verify_receipt, GOOD.receipt, form(OWNER)) == "OK"
        assert outcome(anet.verify_receipt, GOOD.receipt, form(stranger)) == "UNKNOWN_AID"
    assert outcome(anet.verify_receipt, GOOD.receipt, None) == "NO_KEY_HISTORY"
