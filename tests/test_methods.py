"""One contract for every prediction method, and brute force for those that search."""

from itertools import combinations, islice

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import mutual_info_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import gplit as gp
from gplit.data.genotypes import MISSING
from gplit.data.scaling import ScaledMarkers, Scaling
from gplit.reducers.mrmr import Informative, trait_classes
from gplit.regressors import MRMR, RRBLUP, SVR, Auto, ElasticNet, Epistasis, FoBa, PCAFoBa
from gplit.regressors.catalogue import METHODS, named
from gplit.regressors.elastic_net import net_path
from gplit.regressors.foba import foba_path
from gplit.regressors.tuning import Centred


def quick(name):
    method = named(name, iterations=100)[1]
    return method.set_params(folds=2) if "folds" in method.get_params() else method


every = pytest.mark.parametrize("name", METHODS)


def scaled(calls):
    calls = np.asfortranarray(calls)
    return ScaledMarkers(calls, Scaling.learn(calls))


@pytest.fixture(scope="module")
def data():
    """Two families, so full of duplicate markers, with gaps and a constant marker."""
    sim = gp.simulate(lines=70, markers=150, envs=1, families=2, qtl=4, h2=0.8, missing_calls=0.01, inbred=False)
    sim.genotypes.calls[:, 7] = 2
    return sim.genotypes.to_frame(), sim.phenotypes["y"].to_numpy()


@pytest.mark.parametrize("name", [name for name in METHODS if not name.startswith("bayes")])
def test_scikit_learn_checks(name):
    check_estimator(quick(name), on_skip=None)


@every
def test_unit_allele_and_batch_do_not_matter(name, data):
    frame, y = data
    model = quick(name).fit(frame[:55], y[:55])
    predicted = model.predict(frame[55:])
    assert predicted.std() > 0 and list(model.feature_names_in_) == list(frame)
    np.testing.assert_allclose(model.predict(frame[60:61]), predicted[5], rtol=1e-10)

    flipped = frame.copy()
    flipped.iloc[:, ::3] = 2 - flipped.iloc[:, ::3]
    other = clone(model).fit(flipped[:55], 1e-6 * y[:55] + 0.001).predict(flipped[55:])
    np.testing.assert_allclose((other - 0.001) * 1e6, predicted, rtol=1e-6)
    if not model.predictor_.weights:
        filled = frame[55:].fillna(frame[:55].mean())
        np.testing.assert_allclose(model.intercept_ + filled @ model.coef_, predicted)


@every
@pytest.mark.parametrize("case", ["fractional", "tetraploid", "one case", "one marker", "five lines", "clones"])
def test_awkward_data_give_finite_predictions(name, case):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 3, (24, 40)).astype(float), rng.normal(size=24)
    X, y = {
        "fractional": (rng.uniform(0, 2, X.shape).astype(np.float32), y),
        "tetraploid": (rng.integers(0, 5, X.shape), y),
        "one case": (X, np.arange(24) == 3),
        "one marker": (X[:, :1], y),
        "five lines": (X[:5], y[:5]),
        "clones": (X[(np.arange(24) == 0).astype(int)], y),
    }[case]
    assert np.isfinite(quick(name).fit(X, y).predict(X)).all()


def test_mrmr_on_noise_gives_its_markers_and_refuses_a_constant_trait():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 3, (50, 20))).add_prefix("m").assign(flat=1)
    fitted = gp.reducers.MRMR(5).fit(frame, rng.normal(size=50))
    assert len(set(fitted.get_feature_names_out()) - {"flat"}) == 5 and np.isfinite(fitted.scores_).all()
    with pytest.raises(gp.InputError, match="same in all lines"):
        gp.reducers.MRMR(5).fit(frame, np.ones(50))


def test_mrmr_as_a_transformer(data):
    check_estimator(gp.reducers.MRMR(), on_skip=None)
    frame, y = data
    pipeline = make_pipeline(gp.reducers.MRMR(60), RRBLUP()).set_output(transform="pandas").fit(frame, y)
    np.testing.assert_allclose(pipeline.predict(frame), MRMR(sizes=[60]).fit(frame, y).predict(frame), rtol=1e-6)
    assert set(pipeline[-1].feature_names_in_) < set(frame)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (ElasticNet(mixes=[0]), "mixes must be"),
        (ElasticNet(folds=1), "folds must be"),
        (FoBa(max_size=0), "max_size must be"),
        (MRMR(sizes=[]), "sizes is empty"),
        (MRMR(sizes=[2.5]), "whole number"),
        (SVR("rbf"), "no kernel 'rbf'"),
        (gp.regressors.RKHS([1, 1]), "different numbers"),
    ],
)
def test_bad_settings_are_named(method, message, data):
    with pytest.raises(gp.InputError, match=message):
        method.fit(*data)


def test_rrblup_is_the_mixed_model():
    trial = gp.simulate(lines=60, markers=200, envs=1).trial()
    expected = gp.MixedModel("G").fit(trial).predict()["prediction"]
    np.testing.assert_allclose(RRBLUP().fit(trial.genotypes, trial.y).predict(trial.genotypes), expected, rtol=1e-6)


def test_epistasis_is_ridge_on_markers_and_products():
    rng = np.random.default_rng(0)
    M = rng.binomial(2, 0.4, (90, 7))
    y = M[:70, 2] + (M[:70, 0] - 0.8) * (M[:70, 1] - 0.8) + rng.normal(0, 0.5, 70)
    model = Epistasis().fit(M[:70], y)
    X = (M - M[:70].mean(axis=0)) / M[:70].std(axis=0, ddof=1)
    blocks = [X, np.column_stack([a * b for a, b in combinations(X.T, 2)])]
    ratios = model.shares_ / (1 - model.shares_.sum()) / [block[:70].var(axis=0).sum() for block in blocks]
    Z, penalty = np.column_stack([np.ones(90), *blocks]), np.repeat([0, *(1 / ratios)], [1, 7, 21])
    effects = np.linalg.solve(Z[:70].T @ Z[:70] + np.diag(penalty), Z[:70].T @ y)
    np.testing.assert_allclose(model.predict(M), Z @ effects, atol=1e-6)


def brute_foba(X, y, size):
    def error(markers):
        Z = np.column_stack([np.ones(len(y)), X[:, markers]])
        return round(np.sum((y - Z @ np.linalg.lstsq(Z, y)[0]) ** 2), 9)

    markers, gains, removals = [], {}, 0
    while len(markers) < size:
        best = min((j for j in range(X.shape[1]) if j not in markers), key=lambda j: error([*markers, j]))
        gains[len(markers) + 1] = error(markers) - error([*markers, best])
        markers.append(best)
        while True:
            rest = min(([k for k in markers if k != j] for j in markers), key=error)
            if error(rest) - error(markers) >= gains[len(markers)] / 2:
                break
            markers, removals = rest, removals + 1
    return markers, removals


def test_foba_matches_brute_force():
    removals = 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        M = (rng.normal(size=(50, 4)) @ rng.normal(size=(4, 20)) + rng.normal(0, 0.7, (50, 20)) > 0).astype(np.int8)
        M[:, 19], y = M[:, 0], M[:40, :6] @ rng.normal(size=6) + rng.normal(0, 0.3, 40)
        *_, (markers, effects) = islice(foba_path(Centred(scaled(M), np.arange(40)), y), 9)
        X = scaled(M).columns()[:40]
        expected, removed = brute_foba(X, y, 8)
        assert markers == expected
        np.testing.assert_allclose(effects, np.linalg.lstsq((X - X.mean(axis=0))[:, markers], y)[0])
        removals += removed
    assert removals >= 2


def test_pca_foba_is_foba_on_the_components(data):
    frame, y = data
    U = np.linalg.svd(scaled(frame.to_numpy()).columns(), full_matrices=False)[0][:, :69]
    np.testing.assert_allclose(PCAFoBa().fit(frame, y).predict(frame), FoBa().fit(U, y).predict(U), atol=1e-6)


@pytest.mark.parametrize(("lines", "ploidy", "binary"), [(30, 1, True), (64, 2, False), (131, 4, False)])
def test_mrmr_matches_brute_force(lines, ploidy, binary):
    rng = np.random.default_rng(lines)
    M = rng.binomial(ploidy, rng.uniform(0.05, 0.4, 12), (lines + 9, 12))
    y = M[:lines, :3].sum(axis=1) + rng.normal(size=lines)
    y, gaps = (y > y.mean()) * 1.0 if binary else y, rng.random(M.shape) < 0.05
    found = Informative(scaled(np.where(gaps, MISSING, M).astype(np.int8)), np.arange(lines), y).markers(12)

    seen = pd.DataFrame(np.where(gaps, np.nan, M)[:lines])
    calls, chosen = seen.fillna(seen.mean()).round().to_numpy(int).T, []
    information = np.array([[mutual_info_score(a, b) for b in [*calls, trait_classes(y)]] for a in calls])
    while len(chosen) < 12:
        merit = information[:, -1] - information[:, chosen].sum(axis=1) / max(len(chosen), 1)
        merit[np.ptp(calls, axis=1) == 0], merit[chosen] = -10, -20
        chosen.append(merit.round(9).argmax())
    assert found.tolist() == chosen


def test_mrmr_is_the_same_past_one_block_of_markers():
    rng = np.random.default_rng(0)
    M, y = rng.integers(0, 3, (200, 1300), np.int8), rng.normal(size=200)
    order = rng.permutation(1300)
    first, second = (Informative(scaled(calls), np.arange(200), y).markers(40) for calls in (M, M[:, order]))
    assert first.tolist() == order[second].tolist() and first.max() > 1024


@pytest.mark.parametrize("mix", [0.01, 0.5, 1.0])
def test_elastic_net_meets_the_conditions_for_an_optimum(mix):
    sim = gp.simulate(lines=80, markers=1500, envs=1)
    X, y = Centred(scaled(sim.genotypes.calls), np.arange(80)), sim.phenotypes["y"].to_numpy()
    y, strengths = (y - y.mean()) / y.std(), 0.4 * 0.7 ** np.arange(7)
    dense = X.columns(np.arange(1500))
    for strength, (markers, effects) in zip(strengths, net_path(X, y, mix, strengths, 1e-5)):
        beta = np.bincount(markers, effects, 1500)
        pull = dense.T @ (y - dense @ beta) / 80 - strength * (1 - mix) / mix * beta
        assert np.abs(pull).max() < 1.02 * strength
        np.testing.assert_allclose(pull[markers], strength * np.sign(effects), rtol=0.02)


def test_auto_is_the_weighted_sum_of_its_learners(data):
    frame, y = data
    model = Auto().fit(frame[:55], y[:55])
    parts = [
        weight * clone(model.learners_[name]).fit(frame[:55], y[:55]).predict(frame)
        for name, weight in model.weights_.items()
    ]
    assert len(parts) == 4 and model.weights_.sum() == pytest.approx(1)
    np.testing.assert_allclose(model.predict(frame), sum(parts), atol=1e-3)


def test_isis_converges_where_the_likelihood_is_almost_flat(shared):
    rice = shared / "data" / "rice44k"
    trial = gp.Trial(
        gp.clean(gp.read_genotypes(rice / "geno.bed")), gp.read_phenotypes(rice / "pheno.csv"), "pericarp_color"
    )
    assert gp.compare(trial, ["isis"], structure=4, jobs=1).scores["r2"][0] > 0.1
