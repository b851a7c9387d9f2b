"""`gplit panel`, from files to files, and the bundled examples that it reads."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression

import gplit as gp
from gplit.reducers.catalogue import REDUCERS


@pytest.fixture
def sim(run):
    sim = gp.simulate(lines=40, markers=120, missing_calls=0.02, inbred=False)
    gp.write_genotypes(sim.genotypes, "chip.bed")
    sim.phenotypes.to_csv("plots.csv", index=False)
    return sim


@pytest.mark.parametrize(("format", "ending"), [("csv", "csv"), ("plink", "bed"), ("vcf", "vcf")])
def test_reduced_genotypes_are_those_of_the_listed_markers(run, sim, format, ending):
    run("panel", "chip.bed", "plots.csv", "--reducer", "ridge", "--size", 12, "--format", format, "--out", "out")
    markers, written = pd.read_csv("out/markers.csv"), gp.read_genotypes(f"out/genotypes.{ending}")
    assert list(markers) == ["marker", "chrom", "pos", "counted", "other", "score"]
    assert list(markers["marker"]) == list(gp.select_panel(sim.trial(), "ridge", 12).markers["marker"])
    assert list(markers["pos"]) == list(sim.genotypes.map["pos"][markers["marker"]])
    np.testing.assert_array_equal(written.to_frame(), sim.genotypes.to_frame()[sorted(markers["marker"])])


def test_projection_lists_every_marker_and_says_why(run, sim):
    assert "all 120 must still be genotyped" in run("panel", "chip.bed", "--reducer", "projection", "--size", 12)
    assert len(pd.read_csv("gplit-panel/markers.csv")) == 120
    assert pd.read_csv("gplit-panel/features.csv", index_col="line").shape == (40, 12)
    assert not Path("gplit-panel/genotypes.csv").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.bed --reducer ridge --size 5", "needs phenotypes"),
        ("chip.bed --reducer clustering --size 121", "120 usable markers"),
        ("chip.bed --reducer cluster --size 5", "Did you mean 'clustering'"),
        ("chip.bed --reducer projection --size 5 --format vcf", "only csv"),
    ],
)
def test_bad_request_is_refused_and_writes_nothing(run, sim, words, message):
    assert message in run("panel", *words.split(), status=2)
    assert not Path("gplit-panel").exists()


@pytest.mark.parametrize(
    "reducer", [*REDUCERS, PCA(), SelectKBest(f_regression)], ids=lambda spec: str(spec).split("(")[0]
)
@pytest.mark.parametrize(("lines", "markers", "size"), [(2, 1, 1), (3, 8, 2), (600, 20, 20)])
def test_extreme_shapes(reducer, lines, markers, size):
    if lines < 3 and not isinstance(reducer, str):
        lines = 4  # too few for scikit-learn's own statistics
    panel = gp.select_panel(gp.simulate(lines=lines, markers=markers, families=1).trial(), reducer, size)
    assert panel.genotypes.shape == (lines, size if panel.features is None else len(panel.offered))
    assert "nan" not in panel.summary()


@pytest.mark.parametrize(
    ("name", "folder", "file"), [("wheat", "wheat599", "geno.csv.gz"), ("mice", "mice", "geno.bed")]
)
def test_examples_equal_an_independent_export(shared, name, folder, file):
    geno, pheno = gp.load_example(name)
    theirs = gp.read_genotypes(shared / "data" / folder / file)
    np.testing.assert_array_equal(geno.calls, theirs.select(geno.lines, geno.markers).calls)
    pd.testing.assert_frame_equal(geno.map, theirs.map)
    pd.testing.assert_frame_equal(pheno, gp.read_phenotypes(shared / "data" / folder / "pheno.csv"), atol=1e-6)


@pytest.mark.parametrize("reducer", ["sampling", "leverage", "clustering", "uniform", "ld"])
def test_panel_predicts_as_the_studys_first_draw_did(reducer):
    sim = gp.simulate(lines=40, markers=150, envs=2)
    settings = {"models": ["G+E"], "schemes": ["CV1"], "repeats": 1, "seed": 4}
    study = gp.sweep(sim.trial(), reducers=[reducer], sizes=[10, 25], draws=1, **settings).accuracy
    backwards = sim.genotypes.take(markers=slice(None, None, -1))
    panel = gp.Trial(gp.select_panel(backwards, reducer, 25, seed=4).genotypes, sim.phenotypes)
    [expected] = study.loc[(study["reducer"] == reducer) & (study["size"] == 25), "accuracy"]
    assert gp.cross_validate(panel, **settings).accuracy["accuracy"].item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("format", "fitted"),
    [([], "out/genotypes.vcf"), (["--format", "csv"], "out/genotypes.csv --map out/markers.csv")],
)
def test_a_model_of_the_panel_puts_swapped_alleles_right(run, sim, format, fitted):
    assert ("--map" in run("panel", "chip.bed", "--reducer", "ld", "--size", 40, *format, "--out", "out")) == bool(
        format
    )
    assert pd.read_csv("out/genotypes.csv", index_col=0).shape[1] == 40
    run("fit", *fitted.split(), "plots.csv")
    geno = gp.read_genotypes("chip.bed")
    calls, map = geno.to_frame().to_numpy(float, copy=True), geno.map.copy()
    calls[:, ::10] = 2 - calls[:, ::10]
    map.loc[map.index[::10], ["counted", "other"]] = map[["other", "counted"]].to_numpy()[::10]
    gp.write_genotypes(gp.Genotypes(calls, geno.lines, geno.markers, 2, map), "new.vcf")
    assert "swapped" in run("predict", "gplit-fit/model.gplit", "new.vcf")
    pd.testing.assert_frame_equal(pd.read_csv("gplit-predict/ranking.csv"), pd.read_csv("gplit-fit/ranking.csv"))
