"""One contract for every reducer, as a study uses it and as scikit-learn does."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest, f_regression
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.random_projection import SparseRandomProjection
from sklearn.utils.estimator_checks import parametrize_with_checks

import gplit as gp
from gplit.data.genotypes import MISSING, Genotypes
from gplit.data.kinship import relationship
from gplit.reducers import LD, Clustering, Leverage, Projection, Ridge, Sampling, Uniform, ld, projection
from gplit.reducers.catalogue import as_reducer
from gplit.reducers.panels import candidates
from gplit.reducers.ward import ward_tree

SEVEN = [Projection(), Sampling(), Leverage(), Clustering(), Ridge(), Uniform(), LD()]
OPTIONS = [
    *(Projection(sketch=sketch) for sketch in projection.SKETCHES[1:]),
    Sampling(replace=True),
    Sampling(exact=False),
    Leverage(rank=5),
    Leverage(exact=False),
]
FOREIGN = [
    PCA(),
    PLSRegression(),
    SparseRandomProjection(),
    SelectKBest(f_regression),
    SelectFromModel(LinearRegression()),
    RFE(LinearRegression(), step=200),
    make_pipeline(SelectKBest(f_regression, k=50), PCA()),
]
ours = pytest.mark.parametrize("transformer", SEVEN + OPTIONS, ids=repr)


@pytest.fixture(scope="module")
def data():
    """Two small families, so full of duplicate markers and ties, with gaps, a constant marker and a trait."""
    sim = gp.simulate(lines=40, markers=501, envs=1, families=2, missing_calls=0.002)
    sim.genotypes.calls[:, 7] = 2
    return sim.genotypes, sim.phenotypes["y"].to_numpy()


def prepare(spec, geno, y, **given):
    geno, X = candidates(geno)
    return geno, X, as_reducer(spec).prepare(X, geno.map, given.get("G"), rows=np.arange(40), y=y, seed=3)


@parametrize_with_checks([*SEVEN, Projection(sketch="sparse"), Sampling(replace=True)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@ours
def test_kinships_are_those_of_the_features_whatever_else_is_asked(transformer, data):
    _, X, prepared = prepare(transformer, *data)
    prepared = pickle.loads(pickle.dumps(prepared))
    for value in [*vars(prepared).values(), X.calls]:
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
    selects, sizes = as_reducer(transformer).selects, [1, 30, 200, 500]
    for size, G in zip(sizes, prepared.kinships(X, sizes, 3, 2), strict=True):
        F = prepared.features(X, size, 3, 2)
        np.testing.assert_allclose(G, F @ F.T / (size if selects else 500), atol=1e-11)
        np.testing.assert_allclose(G, (root := prepared.factor(X, size, 3, 2)) @ root.T, atol=1e-11)
        np.testing.assert_allclose(G.sum(axis=1), 0, atol=1e-9)
        if selects:
            assert len(set(prepared.markers(size, 3, 2))) == size
        last = G.copy()
        G[:] = np.nan  # a caller may overwrite what it is given
    assert np.array_equal(last, relationship(X)) if selects else abs(last.trace() / 39 - 1) < 0.2
    assert len(pickle.dumps(prepared)) < 20 * 500
    same = np.array_equal(prepared.features(X, 30, 3, 0), prepared.features(X, 30, 3, 1))
    assert same != as_reducer(transformer).randomised


@ours
def test_file_order_counted_allele_and_unit_leave_no_trace(transformer, data, monkeypatch):
    monkeypatch.setattr(ld, "_ALL_PAIRS", 100)
    geno, y = data
    rng = np.random.default_rng(0)
    flipped = np.where((rng.random(501) < 0.5) & (geno.calls != MISSING), 2 - geno.calls, geno.calls)
    other = Genotypes(flipped, geno.lines, geno.markers, 2, geno.map).take(rng.permutation(40), rng.permutation(501))
    _, X, first = prepare(transformer, geno, y)
    _, Z, second = prepare(transformer, other, 5 - 1e-6 * y, G=gp.kinship(other.sorted()).to_numpy())
    np.testing.assert_allclose(first.features(X, 300, 3), second.features(Z, 300, 3), atol=1e-9)
    if as_reducer(transformer).selects:
        np.testing.assert_array_equal(first.markers(500, 3), second.markers(500, 3))


@ours
def test_transformer_gives_the_studys_first_draw(transformer, data):
    geno, y = data
    ordered, X, prepared = prepare(transformer, geno, y)
    fitted = clone(transformer).set_params(
        size=25, **{"random_state": 3} if hasattr(transformer, "random_state") else {}
    )
    fitted.fit(geno.take(slice(None, None, -1), slice(None, None, -1)), y[::-1])
    reduced, expected = fitted.transform(geno.to_frame()), prepared.features(X, 25, 3)
    np.testing.assert_allclose(reduced @ reduced.T, expected @ expected.T, atol=1e-9)
    np.testing.assert_allclose(fitted.transform(geno.take(slice(1))), reduced[:1], atol=1e-12)
    if as_reducer(transformer).selects:
        assert set(fitted.get_feature_names_out()) == set(ordered.markers[prepared.markers(25, 3)])


@pytest.mark.parametrize("transformer", SEVEN, ids=repr)
def test_size_may_reach_the_marker_count_and_no_further(transformer, data):
    frame, y = data[0].to_frame(), data[1]
    assert clone(transformer).set_params(size=501).fit_transform(frame, y).shape == (40, 501)
    with pytest.raises(gp.InputError, match="502 is more than"):
        clone(transformer).set_params(size=502).fit(frame, y)


@pytest.mark.parametrize("sketch", projection.SKETCHES)
def test_projection_in_chunks_is_the_same(sketch, monkeypatch):
    _, X = candidates(gp.simulate(lines=20, markers=2500).genotypes)
    whole = list(projection.Sketch(sketch).kinships(X, [50, 70, 300]))
    monkeypatch.setattr(projection, "_HELD", 20 * 70)
    np.testing.assert_allclose(list(projection.Sketch(sketch).kinships(X, [50, 70, 300])), whole, atol=1e-12)


@pytest.mark.parametrize("seed", range(12))
def test_ward_tree_is_the_same_by_both_routes(seed):
    rng = np.random.default_rng(seed)
    lines, markers = int(rng.choice([4, 9, 25, 120])), int(rng.integers(20, 1200))
    sim = gp.simulate(lines=lines, markers=markers, families=2, inbred=seed % 2, missing_calls=seed % 3 / 50, seed=seed)
    _, X = candidates(sim.genotypes)
    np.testing.assert_array_equal(ward_tree(X), ward_tree(X, distance_bytes=0))


@pytest.mark.parametrize("mapped", [1, 0.5, 0])
def test_ld_prunes_far_flung_copies_first(mapped):
    rng = np.random.default_rng(0)
    original, copy_of = rng.integers(0, 3, (60, 3000), dtype=np.int8), rng.permutation(np.arange(6000) // 2)
    calls = np.where(rng.random(6000) < 0.5, original[:, copy_of], 2 - original[:, copy_of])
    map = pd.DataFrame({"chrom": np.where(rng.random(6000) < mapped, "1", ""), "pos": 1 + copy_of})
    fitted = LD(3000, map).fit(calls)
    assert len(set(copy_of[fitted.selected_])) == 3000


@pytest.mark.parametrize("transformer", FOREIGN, ids=lambda each: type(each).__name__)
def test_foreign_transformer_is_sized_and_scaled(transformer, data):
    _, X, prepared = prepare(transformer, *data)
    for G in pickle.loads(pickle.dumps(prepared)).kinships(X, [2, 5]):
        np.testing.assert_allclose([G.trace(), *G.sum(axis=1)], [39, *[0] * 40], atol=1e-9)
    assert prepared.features(X, 5).shape == (40, 5)
    assert as_reducer(transformer).supervised != isinstance(transformer, PCA | SparseRandomProjection)


def test_named_reducers_do_not_load_scikit_learn():
    code = "import sys, gplit.reducers.catalogue; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_ward_tree_is_the_same_by_both_routes_on_real_markers(shared):
    rice = gp.read_genotypes(shared / "data" / "rice_inia_japonica" / "geno.bed")
    _, X = candidates(rice.take(markers=slice(4000)))
    np.testing.assert_array_equal(ward_tree(X), ward_tree(X, distance_bytes=0))
