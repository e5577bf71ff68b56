"""Hands: packaged agents whose every run ends in a signed receipt."""

FILE_NAME = "hands.toml"
NEEDS_EXTRA = "hands need their extra: run pip install '.[hands]' in the project's folder"
