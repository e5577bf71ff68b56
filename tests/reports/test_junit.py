import io
import json
from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st

from anet_cli.common.terminal import printable
from anet_cli.verify.reports.junit import write_junit
from anet_cli.verify.reports.run import Run
from anet_evidence import Finding, Keyring, Policy, Reason, Summary
from tests.support import run

ANY_TEXT = st.text(st.characters(exclude_categories=()) | st.sampled_from("<>&\"']\r\n\0\ufffe\ud800"))


def test_each_item_is_a_case_with_its_outcome(reports):
    items = json.loads((reports / "report.json").read_bytes())["items"]
    suite = ElementTree.parse(reports / "report.xml").find("testsuite")
    outcomes = {"verified": [], "refused": ["failure"], "unchecked": ["error"]}
    for case, item in zip(suite.findall("testcase"), items, strict=True):
        assert case.attrib == {
            "classname": f"anet-verify.{item['kind']}",
            "name": printable(item["source"]),
            "time": "0",
        }
        assert [child.tag for child in case if child.tag != "system-out"] == (
            ["skipped"] if item["duplicate"] else outcomes[item["status"]]
        )
        assert item["reason"] is None or case[0].get("type") == item["reason"]
    for total, path in {
        "tests": "testcase",
        "failures": "*/failure",
        "errors": "*/error",
        "skipped": "*/skipped",
    }.items():
        assert int(suite.get(total)) == len(suite.findall(path)) > 0


def test_nothing_to_check_is_not_green(tmp_path):
    (tmp_path / "empty").mkdir()
    assert run("anet-verify", tmp_path / "empty", "--junit", tmp_path / "out.xml").returncode == 2
    assert ElementTree.parse(tmp_path / "out.xml").findall(".//error")


@given(ANY_TEXT, ANY_TEXT)
def test_any_text_gives_valid_xml(source, detail):
    findings = [Finding(source, "input", Reason.UNREADABLE, detail, (), (), {})]
    write_junit(Run(findings, Summary.of(findings), Keyring(), Policy()), out := io.StringIO())
    case = ElementTree.fromstring(out.getvalue().encode()).find(".//testcase")
    assert (case.get("name"), case[0].get("message")) == (
        printable(source),
        f"UNREADABLE: {printable(detail)}",
    )
