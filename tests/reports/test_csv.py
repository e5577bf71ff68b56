import csv
import io
import json

import pytest

from anet_evidence.testing import make_evidence
from tests.support import run

FORMULAS = "=1+1", "+x", "-x", "@SUM(A1)", " =x", "\t=x", "a;=1+1", "a\n=1+1", "＝x"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("csv")
    records = [make_evidence(interaction_id=name).record() for name in ("ix_1", "=evil()")]
    (folder / "=r.json").write_text(
        json.dumps([*records, records[0] | {"receipt": "", "interaction_id": "ix_2"}])
    )
    rows = [
        ("Interaction", "Status", "=Note"),
        ("ix_1", "Müller", "-5"),
        *(("", "", text) for text in FORMULAS),
    ]
    with open(folder / "sheet.csv", "w", newline="", encoding="utf-8") as sheet:
        csv.writer(sheet).writerows(rows)
    for _ in range(2):  # the second run replaces the report of the first
        assert (
            run("anet-verify", "=r.json", "--expect", "sheet.csv", "--csv", "out", cwd=folder).returncode == 1
        )
    return (folder / "out").read_bytes()


def test_each_item_is_a_row_and_invoices_keep_their_columns(saved):
    assert saved.startswith(b"\xef\xbb\xbfsource,")
    first, _, unproved, invoice, *others = csv.DictReader(io.StringIO(saved.decode("utf-8-sig"), newline=""))
    assert len(others) == len(FORMULAS)
    assert (first["status"], first["completed"], first["not checked"]) == (
        "verified",
        "2026-01-01 00:00:00",
        "provider",
    )
    assert (unproved["interaction"], unproved["unproved interaction"]) == ("", "ix_2")
    assert (invoice["status"], invoice["Status (sheet)"], invoice["'=Note"]) == ("verified", "Müller", "-5")


@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_cell_is_a_formula_in_any_locale(saved, delimiter):
    rows = csv.reader(io.StringIO(saved.decode("utf-8-sig"), newline=""), delimiter=delimiter)
    assert [
        cell for row in rows for cell in row if cell.strip().startswith(tuple("=+-@＝")) and cell != "-5"
    ] == []
