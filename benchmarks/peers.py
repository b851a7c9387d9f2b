"""Install the peers that the PATH lacks into `.peers`, which needs no special rights, and say which stay absent.

R and its packages come from conda-forge, by micromamba. JanusX and fast-select come from PyPI, each with an environment
of its own. plink2, plink1.9, bcftools and GEMMA are Debian's packages, unpacked with any libraries that they lack.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from common import PEERS, has_r, program, python_with

R_PACKAGES = ["BGLR", "rrBLUP", "glmnet", "fastcluster", "e1071", "lme4"]
PYPI = {"janusx": "janusx", "fast-select": "fast_select"}
DEBIAN = ["plink2", "plink1.9", "bcftools", "gemma"]


def run(*words, **options):
    return subprocess.run(list(map(str, words)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def from_conda_forge():
    packages = [f"r-{name.lower()}" for name in R_PACKAGES]
    run("micromamba", "create", "--yes", "--quiet", "--prefix", PEERS / "r", "--channel", "conda-forge", *packages)


def from_pypi(name):
    run(sys.executable, "-m", "venv", PEERS / name)
    run(PEERS / name / "bin/pip", "install", "--quiet", name)


def from_debian(name):
    plan = run("apt-get", "--simulate", "--reinstall", "--no-install-recommends", "install", name)
    with tempfile.TemporaryDirectory() as folder:
        run("apt-get", "-qq", "download", *re.findall(r"^Inst (\S+)", plan, re.MULTILINE), cwd=folder)
        for package in Path(folder).glob("*.deb"):
            run("dpkg", "--extract", package, PEERS / "debian")


def install(what, how, *arguments):
    print(f"Installing {what} into {PEERS}", flush=True)
    PEERS.mkdir(exist_ok=True)
    try:
        how(*arguments)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"Could not install {what}, so its rows will say that it is absent: {error}", file=sys.stderr)


if __name__ == "__main__":
    if not has_r(*R_PACKAGES):
        install("R", from_conda_forge)
    for name, module in PYPI.items():
        if not python_with(module):
            install(name, from_pypi, name)
    for name in DEBIAN:
        if not program(name):
            install(name, from_debian, name)
