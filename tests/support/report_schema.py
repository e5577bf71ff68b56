"""The schema of the JSON report."""

import json
from importlib.resources import files

from jsonschema import Draft202012Validator

SCHEMA = json.loads((files("anet_cli.verify.reports") / "schema.json").read_bytes())
VALIDATOR = Draft202012Validator(SCHEMA)
