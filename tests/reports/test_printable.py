import sys
import unicodedata

import pytest

from anet_cli.common.terminal import printable


def tags(text):
    return "".join(chr(0xE0000 + ord(letter)) for letter in text)


HONEST = {
    "an emoji newer than Python": "\U0001fae8 \U0001fae9",
    "a country's flag": "🇯🇵",
    "Scotland's flag": "🏴" + tags("gbsct\x7f"),
    "a family": "👨\u200d👩\u200d👧",
    "Persian": "می\u200cخواهم",
    "spaces of other widths": "1\u2009000\xa0€\u3000",
}


@pytest.mark.parametrize("text", HONEST.values(), ids=HONEST)
def test_honest_text_is_left_alone(text):
    assert printable(text) == text
    assert printable(f"{text}\x1b") == rf"{text}\x1b"


def test_line_breaks_stay_only_where_there_may_be_several_lines():
    assert printable("a\r\nb\n\tc\rd") == r"a\r\nb\n\tc\rd"
    assert printable("a\r\nb\n\tc\rd", keep_newlines=True) == "a\nb\n\tc" + r"\rd"


def test_a_flag_cannot_carry_hidden_text():
    for hidden in tags("pay me\x7f"), tags("gbsct\x7f") + tags("x"):
        assert r"\U000e00" in printable("🏴" + hidden)


def test_every_control_and_invisible_format_character_is_escaped():
    joiners = "\u200c\u200d"
    visible_signs = "\u0600\u0601\u0602\u0603\u0604\u0605\u06dd\u070f\u0890\u0891\u08e2\U000110bd\U000110cd"
    everything = map(chr, range(sys.maxunicode + 1))
    suspects = [each for each in everything if unicodedata.category(each) in ("Cc", "Cf", "Cs", "Zl", "Zp")]
    assert {each for each in suspects if not printable(each).isascii()} == set(joiners + visible_signs)
    assert all(printable(each).isprintable() for each in suspects if each.isascii())
