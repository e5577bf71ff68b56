from tests.network import network  # noqa: F401
