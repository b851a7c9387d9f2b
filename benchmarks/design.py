"""Each design criterion against a textbook search in NumPy, the reference problem, SoyNAM, and `gplit design`.

No peer can be installed. The textbook search is given the value that gplit found, and stops on reaching it or after
four times gplit's time; where it stops short, the ratio is a lower bound. TrainSel's figures on the reference problem
(CDmin 0.1876 and CDmean 0.3363, after 1.14 million dense evaluations at the defaults of version 1.0) are quoted.
"""

import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

from common import GPLIT, SHARED, absent, command, measure, row, scale  # isort: skip

import numpy as np
import textbook

import gplit as gp
from gplit.design.brief import CRITERIA, OPTIMALITIES, SPACINGS
from gplit.design.distances import Spacing, distances_from
from gplit.design.information import Information, principal_components
from gplit.design.reliability import Reliability


def race(kind, K, F, D, size):
    """Choose from the first two thirds of the lines, for the last third. Both sides are given the matrices."""
    candidates = 2 * len(K) // 3
    targets = np.arange(candidates, len(K))
    build, matrix = (Information, F) if kind in OPTIMALITIES else (Spacing, D) if kind in SPACINGS else (Reliability, K)
    judge = build(matrix, kind, targets=targets)
    gp.optimise(judge, gp.Choose(candidates, size), generations=1, steps=20)  # loads the compiled loops
    ours = measure(lambda: gp.optimise(judge, gp.Choose(candidates, size)), patience=0.5)
    stop = judge.sign * ours.result.value - 1e-9 * abs(ours.result.value), 4 * ours.seconds
    if kind in ("a_opt", "d_opt"):
        peer, search = "Fedorov's", partial(textbook.fedorov, kind, F[:candidates])
    else:
        peer, search = "random", partial(textbook.exchange, textbook.criterion(kind, matrix, targets), candidates)
    theirs = measure(partial(search, size, *stop), 1)
    values = f"{ours.result.value:.5g} against {judge.sign * theirs.result:.5g}"
    values += ", stopped short" if theirs.result < stop[0] else ""
    row(f"Design by `{kind}`", f"{size} of {candidates:,}", ours, {f"our textbook {peer} exchange": theirs}, values)


def criteria():
    for lines, markers, size in scale([(300, 20_000, 40), (2400, 600, 200)], [(45, 100, 8)]):
        geno = gp.simulate(lines=lines, markers=markers, envs=1, families=lines // 15).genotypes
        K = gp.kinship(geno).to_numpy().copy()
        F, D = np.c_[np.ones(lines), principal_components(K, min(10, size // 2))], distances_from(K)
        for kind in CRITERIA:
            race(kind, K, F, D, size)


def reference():
    geno, _ = gp.load_example("wheat")
    cdmin = textbook.criterion("cdmin", gp.kinship(geno).to_numpy().copy(), np.arange(400, 599))
    allowance = measure(lambda: [cdmin(np.arange(0, 400, 4)) for _ in range(2000)])
    problem = {"candidates": geno.lines[:400], "targets": geno.lines[400:]}
    for kind, quoted in {"cdmin": 0.1876, "cdmean": 0.3363}.items():
        runs = [measure(partial(gp.select_training_set, geno, 100, kind, seed=s, **problem), 1) for s in range(10)]
        values = [run.result.value for run in runs]
        note = f"median of ten seeds {np.median(values):.4f}, lowest {min(values):.4f}; TrainSel {quoted}"
        middle = sorted(runs, key=lambda run: run.seconds)[5]
        row(
            f"Design by `{kind}`",
            "100 of 400 wheat lines",
            middle,
            {"2,000 dense evaluations": allowance},
            note,
            goal=1,
        )
    for seed in range(scale(3, 0)):
        ours = measure(partial(gp.optimise, cdmin, gp.Choose(400, 100), seed=seed), 1)
        passed = ours.result.trace.query("best > 0.1876")["evaluations"].min()
        note = f"{ours.result.value:.4f}; past TrainSel's 0.1876 by {passed:,} evaluations"
        row(f"Design by a plain CDmin function, seed {seed}", "100 of 400 wheat lines", ours, None, note)


def greedy(K, size):
    """Forward selection, each step adding the line that most raises the CDmean of the lines not chosen, at h² = 0.5.

    S is the covariance of the lines' values given the records so far, and A that of their next records with them. One
    record only fixes the intercept, so all first lines are equal; the one with the most relatives is taken.
    """
    weight = 1 / K.diagonal()
    chosen = [int(((K**2 @ weight) / (K.diagonal() + 1)).argmax())]
    first = K[chosen[0]]
    A, S = K - first, K - first - first[:, None] + first[chosen[0]] + 1
    weight[chosen], cd, noise = 0, np.zeros(len(K)), S.diagonal() + 1
    on_targets, on_records = np.zeros((2, size, len(K)))  # the rank-one updates of A and S
    squares, own = A**2 @ weight, A.diagonal().copy()
    for k in range(size - 1):
        gain = (squares - weight * own**2) / noise - cd
        gain[chosen] = -np.inf
        chosen.append(j := int(gain.argmax()))
        r, s = (np.array([A[j], S[j]]) - [on_records[:k, j] @ done[:k] for done in (on_targets, on_records)]) / noise[
            j
        ] ** 0.5
        squares -= weight[j] * (A[:, j] - on_targets[:k, j] @ on_records[:k]) ** 2
        weight[j] = 0
        squares += s * (s * (r**2 @ weight) - 2 * (A @ (weight * r) - on_targets[:k] @ (weight * r) @ on_records[:k]))
        on_targets[k], on_records[k] = r, s
        cd, noise, own = cd + weight * r**2, noise - s**2, own - r * s
    return chosen


def soynam():
    # The greedy search must be the real thing for the comparison to mean anything.
    small = gp.kinship(gp.load_example("wheat")[0]).to_numpy()[:40, :40]
    order, cdmean = greedy(small, 8), Reliability(small)
    for k in range(1, 8):
        assert order[k] == max(set(range(40)) - set(order[:k]), key=lambda line: cdmean([*order[:k], line]))
    if not (SHARED / "data/soynam").is_dir():
        return absent("../shared/data/soynam")
    geno = gp.read_genotypes(SHARED / "data/soynam/geno.bed").take(lines=slice(scale(None, 100)))
    ours = measure(lambda: gp.select_training_set(geno, scale(500, 10)), 1)
    chosen = ours.result
    forward = chosen.optimum.criterion(greedy(chosen.brief.K, len(chosen.lines)))
    note = f"{chosen.value:.4f}; greedy {forward:.4f}; random {chosen.random_values.mean():.4f}"
    row("Design by `cdmean`", f"{len(chosen.lines)} of {len(geno.lines):,} soybean lines", ours, None, note, within=60)


def commands():
    """From a genotype file to the tables and the report, which holds four more short searches."""
    with tempfile.TemporaryDirectory() as folder:
        geno = gp.simulate(lines=scale(600, 50), markers=scale(5000, 100), envs=1).genotypes
        gp.write_genotypes(geno, Path(folder, "geno.bed"))
        size = scale(100, 10)
        for more in [[], ["--envs", "3", "--total", str(2 * size)]]:
            ours = command(*GPLIT, "design", "geno.bed", "--size", size, "--out", len(more), *more, folder=folder)
            job = " ".join(["`gplit design", *more]) + "`"
            row(job, f"{size} of {len(geno.lines)}", ours, through="command")


if __name__ == "__main__":
    warnings.simplefilter("ignore", gp.DataWarning)
    for part in [criteria, reference, soynam, commands]:
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
