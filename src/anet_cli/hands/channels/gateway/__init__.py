"""Hands and remote agents behind an OpenAI-compatible API."""
