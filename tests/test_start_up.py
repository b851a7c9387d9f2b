"""What a command loads as it starts, and where compiled code is kept."""

import os
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT

import gplit as gp

PROGRAM = """
import sys
from gplit.cli.main import program
for words in sys.argv[1:]:
    sys.argv[1:] = words.split()
    try:
        program()
    except SystemExit as stop:
        assert not stop.code, words
print(*(name for name, module in sys.modules.items() if module))
"""
COMPILE = """
import gplit.design.kernels, gplit.reducers.information, gplit.regressors.loops, gplit.regressors.sweep
from gplit.tiny import double
assert double(2) == 4
print(len(double.stats.cache_hits), double.stats.cache_path)
"""


def test_the_usual_commands_load_no_compiler_and_no_notebook_library(tmp_path):
    simulated = gp.simulate(lines=40, markers=100)
    simulated.phenotypes.to_csv(tmp_path / "p.csv", index=False)
    for name in ["g.csv", "g.vcf.gz"]:
        gp.write_genotypes(simulated.genotypes, tmp_path / name)
    commands = ["qc g.csv p.csv", "cv g.vcf.gz p.csv --repeats 1", "fit g.csv p.csv"]
    commands += ["predict gplit-fit/model.gplit g.vcf.gz", "panel g.csv --reducer clustering --size 10"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM, *commands], cwd=tmp_path, env=environment)
    loaded = set(printed.decode(errors="replace").splitlines()[-1].split())
    assert printed.count(b"Report:") == 5 and "altair" in loaded
    assert not {"numba", "sklearn", "IPython", "ipywidgets", "rfc3987_syntax"} & loaded


@pytest.mark.skipif(sys.platform != "linux", reason="the user's cache folder is found another way")
@pytest.mark.parametrize("has_home", [True, False])
def test_compiled_code_with_an_install_that_cannot_be_written(tmp_path, has_home):
    """A file where a folder should be stops even the superuser, whom permissions do not."""
    package = shutil.copytree(ROOT / "gplit", tmp_path / "gplit", ignore=shutil.ignore_patterns("__pycache__"))
    for module in list(package.rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    (package / "tiny.py").write_text("from .data.compiling import compiled\n@compiled()\ndef double(x): return 2 * x")
    home = tmp_path / "home"
    home.mkdir() if has_home else home.touch()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("XDG", "NUMBA_CACHE"))}
    environment |= {"HOME": str(home), "PYTHONPATH": str(tmp_path)}

    def run():
        words = [sys.executable, "-c", COMPILE]
        return subprocess.check_output(words, cwd=tmp_path, env=environment, text=True).split(maxsplit=1)

    hits, cache = run()
    assert hits == "0" and cache.startswith(str(home) if has_home else "None")
    if has_home:
        assert int(run()[0]) > 0
