"""Hands: packaged agents whose every run ends in a signed receipt."""
