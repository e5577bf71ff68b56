"""JSON as people save it: in any Unicode encoding, and perhaps with anet's notes around it."""

import json
import re

from .._verdict import unreadable

# What anet prints for people on standard error, and `2>&1` saves beside the JSON.
NOTE_LINE = rb"(?:(?:reason|delivery|payment|kept|note):|\xe2\x86\x92)[^\r\n]*"
NOT_UNICODE = "it was saved in an encoding other than UTF-8, such as a Windows code page; save it as UTF-8"


def as_text(data: bytes) -> str:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise unreadable(NOT_UNICODE) from None
    return re.sub(b"(?m)^" + NOTE_LINE, b"", text.encode(errors="surrogatepass")).decode(
        errors="surrogatepass"
    )
