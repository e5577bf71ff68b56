"""The one client for OpenAI-compatible servers. Any answer becomes a finished reply or a named failure."""
