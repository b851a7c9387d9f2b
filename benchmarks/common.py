"""What every benchmark shares: one thread, the cost of a call or a command, the peers, and the table.

Import this module first: it fixes the thread count before NumPy loads. A topic is a script that measures gplit with
`measure` or `command`, times its peers, and calls `row`; `preparing.py` is an example. Times are processor seconds.
"""

import ctypes
import functools
import gc
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

for library in ["OPENBLAS", "OMP", "MKL", "NUMBA", "RAYON"]:
    os.environ[f"{library}_NUM_THREADS"] = "1"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode

ROOT = Path(__file__).resolve().parents[1]
PEERS = ROOT / ".peers"  # where peers.py installs what the PATH lacks
_PROGRAMS = [PEERS / "r/bin", PEERS / "debian/usr/bin", *os.get_exec_path(), *PEERS.glob("*/bin")]
os.environ["PATH"] = os.pathsep.join(map(str, _PROGRAMS))
if _libraries := {str(file.parent) for file in PEERS.glob("debian/**/*.so.*")}:
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(sorted(_libraries))
SHARED = ROOT.parent / "shared"
QUICK = bool(os.environ.get("BENCH_QUICK"))  # tiny inputs, which only show that the scripts run
RESULTS = ROOT / "build" / ("bench-quick" if QUICK else "bench")
TOPICS = ["reading", "preparing", "reducers", "mixed", "commands", "methods", "samplers", "design", "widgets"]
COLUMNS = ["Job", "Input", "Through", "gplit", "Peak", "Fastest peer", "Its time", "Ratio", "Agreement", "Goal"]
HEADER = f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|\n"
GPLIT = [sys.executable, "-m", "gplit"]

# A child inherits its parent's peak memory, so a command is started by this small process and not by the benchmark.
LAUNCHER = """
import os, sys
_, status, used = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", used.ru_utime + used.ru_stime, used.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(bool(status))
"""


class Cost(NamedTuple):
    """Seconds, the peak resident bytes that the work added if known, and what the work returned or printed."""

    seconds: float
    peak: float | None = None
    result: Any = None

    def per(self, count):
        """The cost of one of `count` equal parts, such as folds or iterations."""
        return self._replace(seconds=self.seconds / count)


def scale(full, quick):
    """A size: the second under `--quick`."""
    return quick if QUICK else full


def measure(work, repeats=3, patience=2):
    """The cost of the shortest of several calls. No call is repeated once `patience` seconds have gone."""
    status, times = Path("/proc/self/status"), []
    if status.exists():
        gc.collect()
        getattr(ctypes.CDLL(None), "malloc_trim", bool)(0)  # memory that was freed would be reused unseen
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = _peak(status)
    while len(times) < repeats and sum(times) <= patience:
        result = None  # frees the last one
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return Cost(min(times), _peak(status) - before or None, result)


def _peak(status):
    return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0]) if status.exists() else 0


def command(*words, folder=None):
    """The cost of a command, start-up and children included."""
    words = [sys.executable, "-S", "-c", LAUNCHER, *map(str, words)]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words[4:])} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    *printed, taken, peak = done.stdout.rsplit(maxsplit=2)
    return Cost(float(taken), float(peak), "".join(printed))


def best(*words, folder=None, patience=3):
    """The cheaper of two runs of a command, or its first if that took `patience` seconds."""
    first = command(*words, folder=folder)
    return (
        first if QUICK or first.seconds > patience else min(first, command(*words, folder=folder), key=lambda c: c[0])
    )


def plink2(*words, folder):
    """The cost of plink2 on one thread, writing files called `peer`; None if it is absent."""
    return program("plink2") and best("plink2", *words, "--threads", 1, "--out", "peer", folder=folder)


def share_of_peak(operations, cost, dtype=float):
    """A loop's rate of arithmetic, and its share of a large matrix product's, which is the machine's limit."""
    import numpy as np

    square = np.ones((1536, 1536), dtype)
    rate, limit = (
        operations / cost.seconds,
        2 * len(square) ** 3 / measure(lambda: (square @ square.copy()).shape, 5).seconds,
    )
    return f"{rate / 1e9:.0f} GFLOPS, {rate / limit:.0%} of a matrix product's {limit / 1e9:.0f}"


def absent(what):
    print(f"absent: {what}", file=sys.stderr, flush=True)


@functools.cache
def program(name):
    """Where a peer is on the PATH; if nowhere, say so."""
    return shutil.which(name) or absent(f"{name} is not on the PATH")


@functools.cache
def python_with(module):
    """The first Python on the PATH that has this module, ours before the others; if none has, say so."""
    others = [shutil.which("python", path=folder) for folder in os.get_exec_path()]
    check = f"import importlib.util as u; raise SystemExit(not u.find_spec({module!r}))"
    for python in filter(None, [sys.executable, *others]):
        if not subprocess.run([python, "-c", check], capture_output=True).returncode:
            return python
    return absent(f"no Python on the PATH has {module}")


@functools.cache
def has_r(*packages):
    """Whether R has these packages; if not, say so."""
    check = "; ".join(f"find.package('{package}')" for package in packages)
    found = shutil.which("Rscript") and not subprocess.run(["Rscript", "-e", check], capture_output=True).returncode
    return bool(found or absent(f"Rscript with {', '.join(packages)} is not on the PATH"))


def run_r(code, folder):
    """Run R code in a folder, and return the numbers on the last line that it prints. `cpu(x)` times x there."""
    Path(folder, "peer.R").write_text(f"cpu <- function(x) sum(system.time(x)[1:2])\n{code}")
    return [float(word) for word in command("Rscript", "peer.R", folder=folder).result.splitlines()[-1].split()]


def _figure(number):
    return f"{number:,.0f}" if number >= 9.95 else f"{number:#.2g}"


def _duration(taken):
    return f"{_figure(1000 * taken)} ms" if taken < 0.1 else f"{_figure(taken)} s"


def size(geno):
    """Lines × markers, for the column of inputs."""
    return "{:,} × {:,}".format(*geno.shape)


def row(job, data, ours, peers=None, agreement="", *, through="Python", goal=2, bare=False, within=None):
    """Print a row of the table, and add it to the table on disk.

    `ours` is a Cost or seconds, and `peers` maps names to the same, or to None for one that is absent. The goal is to
    be `goal` times faster than the fastest peer; with `bare`, to take at most 1.3 times as long as the peer, which is
    then the one library call that the job needs; with `within`, to take at most so many seconds.
    """
    ours = ours if isinstance(ours, Cost) else Cost(ours)
    times = {name: getattr(cost, "seconds", cost) for name, cost in (peers or {}).items() if cost is not None}
    against, verdict = ["absent" if peers else "none", "", ""], ""
    if times:
        peer = min(times, key=times.get)
        faster = times[peer] / ours.seconds
        against = [peer, _duration(times[peer]), _figure(faster)]
        wanted, met = ("within 1.3 × the call", faster >= 1 / 1.3) if bare else (f"{goal:,g} ×", faster >= goal)
    if within:
        wanted, met = f"{within:g} s", ours.seconds <= within
    if times or within:
        verdict = f"{wanted}: {'met' if met else '**missed**'}"
    peak = f"{max(1, ours.peak / 1e6):,.0f} MB" if ours.peak else ""
    line = f"| {' | '.join([job, data, through, _duration(ours.seconds), peak, *against, agreement, verdict])} |"
    print(line, flush=True)
    with _rows().open("a", encoding="utf-8") as file:
        print(line, file=file)
    kept = [file.read_text("utf-8") for topic in TOPICS if (file := RESULTS / f"{topic}.rows").exists()]
    draft = RESULTS / f"table.{os.getpid()}"
    draft.write_text(HEADER + "".join(kept), "utf-8")
    draft.replace(RESULTS / "table.md")


@functools.cache
def _rows():
    """This topic's file of rows, emptied of its last run's."""
    RESULTS.mkdir(parents=True, exist_ok=True)
    file = RESULTS / f"{Path(sys.argv[0]).stem}.rows"
    file.write_text("")
    return file


def seconds(work, repeats=3):
    """The shortest of several runs by the clock, for work that is spread over processes."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
