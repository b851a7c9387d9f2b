"""The simulated inputs that the topics share."""

import warnings

from common import scale  # isort: skip

import numpy as np

import gplit as gp
from gplit.data.genotypes import MISSING

warnings.simplefilter("ignore", gp.DataWarning)


def simulated(lines, markers, **options):
    """A simulation of outbred families with 2% of calls missing; a small one under `--quick`."""
    lines, markers = scale((lines, markers), (min(lines, 60), min(markers, 600)))
    return gp.simulate(lines=lines, markers=markers, **{"inbred": False, "missing_calls": 0.02, "envs": 1} | options)


def genotypes(lines, markers, fractional=False):
    """Simulated genotypes with alleles. Fractional ones are blurred to three decimals, as imputation leaves them."""
    geno = simulated(lines, markers).genotypes
    geno.map[["counted", "other"]] = ["G", "A"]
    if fractional:
        blur = np.random.default_rng(0).standard_exponential(geno.shape[::-1], np.float32).T / 20
        calls = np.where(geno.calls == MISSING, 1, geno.calls)
        geno.calls = np.where(calls == 2, 2 - blur, calls + blur).clip(0, 2).round(3)
    return geno


def correlation(ours, theirs):
    return f"r = {np.corrcoef(np.ravel(ours), np.ravel(theirs))[0, 1]:.4f}"


def overlap(ours, theirs):
    return f"{len(set(ours) & set(theirs)):,} of {max(len(ours), len(theirs)):,} markers the same"
