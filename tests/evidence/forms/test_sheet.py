from decimal import Decimal

import pytest

from anet_evidence import Policy, Questions, audit, read_invoices
from anet_evidence.testing import make_evidence
from tests.support.verdicts import refusal

IX = "ix_" + "0" * 32
CLEAN = f"Invoice,Interaction ID,Provider,Amount\nA-1,{IX},Müller,2\nA-2,ix_2,,\n"
SAVED = {
    "excel": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "excel in germany": CLEAN.replace(",", ";").encode("utf-8-sig"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "titles": f"sep=,\nInvoices; first quarter,,,\n,,,\n{CLEAN},,,\n\n".encode(),
    "totals": f"{CLEAN}Total,,,2\n".encode(),
    "second page": CLEAN.replace("A-2", CLEAN.splitlines()[0] + "\nA-2").encode(),
    "typed": CLEAN.replace(",", ", ").replace("Interaction ID", "INTERACTION_id ").encode(),
    "quoted": CLEAN.replace(IX, f'"{IX}\N{NO-BREAK SPACE}"').replace("A-1", '"A,\n1"').encode(),
    "totals first": f"Interaction,Provider name,Amount (credits)\n{IX},Müller,2\nix_2\nTotal:,,2".encode(),
    "short rows": CLEAN.replace(",,\n", "\n").encode(),
}


@pytest.mark.parametrize("sheet", SAVED.values(), ids=SAVED)
def test_how_a_sheet_was_saved_does_not_matter(sheet):
    rows = [(row.interaction_id, row.provider, row.amount) for row in read_invoices(sheet)]
    assert rows == [(IX, "Müller", 2), ("ix_2", None, None)]


@pytest.mark.parametrize(
    ("sheet", "cause"),
    [
        (b"PK\x03\x04", "workbook"),
        (CLEAN.encode("cp1252"), "code page"),
        (b"", 'headed "interaction"'),
        (b"Invoice,Task\n1,2\n", 'headed "interaction"'),
        (f"A-0,{IX}\n{CLEAN}".encode(), "no header"),
        (f"Invoice;Task\nA-0;ix_0\n{CLEAN}".encode(), "no header"),
        (b"interaction,Interaction 2\n1,2\n", "two columns"),
        (b"interaction,Interaction ID\n1,2\n", "two columns"),
        (CLEAN.replace("A-1", '"A-1').encode(), "stray quote"),
        (CLEAN.replace("Müller,2", "Müller,2,50").encode(), "more cells"),
        (f"{CLEAN}Invoice,Interaction ID,Amount,Provider\nA-3,ix_3,9,acme".encode(), "another header"),
        (f"{CLEAN}A-3,Interaction ID,acme,9".encode(), "another header"),
        (b"interaction\n\n", "no rows"),
    ],
)
def test_an_ambiguous_sheet_names_its_cause(sheet, cause):
    error = refusal(read_invoices, sheet)
    assert (error.status, cause in error.detail) == ("unchecked", True), error


@pytest.mark.parametrize(
    ("typed", "amount"),
    [
        *[(text, Decimal("1234.5")) for text in ("1234.5", "1234,50", "1,234.50", "1.234,50", "1 234,5")],
        *[(text, 1234567) for text in ("1,234,567", "1.234.567", "1'234'567")],
        ("0.500", Decimal("0.5")),
        *[(text, text) for text in ("1,000", "1.000", "two", "-2", "1,23,4")],
    ],
)
def test_an_amount_is_a_number_only_if_it_is_the_same_everywhere(typed, amount):
    assert read_invoices(f"interaction;amount\nix;{typed}".encode())[0].amount == amount


def test_a_row_without_its_interaction_is_kept_to_be_refused():
    rows = read_invoices(f"{CLEAN}Total Solutions Ltd,,,9\nTotal,,acme,9\nA-3,,sum,9".encode(), "q1.csv")
    assert [(row.source, row.interaction_id) for row in rows[2:]] == [(f"q1.csv:{n}", "") for n in (4, 5, 6)]


def test_a_column_that_was_not_compared_is_said_not_to_be():
    evidence = make_evidence()
    rows = read_invoices(b"Interaction,Billing provider,Amount EUR\nix_test,someone,9000")
    policy = Policy(providers=[evidence.provider.aid])
    _, row = audit([("r", [evidence.record()])], policy=policy, questions=Questions(invoices=rows))
    assert (row.status, row.not_checked) == ("verified", ("provider", "amount"))
