"""Each reducer against its peers."""

import tempfile
from pathlib import Path

from common import has_r, measure, row, run_r, scale  # isort: skip

import numpy as np

import gplit as gp
from gplit.reducers.panels import candidates
from gplit.reducers.ward import clusters, ward_tree

CUT = 200
WARD = """
points <- matrix(readBin("points", "double", {n} * {p}), {p}, byrow = TRUE)
time <- cpu(tree <- fastcluster::hclust(dist(points), "ward.D2"))
cat(time, sum(head(tree$height, {p} - {cut})^2) / 2)
"""

_, X = candidates(gp.simulate("chickpea", markers=scale(5000, 500)).genotypes)
n, p = X.shape
ours, theirs, agreement = measure(lambda: ward_tree(X)), None, ""
if has_r("fastcluster"):
    points = X.columns().T
    with tempfile.TemporaryDirectory() as folder:
        points.tofile(Path(folder, "points"))
        theirs, their_squares = run_r(WARD.format(n=n, p=p, cut=CUT), folder)
    cluster = clusters(ours.result, CUT)
    squares = sum(points[cluster == name].var(axis=0).sum() * np.sum(cluster == name) for name in np.unique(cluster))
    agreement = f"sum of squares within clusters {squares / their_squares:.4f} of R's"
row("Ward's tree", f"{n} × {p:,}", ours, {"R dist + fastcluster": theirs}, agreement)
