"""Plain NumPy versions of the methods and searches for which no peer can be installed."""

import time
from itertools import islice

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpotrf
from scipy.optimize import minimize_scalar


def foba_path(X, y, new):
    """Predictions of `new` by the first model of each size. A step projects the model out of every marker."""
    mean, level = X.mean(axis=0), y.mean()
    X, y, new = X - mean, y - level, new - mean
    squares, held, gains, largest = np.einsum("ij,ij->j", X, X), [], [], 0
    residual, unexplained = y, squares
    yield np.full(len(new), level)
    while (unexplained > 1e-7 * squares).any():
        gain = (residual @ X) ** 2 / np.where(unexplained > 1e-7 * squares, unexplained, np.inf)
        held.append(gain.astype(np.float32).argmax())
        gains.append(gain.max())
        while True:
            Q, R = np.linalg.qr(X[:, held])
            inverse = solve_triangular(R, np.eye(len(held)))
            effects = inverse @ (y @ Q)
            rise = effects**2 / (inverse**2).sum(axis=1)
            if rise.min() >= gains[-1] / 2:
                break
            del held[rise.argmin()], gains[-1]
        residual, unexplained = y - Q @ (y @ Q), squares - ((Q.T @ X) ** 2).sum(axis=0)
        if len(held) > largest:
            largest = len(held)
            yield level + new[:, held] @ effects


def foba(X, new, y, fold):
    """FoBa, with its size from the inner folds, which stop 15 sizes after their best."""
    tests, errors = [fold == k for k in np.unique(fold)], []
    for parts in zip(*(foba_path(X[~test], y[~test], X[test]) for test in tests)):
        errors.append(sum(((y[test] - part) ** 2).sum() for test, part in zip(tests, parts)))
        if len(errors) > min(np.argmin(errors) + 15, 300):
            break
    return next(islice(foba_path(X, y, new), np.argmin(errors), None))


def pca_foba(X, new, y, fold):
    """FoBa on all components, found from the smaller of XX′ and X′X."""
    wide = X.shape[1] > len(X)
    values, vectors = np.linalg.eigh(X @ X.T if wide else X.T @ X)
    values, vectors = values[values > 1e-9 * values[-1]], vectors[:, values > 1e-9 * values[-1]]
    return foba(vectors, new @ X.T @ vectors / values, y, fold) if wide else foba(X @ vectors, new @ vectors, y, fold)


def ridge(X, y):
    """The effects of centred markers on a centred trait, with the penalty by REML on the eigenvectors of XX′."""
    values, U = np.linalg.eigh(X @ X.T - 1)  # the first is then the mean's
    values, U = values[1:].clip(0), U[:, 1:]
    rotated = y @ U

    def deviance(log_penalty):
        variances = values + np.exp(log_penalty)
        return np.log(variances).sum() + len(values) * np.log(np.sum(rotated**2 / variances))

    penalty = np.exp(minimize_scalar(deviance, bounds=(-5, 20)).x)
    alpha = U @ (rotated / (values + penalty))
    return alpha @ X, alpha


def isis(X, new, y):
    """Three rounds of 1,000 markers."""
    held, residual = np.zeros(0, int), y
    while len(held) < min(3000, X.shape[1]):
        order = np.argsort(-np.abs(residual @ X), kind="stable")
        held = np.r_[held, order[~np.isin(order, held)][:1000]]
        effects, residual = ridge(X[:, held], y)
    return new[:, held] @ effects


def criterion(kind, matrix, targets):
    """A function of rows in which higher is better, from a kinship (at h² = 0.5), distances or features."""
    K = D = F = matrix
    if kind in ("cdmin", "cdmean", "pev"):
        C, variance = np.c_[np.ones(len(K)), K[:, targets]].copy(), K.diagonal()[targets]

    def explained(rows):
        V = K.take(rows * len(K) + rows[:, None])
        V.flat[:: len(V) + 1] += 1
        L = dpotrf(V.T, lower=True, overwrite_a=True, clean=False)[0]
        W = dtrsm(1.0, L, C[rows].T, side=1, lower=True, trans_a=True, overwrite_b=True)
        return np.einsum("ti,ti->t", W[1:], W[1:]) - (W[1:] @ W[0]) ** 2 / (W[0] @ W[0])

    def M(rows):
        return F[rows].T @ F[rows] + 1e-6 * np.eye(F.shape[1])

    return {
        "cdmin": lambda rows: (explained(rows) / variance).min(),
        "cdmean": lambda rows: (explained(rows) / variance).mean(),
        "pev": lambda rows: (explained(rows) - variance).mean(),
        "maximin": lambda rows: (D[np.ix_(rows, rows)] + np.diag(np.full(len(rows), np.inf))).min(),
        "minimax": lambda rows: -D[rows].min(axis=0)[targets].max(),
        "e_opt": lambda rows: np.linalg.eigvalsh(M(rows))[0],
        "g_opt": lambda rows: -np.vecdot(F[targets] @ np.linalg.inv(M(rows)), F[targets]).max(),
    }[kind]


def exchange(judge, candidates, size, wanted, seconds):
    """Try random exchanges and keep those that do no harm, until the value is `wanted` or the time is up."""
    rng, deadline = np.random.default_rng(0), time.process_time() + seconds
    order = rng.permutation(candidates)
    best = judge(order[:size])
    while best < wanted and time.process_time() < deadline:
        for pair in rng.integers([0, size], [size, candidates], (20, 2)):
            order[pair] = order[pair[::-1]]
            if (value := judge(order[:size])) >= best:
                best = value
            else:
                order[pair] = order[pair[::-1]]
    return best


def fedorov(kind, F, size, wanted, seconds):
    """Fedorov's best exchange for D or A, from new random starts until the value is `wanted` or the time is up."""
    rng, deadline, best = np.random.default_rng(0), time.process_time() + seconds, -np.inf
    while best < wanted and time.process_time() < deadline:
        order = rng.permutation(len(F))
        while True:
            old, new = F[order[:size]], F[order[size:]]
            M = old.T @ old + 1e-6 * np.eye(F.shape[1])
            inverse = cho_solve(cho_factor(M), np.eye(len(M)))
            r, b = new @ inverse, old @ inverse
            s, a, q = 1 + np.vecdot(r, new)[:, None], r @ old.T, 1 - np.vecdot(b, old)
            ratio = s * q + a * a
            if kind == "d_opt":
                gain = ratio - 1
            else:
                gain = (q * np.vecdot(r, r)[:, None] + 2 * a * (r @ b.T) - s * np.vecdot(b, b)) / ratio
            j, i = np.unravel_index(gain.argmax(), gain.shape)
            if gain[j, i] < 1e-12:
                break
            order[[i, size + j]] = order[[size + j, i]]
        best = max(best, np.linalg.slogdet(M)[1] if kind == "d_opt" else -inverse.trace())
    return best
