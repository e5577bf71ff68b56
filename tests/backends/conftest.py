from tests.model_server import model  # noqa: F401
