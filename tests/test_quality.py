"""Cleaning and quality control, against pandas and brute force, and from the command line."""

import itertools

import numpy as np
import pandas as pd
import pytest

import gplit as gp
from gplit.data.line_checks import duplicates, structure
from gplit.data.tables import read_table


def patchy(seed, n=40, p=120, ploidy=2):
    rng = np.random.default_rng(seed)
    M = rng.binomial(ploidy, rng.beta(0.4, 0.4, p), (n, p)).astype(float)
    M[rng.random((n, p)) < np.maximum.outer(rng.beta(0.4, 2, n), rng.beta(0.4, 2, p))] = np.nan
    return pd.DataFrame(M, [f"L{i}" for i in range(n)], [f"m{k}" for k in range(p)])


@pytest.mark.parametrize("seed, ploidy", list(itertools.product(range(3), [1, 2, 4])))
def test_cleaning_follows_its_rule(seed, ploidy):
    M = patchy(seed, ploidy=ploidy)
    kept = M.loc[:, M.isna().mean() <= 0.4]
    kept = kept[kept.isna().mean(axis=1) <= 0.4]
    kept = kept.loc[:, (kept.nunique() > 1) & ((kept.mean() / ploidy - 0.5).abs() <= 0.45 + 1e-12)]
    geno = gp.clean(M, min_maf=0.05, max_missing=0.4)
    pd.testing.assert_frame_equal(geno.to_frame(), kept, check_names=False)
    assert set(geno.dropped["name"]) == {*M.index, *M} - {*kept.index, *kept}
    found = gp.qc(M, min_maf=0.05, max_missing=0.4)
    assert list(found.markers.query("kept")["marker"]) == list(kept)
    np.testing.assert_allclose(found.markers["missing"], M.isna().mean())
    assert gp.clean(ploidy - M, 0.05, 0.4).markers.equals(geno.markers)


def test_duplicates_are_those_of_brute_force_in_any_order():
    M = patchy(0, 30, 2500)
    rng = np.random.default_rng(0)
    for line, errors in {"L0": 0, "L1": 0.004, "L2": 0.008, "L3": 0.03}.items():
        M.loc[f"{line} again"] = M.loc[line].where(rng.random(2500) >= errors, 2 - M.loc[line])
    kept = gp.clean(M).to_frame()
    pairs = itertools.combinations(sorted(kept.index), 2)
    alike = {pair: 1 - (kept.loc[pair[0]] - kept.loc[pair[1]]).abs().mean() / 2 for pair in pairs}
    expected = {pair: similarity for pair, similarity in alike.items() if similarity >= 0.99}
    assert 2 <= len(expected) <= 3
    for frame in [M, M.iloc[::-1, ::-1]]:
        assert gp.qc(frame).duplicates.set_index(["line", "twin"])["similarity"].to_dict() == pytest.approx(expected)


def test_iterated_components_are_those_of_the_kinship():
    geno = gp.clean(patchy(1, 150, 400))
    values, vectors = np.linalg.eigh(gp.kinship(geno))
    found = structure(geno)
    np.testing.assert_allclose(found.shares, values[:-3:-1] / values.sum(), rtol=1e-4)
    assert abs(np.corrcoef(found.scores["pc1"], vectors[:, -1])[0, 1]) > 0.999


def test_command_writes_its_tables_and_keeps_names_as_text(run, tmp_path):
    M = patchy(2).rename(index={"L0": "=SUM(A1)", "L1": "<b>x</b>"}, columns={"m0": "@m"})
    gp.write_genotypes(M, "g.vcf")
    values = np.append(99, np.random.default_rng(0).normal(size=39))
    rows = [f"{line};{'<i>' if at < 20 else 'E2'};{y:.2f}\n" for at, (line, y) in enumerate(zip(M.index, values))]
    (tmp_path / "p.csv").write_text("Trial\nline;env;yield\n" + "".join(rows).replace(".", ",").replace("L5;", "l 5;"))
    printed = run("qc", "g.vcf", "p.csv", "--out", "checks")
    for words in ["Note: p.csv: skipped 1 row", "'l 5' for 'L5'", "1 outlier", "2 groups that share no line"]:
        assert words in printed
    markers, lines = read_table("checks/markers.csv"), read_table("checks/lines.csv")
    assert list(markers)[:5] == ["marker", "maf", "missing", "kept", "reason"] and list(markers["marker"]) == list(M)
    assert list(lines)[:4] == ["line", "missing", "kept", "reason"] and list(lines["line"]) == list(M.index)
    assert "'=SUM(A1)" in (tmp_path / "checks/outliers.csv").read_text()
    page = (tmp_path / "checks/report.html").read_text("utf-8")
    assert "<b>" not in page and "<i>" not in page and "&lt;i&gt;" in page
    assert "no trait 'height'" in run("qc", "g.vcf", "p.csv", "--trait", "height", status=2)


@pytest.mark.parametrize(
    "calls", ["line,m1\nL1,2\n", "line,m1\nL1,NA\nL2,NA\n", "line,m1,m2\nL1,0,1\nL2,1,0\nL3,1,1\n"]
)
def test_data_that_no_analysis_could_use_are_still_reported(run, tmp_path, calls):
    (tmp_path / "g.csv").write_text(calls)
    (tmp_path / "p.csv").write_text("line,a,b\nx,1,1\ny,1,2\nz,1,dead\n")
    printed = run("qc", "g.csv", "p.csv")
    assert "No line name is common" in printed and "'b' was not checked" in printed


def test_report_does_not_grow_with_the_markers():
    small, large = (len(gp.qc(patchy(0, 70, p)).report()) for p in (500, 30_000))
    assert large < 1.1 * small


def test_qc_tells_of_what_a_trial_would_refuse():
    simulated = gp.simulate(lines=40, markers=50)
    means = simulated.phenotypes.groupby("line")["y"].mean().reset_index().assign(env="Overall")
    notes = gp.qc(simulated.genotypes, pd.concat([simulated.phenotypes, means]).assign(empty=np.nan)).notes
    assert sum("'Overall' is the mean of the others" in note for note in notes) == 1


def test_twins_are_found_however_far_apart_in_a_long_file():
    calls = np.random.default_rng(0).integers(3, size=(2300, 80), dtype=np.int8)
    calls[[2299, 1024, 7, 2100]] = calls[[0, 1023, 5, 1500]]
    found = duplicates(gp.Genotypes(calls, [f"{k:04}" for k in range(2300)], [f"m{k}" for k in range(80)]))
    assert set(found["line"] + " " + found["twin"]) == {"0000 2299", "1023 1024", "0005 0007", "1500 2100"}
