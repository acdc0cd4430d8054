import pathlib
import shutil
import subprocess
import sysconfig

import pytest

ROOT = pathlib.Path(__file__).parents[2]
COMMAND = pathlib.Path(sysconfig.get_path("scripts"), "cmdsim")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test works in a folder of its own, with the example scenarios."""
    shutil.copytree(ROOT / "scenarios", tmp_path / "scenarios")
    (tmp_path / "data").symlink_to(ROOT / "tests/data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def command():
    """The installed command."""

    def run(*words, status=0):
        done = subprocess.run([COMMAND, *map(str, words)], capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done

    return run
