"""What the page reads. Each view is a control command, so the node validates its arguments."""

from typing import Any

Json = dict[str, Any]


def search_text(query: str) -> str:
    """Without what surrounds an AID that was pasted as it is shown."""
    return query.replace("did:anet:", "").replace("…", " ")
