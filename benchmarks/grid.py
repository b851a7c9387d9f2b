"""The grid of Manthena et al. (2022) on the simulated chickpea trial, through `gplit study`, on all cores.

    python benchmarks/grid.py            a slice of about a minute: 3 of the 26 sizes, and 12 of the 100 draws
    python benchmarks/grid.py --whole    all of it, into build/grid, with its figure; after a stop it resumes

Times are by the clock, from the files to the report. Memory is the sum over the command and its workers.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

import gplit as gp
from gplit.studies.sweep import preset_sizes


def watched(words, folder):
    """Run a command. Gives its seconds, and the most bytes that it and its children held at once."""
    start, peak, child = time.perf_counter(), 0, psutil.Popen(words, cwd=folder)
    while child.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in [child, *child.children(recursive=True)]))
        time.sleep(0.25)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, words)
    return time.perf_counter() - start, peak


def study(folder, options):
    simulated = gp.simulate("chickpea")
    gp.write_genotypes(simulated.genotypes, folder / "chickpea.bed")
    simulated.phenotypes.rename(columns={"y": "simulated_yield"}).to_csv(folder / "plots.csv", index=False)
    command = [sys.executable, "-m", "gplit", "study", "chickpea.bed", "plots.csv", "--preset", "paper", *options]
    resumed, (seconds, peak) = (folder / "gplit-study").exists(), watched(command, folder)
    if resumed:
        return print(f"The rest of an earlier run took {seconds:,.0f} s. Delete {folder} to time all of it.")

    # A reducer that selects every marker repeats the reference, and is not fitted again.
    rows = pd.read_csv(folder / "gplit-study" / "accuracy.csv")
    rows = rows[(rows["size"] < rows["size"].max()) | rows["reducer"].isin(["all", "projection"])]
    sets = rows.groupby(["reducer", "size"])["draws"].max().sum()
    fits = (rows["draws"] * rows["scheme"].map({"CV0": 9, "CV1": 100, "CV2": 100})).sum()
    print(f"{sets:,} marker sets and {fits:,} REML fits in {seconds:,.0f} s, with a peak of {peak / 1e9:.2f} GB")
    print(f"{fits / seconds:,.0f} fits a second on {psutil.cpu_count()} cores")


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--whole", action="store_true", help="the whole grid, and not the slice")
if parser.parse_args().whole:
    kept = Path(__file__).resolve().parents[1] / "build" / "grid"
    kept.mkdir(parents=True, exist_ok=True)
    study(kept, [])
    trial = gp.Trial(gp.clean(gp.read_genotypes(kept / "chickpea.bed")), gp.read_phenotypes(kept / "plots.csv"))
    gp.sweep(trial, preset="paper", store=kept / "gplit-study").plot().save(kept / "grid.png", scale_factor=1.5)
else:
    with tempfile.TemporaryDirectory() as scratch:
        study(Path(scratch), ["--sizes", ",".join(map(str, preset_sizes(14_928, "paper")[::12])), "--draws", "12"])
