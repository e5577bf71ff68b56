"""What the page reads. Each view is a control command, so the node validates its arguments."""

from typing import Any

Json = dict[str, Any]
