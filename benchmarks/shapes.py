"""The simulated inputs on which methods and samplers are raced. Four fifths of the lines train, and the rest test."""

from pathlib import Path
from typing import NamedTuple

from common import scale  # isort: skip

import numpy as np

import gplit as gp


class Shape(NamedTuple):
    """Training dosages and trait, and the dosages and trait of the lines held out."""

    X: np.ndarray
    y: np.ndarray
    new: np.ndarray
    observed: np.ndarray

    @property
    def label(self):
        return "{:,} × {:,}".format(*self.X.shape) + ", fractional" * (self.X.dtype.kind == "f")

    def scaled(self):
        """Both sets of dosages, centred and scaled by the training lines."""
        mean, sd = self.X.mean(axis=0, dtype=float), self.X.std(axis=0, ddof=1, dtype=float)
        return (self.X - mean) / sd, (self.new - mean) / sd

    def write(self, folder):
        """Leave the scaled markers and the trait where the preambles below read them."""
        for name, values in zip(["X", "new", "y"], [*self.scaled(), self.y]):
            values.T.tofile(Path(folder, f"{name}.bin"))

    def agreement(self, ours, theirs):
        """How two predictions of the lines held out compare."""
        r = np.corrcoef([ours, theirs, self.observed])
        return f"predictions r = {r[0, 1]:.3f}; accuracy {r[0, 2]:.2f} against {r[1, 2]:.2f}"


READ_R = """
numbers <- function(name) readBin(name, "double", file.size(name) / 8)
y <- numbers("y.bin"); X <- matrix(numbers("X.bin"), length(y)); new <- matrix(numbers("new.bin"), ncol = ncol(X))
"""
READ_PYTHON = """
import time, numpy as np
y = np.fromfile("y.bin"); M = np.fromfile("X.bin").reshape(-1, len(y)); new = np.fromfile("new.bin").reshape(len(M), -1)
"""


def shape(lines, markers, fractional=False):
    simulated = gp.simulate(lines=lines * 5 // 4, markers=markers, envs=1, qtl=30, h2=0.6, inbred=False, seed=lines)
    X, y = simulated.genotypes.calls, simulated.phenotypes["y"].to_numpy()
    test = np.arange(len(y)) % 5 == 0
    X = X[:, np.ptp(X[~test], axis=0) > 0]
    if fractional:
        X = np.clip(X + np.random.default_rng(0).normal(0, 0.1, X.shape), 0, 2).astype(np.float32)
    y = (y - y[~test].mean()) / y[~test].std(ddof=1)
    return Shape(np.asfortranarray(X[~test]), y[~test], X[test], y[test])


def shapes():
    """A small input of fractional dosages, one of few lines and many markers, and one of the opposite."""
    yield shape(scale(240, 40), scale(2000, 100), fractional=True)
    yield shape(scale(200, 40), scale(40_000, 300))
    yield shape(scale(1200, 120), scale(800, 60))
