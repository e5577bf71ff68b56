import json
import re
import shutil
from pathlib import Path

import pytest

from anet_evidence.testing import make_evidence
from tests.support import ROOT
from tests.support.packaging import BUILD, shell


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """The files that the Dockerfile builds from, outside the checkout."""
    folder = tmp_path_factory.mktemp("source")
    allowed = (ROOT / ".dockerignore").read_text().split()
    for line in re.findall(r"^COPY (.*) \S+$", (ROOT / "Dockerfile").read_text(), re.M):
        for name in line.split():
            assert f"!{name}" in allowed
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="session")
def wheels(source, tmp_path_factory):
    shell(BUILD, source)
    return Path(shutil.move(source / "wheels", tmp_path_factory.mktemp("carried")))


@pytest.fixture
def desk(tmp_path):
    """A working folder with good records in evidence/ and one with an altered result in altered.json."""
    records = [make_evidence(interaction_id=f"ix_{n}", generation=n).record() for n in (1, 2)]
    (tmp_path / "evidence").mkdir()
    (tmp_path / "evidence/results.json").write_text(json.dumps({"results": records}))
    (tmp_path / "altered.json").write_text(json.dumps(records[0] | {"result": "6"}))
    return tmp_path
