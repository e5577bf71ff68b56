"""Strict readers of bytes and text: CBOR tables, CIDs, base64, JSON and times."""
