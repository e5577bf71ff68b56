"""JSON as the Go implementation prints it."""

import json


def go_json(value: object) -> str:
    """Indented, and with the escapes that Go's encoder adds."""
    text = json.dumps(value, indent=2, ensure_ascii=False)
    for character in "<>&\u2028\u2029":
        text = text.replace(character, f"\\u{ord(character):04x}")
    return text
