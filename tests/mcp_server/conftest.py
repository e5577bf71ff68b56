from tests.support.network import network  # noqa: F401
