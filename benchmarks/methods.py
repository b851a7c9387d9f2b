"""The eleven methods that are not samplers, each fitted, tuned and asked to predict, and `gplit compare`.

Times include scaling the markers, except JanusX's and BGLR's, which get them scaled.
Name methods on the command line to run only those.
"""

import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

from common import GPLIT, command, has_r, measure, python_with, row, run_r, scale  # isort: skip

import numpy as np
import pandas as pd
import textbook
from shapes import READ_PYTHON, READ_R, shapes
from sklearn import svm

import gplit as gp
from gplit.data.scaling import ScaledMarkers, Scaling
from gplit.reducers.mrmr import Informative, trait_classes
from gplit.regressors import svr
from gplit.regressors.catalogue import regressor

RRBLUP = """
library(rrBLUP)
time <- cpu({
  K <- tcrossprod(X <- scale(X))
  fit <- mixed.solve(y, K = K)
  predicted <- new %*% crossprod(X, solve(fit$Vu * K + diag(fit$Ve, length(y)), y - c(fit$beta)))
})
cat(time, predicted)
"""
JANUSX = """
from janusx.pyBLUP import BLUP
BLUP(y[:30, None], M[:50, :30].copy())
start = time.process_time()
predicted = BLUP(y[:, None], M).predict(new)
print("\\n", time.process_time() - start, *predicted.ravel())
"""
BGLR = """
library(BGLR)
time <- cpu({
  Z <- rbind(X, new); G <- tcrossprod(Z) / ncol(Z); H <- G^2 - tcrossprod(Z^2) / ncol(Z)^2
  terms <- list(list(K = G, model = "RKHS"), list(K = H, model = "RKHS"))
  fit <- BGLR(c(y, rep(NA, nrow(new))), ETA = terms, nIter = 600, burnIn = 200, verbose = FALSE)
})
cat("\\n", time, fit$yHat[-seq_along(y)])
"""
GLMNET = """
suppressMessages(library(glmnet))
fold <- scan("fold.txt", quiet = TRUE) + 1
time <- cpu(fits <- lapply(c(0.01, 0.1, 0.9), function(mix) cv.glmnet(X, y, alpha = mix, foldid = fold)))
best <- fits[[which.min(sapply(fits, function(fit) min(fit$cvm)))]]
cat(time, predict(best, new, s = "lambda.min"))
"""
FAST_SELECT = """
import sys, time, numpy as np
from fast_select import mRMR
X, y = np.load("classes.npy"), np.load("trait.npy")
mRMR(n_features_to_select=2, backend="cpu").fit(X[:, :20].copy(), y)  # compiles
start = time.process_time()
chosen = mRMR(n_features_to_select=int(sys.argv[1]), backend="cpu").fit(X, y).top_features_
print(time.process_time() - start, *chosen)
"""
RRBLUP_FOLDS = """
library(rrBLUP)
X <- scale(as.matrix(read.csv("geno.csv", row.names = 1))); G <- tcrossprod(X)
y <- read.csv("pheno.csv", row.names = 1)[rownames(X), 1]
fold <- read.csv("out/predictions.csv", row.names = "line")[rownames(X), "fold"]
predicted <- y
for (k in unique(fold)) predicted[fold == k] <- mixed.solve(ifelse(fold == k, NA, y), K = G)$u[fold == k]
cat(cor(y, predicted)^2)
"""


def inner_folds(data):
    """The folds in which gplit's methods tune by default."""
    return np.random.default_rng(0).permutation(len(data.y)) % 5


def in_r(code, package, folder):
    """Seconds and predictions, or None."""
    if has_r(package):
        taken, *predicted = run_r(READ_R + code, folder)
        return taken, predicted


def in_python(code, module, folder, *words):
    if python := python_with(module):
        printed = command(python, "-c", code, *words, folder=folder).result
        taken, *values = map(float, printed.splitlines()[-1].split())
        return taken, values


def in_numpy(method, data, *more):
    cost = measure(lambda: method(*data.scaled(), data.y, *more), patience=1)
    return cost.seconds, cost.result


def fitted(method, data):
    regressor(method).fit(np.asfortranarray(data.X[:40, :60]), data.y[:40])  # loads the compiled loops
    return measure(lambda: regressor(method).fit(data.X, data.y).predict(data.new), patience=1)


def race(method, data, peers, **goal):
    ours, ran = fitted(method, data), {name: found for name, found in peers.items() if found}
    agreement = data.agreement(ours.result, min(ran.values(), key=lambda found: found[0])[1]) if ran else ""
    row(f"`{method}`", data.label, ours, {name: found and found[0] for name, found in peers.items()}, agreement, **goal)


def support_vectors(method, data):
    """Against the calls to LIBSVM that its tuning makes, and the products of the markers that all kernels need."""
    X, new = data.scaled()
    fit, seconds = svm.SVR.fit, [measure(lambda: (X @ X.T, new @ X.T)).seconds]

    def timed(machine, K, y):
        seconds.append(measure(lambda: fit(machine, K, y), 1).seconds)
        return machine

    with mock.patch.object(svr.svm.SVR, "fit", timed):
        model = regressor(method).fit(data.X, data.y)
    kernel = model.kernel.replace("radial", "rbf")
    settings = {"C": model.C_, "epsilon": model.epsilon_, "gamma": model.gamma_, "coef0": float(kernel == "poly")}
    root = np.sqrt(X.shape[1])
    predicted = svm.SVR(kernel=kernel, **settings).fit(X / root, data.y).predict(new / root)
    race(method, data, {f"XX′ and the {len(seconds) - 1} LIBSVM fits alone": (sum(seconds), predicted)}, bare=True)


def mrmr(data, folder):
    """fast-select makes a markers × markers table, so it is run on 4,000 at most, and its time is scaled from there."""
    calls = np.asfortranarray(data.X[:, :: -(-data.X.shape[1] // 4000)])
    (n, p), size = calls.shape, calls.shape[1] // 8
    whole = fitted("mrmr", data)
    np.save(Path(folder, "classes.npy"), np.ascontiguousarray(np.rint(calls), np.int8))
    np.save(Path(folder, "trait.npy"), trait_classes(data.y))
    theirs, chosen = in_python(FAST_SELECT, "fast_select", folder, size) or (None, [])
    ours = measure(lambda: Informative(ScaledMarkers(calls, Scaling.learn(calls)), np.arange(n), data.y).markers(size))
    same = f"{len(set(chosen) & set(ours.result))} of the {size} are the same" if theirs else ""
    row(f"mRMR's choice of {size}", data._replace(X=calls).label, ours, {"fast-select": theirs}, same, goal=100)
    peer = "fast-select's one choice × 10" + ", scaled by markers²" * (p < data.X.shape[1])
    theirs = theirs and 10 * theirs * (data.X.shape[1] / p) ** 2
    row("`mrmr`", data.label, whole, {peer: theirs}, "as above")


def races(data, folder):
    data.write(folder)
    np.savetxt(Path(folder, "fold.txt"), fold := inner_folds(data))
    peers = {
        "rrblup": lambda: {
            "rrBLUP": in_r(RRBLUP, "rrBLUP", folder),
            "JanusX": in_python(READ_PYTHON + JANUSX, "janusx", folder),
        },
        "epistasis": lambda: {"BGLR, 600 iterations": in_r(BGLR, "BGLR", folder)},
        "elastic_net": lambda: {"cv.glmnet": in_r(GLMNET, "glmnet", folder)},
        "foba": lambda: {"our textbook NumPy": in_numpy(textbook.foba, data, fold)},
        "pca_foba": lambda: {"our textbook NumPy": in_numpy(textbook.pca_foba, data, fold)},
        "isis": lambda: {"our textbook NumPy": in_numpy(textbook.isis, data)},
    }
    return (
        {method: lambda method=method: race(method, data, peers[method]()) for method in peers}
        | {"mrmr": partial(mrmr, data, folder)}
        | {f"svr_{kernel}": partial(support_vectors, f"svr_{kernel}", data) for kernel in svr.KERNELS}
    )


def comparisons(folder):
    """Ten folds from files, start-up and report included."""

    def compare(lines, markers, *words):
        simulated = gp.simulate(lines=lines, markers=markers, envs=1)
        geno = gp.clean(simulated.genotypes)
        gp.write_genotypes(geno, Path(folder, "geno.csv"))
        simulated.phenotypes[["line", "y"]].to_csv(Path(folder, "pheno.csv"), index=False)
        words = ["geno.csv", "pheno.csv", "--out", "out", "--overwrite", "--jobs", 1, *words]
        cost = command(*GPLIT, "compare", *words, folder=folder)
        return "{:,} × {:,}".format(*geno.shape), cost, pd.read_csv(Path(folder, "out/scores.csv"))["r2"]

    compare(40, 60, "--folds", 2, "--iterations", 300)  # so that nothing is left to compile
    label, ours, r2 = compare(scale(1200, 60), scale(5000, 100), "--methods", "rrblup")
    theirs, agreement = None, ""
    if has_r("rrBLUP"):
        theirs = command("Rscript", "-e", RRBLUP_FOLDS.strip().replace("\n", "; "), folder=folder)
        agreement = f"r² {r2[0]:.3f} against {float(theirs.result):.3f}"
    row("`gplit compare --methods rrblup`", label, ours, {"R and rrBLUP": theirs}, agreement, through="command")
    label, ours, r2 = compare(scale(200, 40), scale(1000, 60), "--folds", scale(10, 2))
    row("`gplit compare`, all seventeen", label, ours, None, f"{r2.count()} methods scored", through="command")


if __name__ == "__main__":
    warnings.simplefilter("ignore", gp.DataWarning)
    wanted = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        for data in shapes():
            for method, run in races(data, folder).items():
                if method in (wanted or [method]):
                    run()
        if "compare" in (wanted or ["compare"]):
            comparisons(folder)
