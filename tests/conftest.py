import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.network import network  # noqa: F401

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")
# A warning in a command that a test starts would reach a user's terminal.
os.environ["PYTHONWARNINGS"] = "error::UserWarning"
# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def interop():
    """Other projects' vectors and recordings, which this repository may not contain."""
    folder = Path(os.environ.get("ANET_INTEROP") or Path(__file__).parents[2] / "shared" / "interop")
    if not folder.is_dir():
        pytest.skip("no interoperability data: set ANET_INTEROP to its folder")
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("ANET_NO_SKIPS"):
        report.outcome, report.longrepr = (
            "failed",
            f"skipped, which ANET_NO_SKIPS forbids: {report.longrepr[2]}",
        )
    return report
