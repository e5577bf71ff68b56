"""Every size limit. Input past one is `LIMIT_EXCEEDED`; a result has none."""

_KIB = 1024
_MIB = 1024 * _KIB

OBJECT_BYTES = 64 * _KIB  # a receipt, review, settlement, notice or attestation
KEL_BYTES = 2 * _MIB
KEL_EVENTS = 4096
LEDGER_RECORD_BYTES = 12 * _MIB  # 16 MiB as base64
CARD_BYTES = 64 * _KIB
SHEET_BYTES = 256 * _MIB
REQUEST_BYTES = 64 * _MIB
CBOR_DEPTH = 64
CBOR_ITEMS = 500_000
JSON_DEPTH = 200
JSON_ITEMS = 500_000  # in one record
LINE_BYTES = 256 * _MIB  # one record
JSON_DOCUMENT_BYTES = 1024 * _MIB
HUB_ANSWER_BYTES = 4 * _MIB
HUB_ANSWER_SECONDS = 30

# Room for base64, line breaks, indentation and UTF-16 around an object.
WRAPPED_BYTES_PER_BYTE = 4
OBJECT_FILE_BYTES = KEL_BYTES * WRAPPED_BYTES_PER_BYTE  # a file that holds one object
