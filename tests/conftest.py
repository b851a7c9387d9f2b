import signal
from pathlib import Path

import pytest
from click.testing import CliRunner

from gplit.cli.main import main

ROOT = Path(__file__).parents[1]

# A shell starts its background jobs with Ctrl-C ignored, and the tests of interrupts need it heard.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared():
    """The folder of real data sets and format samples, which is not part of the repository."""
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the real data sets in ../shared")
    return folder


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a `gplit` command in an empty folder, check its exit status, and return what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        result = CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run
