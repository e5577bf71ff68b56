"""Text as Go sends it."""

import re
from base64 import b64encode

from anet_cli.node.errors import NodeError
from anet_cli.node.limits import TEXT_BYTES
from anet_evidence import parse_cid

# Unicode White_Space. `str.strip()` would also remove U+001C to U+001F.
_WHITE_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_SURROGATE = re.compile("[\ud800-\udfff]")


def valid_utf8(text: str) -> str:
    """Each byte of an argument or file name that was not UTF-8 becomes U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def trimmed(text: str) -> str:
    text = valid_utf8(text).strip(_WHITE_SPACE)
    if len(text.encode()) > TEXT_BYTES:
        raise NodeError(f"the text is longer than {TEXT_BYTES >> 20} MiB; send it as an attachment", 413)
    return text


def base64_text(data: bytes) -> str:
    return b64encode(data).decode()


def parse_aid(text: str) -> str:
    try:
        return parse_cid(text)
    except ValueError:
        raise NodeError(f"{text!r:.80} is not an AID; copy all 59 characters from `anet find`") from None
