"""The rule for flags and text: a message is sent whole or not at all."""

import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anet_cli.commands.app import root_context
from anet_cli.commands.parsing import UsageError, arrange
from tests.support import ROOT

ANET = root_context()


def parsed(*words):
    """What Typer makes of `anet message IX WORDS`."""
    line = arrange(ANET, ["message", "ix_1", *words])
    return line.context.command.make_context("message", [*line.flags, "--", *line.arguments]).params


def documented_examples():
    page = (ROOT / "docs/reference/anet.md").read_text(encoding="utf-8")
    examples = re.findall(r"^\| `(.+)` \| (?:sends `(.+?)`|exit 2)", page, re.MULTILINE)
    assert len(examples) == 6
    return examples


@pytest.mark.parametrize(("typed", "sent"), documented_examples())
def test_the_examples_in_the_manual(typed, sent):
    if sent:
        assert " ".join(parsed(*shlex.split(typed))["words"]) == sent
    else:
        with pytest.raises(UsageError):
            parsed(*shlex.split(typed))


@pytest.mark.parametrize(
    "words",
    [
        ["--force is what you need"],
        ["- one\n- two"],
        ["-5", "degrees"],
        ["---"],
        ["-"],
        ["-->", "here"],
        ["--中文"],
        ["see", "-h"],
        ["a", "--", "--id", "bob", "--help"],
        ["not UTF-8: \udcff"],
    ],
)
def test_text_that_only_resembles_a_flag_is_kept(words):
    assert parsed(*words)["words"] == words


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (
            ["hello", "--atach=my file.pdf"],
            "unknown flag --atach (it accepts: --file, --attach, --id, --json)",
        ),
        (["-f", "notes.txt"], "unknown flag -f"),
        (["use", "--json", "here"], "--json stands inside the text"),
        (["use", "--json", "--", "here"], "--json stands inside the text"),
        (["--file", "a", "--file", "b"], "--file is given twice"),
        (["ls", "-a", "to", "see"], "-a stands inside the text"),
        (["run", "ls", "-a"], "-a needs a value\nhint: if it is part of the text"),
        (["--file"], "--file needs a value"),
        (["--file", "--json"], "--file needs a value"),
    ],
)
def test_a_doubtful_line_is_refused(words, problem):
    with pytest.raises(UsageError, match=re.escape(f"anet message: {problem}")):
        parsed(*words)


def test_flags_stand_on_either_side_of_the_text():
    params = parsed("--attach", "a", "two", "words", "--attach=b c")
    assert (params["words"], [str(path) for path in params["attach"]]) == (["two", "words"], ["a", "b c"])


def test_shared_flags_may_come_before_the_command():
    line = arrange(ANET, ["--id", "bob", "id", "--json", "ls"])
    assert (line.path, line.flags, line.identity, line.wants_json) == (["id", "ls"], [], "bob", True)


@pytest.mark.parametrize("words", ["-a f two words", "two words -a f", "two words -a=f"])
def test_the_short_flag_attaches_a_file_and_never_joins_the_text(words):
    params = parsed(*words.split())
    assert (params["words"], [str(path) for path in params["attach"]]) == (["two", "words"], ["f"])


@pytest.mark.parametrize(("value", "kept"), [("YES", ["--pending"]), ("1", ["--pending"]), ("off", [])])
def test_a_switch_takes_a_boolean(value, kept):
    assert arrange(ANET, ["inbox", f"--pending={value}"]).flags == kept


WORDS = st.sampled_from(
    ["--", "-", "--attach", "--file=x", "--force", "-v", "-a", "-1", "a", "b c", "--x y", ""]
)


@given(st.lists(WORDS, max_size=6))
def test_no_word_between_the_first_and_the_last_is_dropped(middle):
    words = ["first", *middle, "penultimate", "last"]
    try:
        text = parsed(*words)["words"]
    except UsageError:
        return
    assert text == words


@given(st.lists(WORDS | st.text(), min_size=1, max_size=6))
def test_anything_after_two_dashes_is_text(words):
    assert parsed("--", *words)["words"] == words
