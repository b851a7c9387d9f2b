"""Phenotype files and side tables, and how their records are matched to genotypes."""

import csv
import gzip

import numpy as np
import pandas as pd
import pytest

import gplit as gp
from gplit.data.numbers import to_numbers
from gplit.data.pedigree import pedigree_relationship
from gplit.data.relationships import labelled_matrix
from gplit.data.tables import read_names, read_table, write_table

GENO = pd.DataFrame({"m1": [0, 1, 2], "m2": [2, 2, 0]}, index=["L1", "L2", "L3"])
LONG = "line,env,yield\nL1,Évora,4.5\nL2,Évora,NA\nL3,Évora,1250.25\nL1,2024,-0.5\nL2,2024,7\n"
RECORDS = [["L1", "2024", -0.5], ["L2", "2024", 7], ["L1", "Évora", 4.5], ["L3", "Évora", 1250.25]]


@pytest.fixture
def read(tmp_path):
    def read(text, name="field.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return gp.read_phenotypes(tmp_path / name, **options)

    return read


def records(pheno, *arguments, **options):
    trial = gp.Trial(GENO, pheno, *arguments, **options)
    return trial.records[["line", "env", trial.trait]].values.tolist()


SAVED = {
    "plain": LONG,
    "semicolons and decimal commas": LONG.replace(",", ";").replace(".", ",").replace("1250", "1.250"),
    "thousands": LONG.replace("1250.25", '"1,250.25"'),
    "Unicode text": LONG.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "byte-order mark": LONG.encode("utf-8-sig"),
    "Windows Western": LONG.encode("cp1252"),
    "minus sign and split accent": LONG.replace("-", "−").replace("É", "E\u0301"),
    "titles": "sep=,\nYield trial,,\nBreeder:,Ann,\n# from the field book, checked, twice\n,,\n" + LONG,
    "empty rows and stray spaces": LONG.replace("\n", " \n\n,,\n").replace(",", " , "),
    "runs of spaces": LONG.replace(",", "   "),
    "other headers": LONG.replace("line,env,yield", "Genotype,Environment,Yield"),
    "two files joined": LONG.replace("L1,2024", "line,env,yield\nL1,2024"),
    "row numbers from R": "".join(f'"{at or ""}",{row}\n' for at, row in enumerate(LONG.split())),
    "gzip": gzip.compress(LONG.encode()),
    "traits in rows": "line,env,trait,value\n"
    + "".join(f"{line},{env},yield,{y}\n{line},{env},height,1\n" for line, env, y in RECORDS),
    "a column per environment": "line,yield_Évora,yield_2024\nL1,4.5,-0.5\nL2,,7\nL3,1250.25,\n",
    "TASSEL": "<Trait> yield yield\n<Header name=env> Évora 2024\nL1 4.5 -0.5\nL2 -999 7\nL3 1250.25 NA\n",
    **{f"missing as {word!r}": LONG.replace("NA", word) for word in ["", ".", "-", "n/a", "NaN", "#N/A", "NULL", "?"]},
}


@pytest.mark.parametrize("way", SAVED)
def test_as_people_save_a_field_book(read, way):
    assert records(read(SAVED[way]), "yield") == RECORDS


@pytest.mark.parametrize("plots, rows", [("12", 2), ("11", 4)])
def test_traits_in_rows_are_joined_only_where_plots_can_be_told_apart(read, plots, rows):
    text = "".join(f"L1,{plot},yield,{y}\nL1,{plot},height,{y}0\n" for plot, y in zip(plots, [4, 5]))
    table = read("line,plot,trait,value\n" + text)
    assert len(table) == rows
    assert (table["yield"].dropna().tolist(), table["height"].dropna().tolist()) == ([4, 5], [40, 50])


def test_workbook(read, tmp_path):
    table = pd.DataFrame(RECORDS, columns=["Variety", "Trial", "yield"]).replace("2024", 2024)
    table.to_excel(tmp_path / "field.xlsx", index=False, startrow=3, startcol=1)
    assert records(gp.read_phenotypes(tmp_path / "field.xlsx")) == RECORDS


def test_merged_cells_and_side_notes(tmp_path):
    table = pd.DataFrame(RECORDS, columns=["line", "env", "yield"]).set_index(["env", "line"])
    table.assign(**{"": ["", "lodged", "", ""]}).to_excel(tmp_path / "field.xlsx")
    assert records(gp.read_phenotypes(tmp_path / "field.xlsx")) == RECORDS


def test_details_above_a_table_of_two_columns(read):
    assert records(read("Name,Ann\nTrial,2020\nline,y\nL1,4\nL2,5\n")) == [["L1", "all", 4], ["L2", "all", 5]]


def test_environments_in_columns(read):
    wide = "line,rep,Évora,2024\nL1,1,4.5,-0.5\nL2,1,,7\nL3,1,1250.25,\n"
    assert records(read(wide, env_columns="all")) == records(read(wide, env_columns=["2024", "Évora"])) == RECORDS
    with pytest.raises(gp.InputError, match="several traits.*--trait.*--env-columns"):
        records(read(wide))
    assert [env for _, env, _ in records(read(wide.replace("Évora", "2023")))] == ["2023", "2023", "2024", "2024"]
    with pytest.raises(gp.InputError, match="no trait 'seed'"):
        records(read("line,seed_length,seed_width\nL1,1,2\nL2,2,3\n"), "seed")


def test_environment_of_several_columns(read):
    text = "gid,site,year,rep,yield\nL1,A,2023,1,1\nL1,A,2023,2,2\nL1,A,2024,1,3\nL2,B,2024,1,4\n"
    trial = gp.Trial(GENO, read(text))
    assert list(trial.records["env"]) == ["A_2023", "A_2023", "A_2024", "B_2024"]
    assert list(trial.records["rep"]) == [1, 2, 1, 1] and "'site' and 'year'" in trial.notes[0]
    assert list(gp.Trial(GENO, read(text), line="gid", env="year").envs) == ["2023", "2024"]
    assert list(gp.Trial(GENO, read(text, env="none")).envs) == ["all"]
    with pytest.raises(gp.InputError, match="two environments one name"):
        read("line,site,year,y\nL1,a_b,c,1\nL2,a,b_c,2\n", env="site,year")


def test_an_ambiguous_number_names_the_option(read):
    text = 'line,yield\nL1,"1,234"\nL2,987\n'
    with pytest.raises(gp.InputError, match="'1,234'.*--decimal"):
        records(read(text))
    assert [records(read(text, decimal=mark))[0][2] for mark in ".,"] == [1234, 1.234]
    settled = read("line;yield;moisture\nL1;1.234;12,5\nL2;987;13\n")
    assert settled["yield"][0] == 1234 and "read '1.234' in 'yield' as 1234" in settled.attrs["notes"][0]


def test_zero_is_missing_in_a_fam_of_cases_and_controls(read):
    def values(*written):
        return list(
            read("".join(f"0 L{at} 0 0 1 {each}\n" for at, each in enumerate(written)), "a.fam")["phenotype"].dropna()
        )

    assert values(1, 0, 2, -9) == [1, 2]
    assert values(1, 0, 1) == [1, 0, 1] and values(1, 0, 2, 3) == [1, 0, 2, 3]


def test_minus_nine_is_missing_in_a_fam_and_elsewhere_only_if_declared(read):
    fam = "0 L1 0 0 1 4.1\n0 L2 0 0 1 -9\n0 L3 0 0 2 5.0\n0 L4 0 0 2 NA\n"
    assert records(read(fam, "a.fam")) == [["L1", "all", 4.1], ["L3", "all", 5]]
    assert records(read(fam.replace("\n", " 7\n"), "b.fam"), "phenotype") == [["L1", "all", 4.1], ["L3", "all", 5]]
    text = "line,y\nL1,4.1\nL2,-9\nL3,5.0\n"
    with pytest.warns(gp.DataWarning, match="looks like a code.*--missing=-9"):
        assert len(records(read(text))) == 3
    assert len(records(read(text, missing=-9))) == 2
    assert read("line,y\nL1,-11.5\nL2,-9\nL3,5.0\n").attrs["notes"] == []


def test_the_header_of_a_psam_is_no_comment(read):
    pheno = read("##by hand\n#IID\tPOP\ty\nL1\tnorth\tnan\nL2\tsouth\t4.5\nL3\tsouth\t-9\nL4\tx\t3\n", "a.psam")
    assert pheno.dropna()[["line", "y"]].values.tolist() == [["L2", 4.5], ["L4", 3]] and len(pheno) == 4


def test_notes_of_several_lines_in_a_large_file(read):
    note = "tall,\n" * 50 + "lodged"
    text = "line,y,note\n" + "".join(f'L{at},{at}.5,"{note}"\n' for at in range(12_000))
    pheno = read(text)
    assert list(pheno["y"]) == [at + 0.5 for at in range(12_000)] and set(pheno["note"]) == {note}
    with pytest.raises(gp.InputError, match=f"row {2 + 51 * 9000}: .*stray quotation mark"):
        read(text.replace('lodged"\nL9001,', "lodged\nL9001,"))
    for rows in [300, 300_000]:
        with pytest.raises(gp.InputError, match="row 302: .*stray quotation mark"):
            read("line,y\n" + "L1,1\n" * 300 + 'L2,"2\n' + "L3,3\n" * rows)


@pytest.mark.parametrize("mark", ".,")
def test_plain_cells_read_as_they_do_beside_an_odd_one(mark):
    cells = [cell.replace(".", mark) for cell in ["1.", ".5", "+2e3", "-1.25E-2", "007", "NA", "", "-9", "-9.0", "-"]]
    expected = [1, 0.5, 2000, -0.0125, 7, *[np.nan] * 5]
    for more, values in [([], []), (["−4", "N/A"], [-4, np.nan])]:
        np.testing.assert_array_equal(to_numbers(pd.DataFrame({"y": cells + more}), missing=-9)["y"], expected + values)
    for odd in ["1-2", "e5", "1_0", "inf", f"1{mark}2{mark}3"]:
        with pytest.raises(gp.InputError, match=f"row 10: '{odd}'"):
            to_numbers(pd.DataFrame({"y": [*cells, odd]}))


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_cells_of_a_table_are_those_that_were_written(tmp_path, quoting):
    rng, pool = np.random.default_rng(0), ["a", "", "b,c", '5" tall', '"', "x\ny", "é" * 40, "long, " * 20 + "note"]
    rows = [[f"L{at}", *rng.choice(pool, 3).tolist()] for at in range(400)]
    with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, quoting=quoting).writerows([["line", "a", "b", "c"], *rows])
        file.write('L400,5" tall, "b,c" ,\n' if quoting else "")  # as it is typed, and no program writes it
    assert read_table(tmp_path / "t.csv").values.tolist() == rows + [["L400", '5" tall', "b,c", ""]] * quoting


def test_names_are_text(read):
    names = ["007", "7", "1E5", "1.10", "NA", "None"]
    pheno = read("line,parent1,y\n" + "".join(f"{name},{name},{at}\n" for at, name in enumerate(names)))
    trial = gp.Trial(pd.DataFrame({"m1": [0, 1, 2] * 2}, names), pheno)
    assert list(trial.records.sort_values("y")["line"]) == list(pheno["parent1"]) == names


@pytest.mark.parametrize(
    "text, message",
    [
        ("line,y\nL1,1\n\n,2\n", "field.csv, row 4: 'line' is blank"),
        ("line,env,y\nL1,E1,1\nL2,,2\n", "'L2' have no environment"),
        ("line,env,y\nL1,E1,1\nL2,E1", "row 3: 2 cells where 3"),
        ("line,y\nL1,1\nL2,2,5\nL3,4\n", "row 3: 3 cells where 2"),
        ('line,y,note\nL1,1,"tall\nL2,2,short\n', "row 2.*quotation mark"),
        ("L1,4.5\nL2,5\n", "Add a header row"),
        ("line,y,y\nL1,1,2\n", "more than one column called 'y'"),
        ("line,y\nL1,1\nL2,about 5\nL3,2\n", "field.csv, line L2: 'about 5'"),
        ("line,y\nL1,3\nL2,3\nL9,4\n", "'y' is constant"),
        ("line,y\nL1,NA\nL9,4\n", "no genotyped line has a value"),
        ("line,Yeild\nL1,3\nL2,4\n", "no trait 'y' in .*field.csv"),
        ("line,y\nl1,3\nL-2,4\n", r"'L1', 'L2', 'L3'.*field.csv \('L-2', 'l1'\).*'L-2' and 'L2'; 'l1' and 'L1'"),
        ("line,code,y\na,L1,3\nb,L2,4\n", "'code' does hold genotyped lines"),
        ("line,y\n", "no rows below"),
    ],
)
def test_bad_records_get_a_message(read, text, message):
    with pytest.raises(gp.InputError, match=message):
        records(read(text), "y")


def test_join_is_by_name_and_tells_what_it_leaves_out():
    pheno = pd.DataFrame({"line": ["L3", "L1", "L9", "L2"], "env": ["E1", "E1", "E1", "E2"], "y": [3, 1, 9, None]})
    trial, shuffled = gp.Trial(GENO, pheno), gp.Trial(GENO[::-1], pheno[::-1])
    assert trial.records.equals(shuffled.records) and list(trial.y) == [1, 3] and "L2" in trial.lines
    for words in ["1 record with no value", "1 line with no genotype: 'L9'", "1 environment with no usable record"]:
        assert words in " ".join(trial.notes)
    assert pheno.attrs == {} and list(pheno) == ["line", "env", "y"]
    alike = gp.Trial(GENO, pheno.assign(env=["Ames", "AMES", "E1", "E1"]))
    assert "nearly the same" in " ".join(alike.notes)


def test_a_trait_is_found_without_its_unit_and_a_warning_points_here():
    pheno = pd.DataFrame({"line": ["L1", "L2", "L9"], "Yield (kg/ha)": [1, 2, 3], "Height [cm]": [4, 5, 6]})
    with pytest.warns(gp.DataWarning) as caught:
        assert gp.Trial(GENO, pheno, "yield").trait == "Yield (kg/ha)"
    assert {warning.filename for warning in caught} == {__file__}
    with pytest.raises(gp.InputError, match="no trait 'yield'"):
        gp.Trial(GENO, pheno.assign(**{"Yield (bu/ac)": 1}), "yield")


def test_a_users_own_table():
    geno, y = GENO.set_axis([7, 8, 9]), [1.0, 2.0, 4.0]
    for pheno in [
        pd.DataFrame({"line": [7, 8, 9], "y": y}),
        pd.DataFrame({"ID": [7.0, 8.0, 9.0], "y": ["1", " 2,0", "4"]}),
        pd.DataFrame({"y": pd.array(y, "Float64"), "x": pd.Categorical(["7", "8", "9"])}),
        pd.DataFrame({"y": y}, index=["7", "8", "9"]),
        pd.Series(y, pd.Index([7, 8, 9], name="taxa")),
    ]:
        trial = gp.Trial(geno, pheno)
        assert (list(trial.records["line"]), list(trial.y)) == (["7", "8", "9"], y)
    with pytest.raises(gp.InputError, match="infinite for '8'"):
        gp.Trial(geno, pd.DataFrame({"line": [7, 8], "y": [1, np.inf]}))
    with pytest.raises(gp.InputError, match="must be a DataFrame"):
        gp.Trial(geno, "field.csv")


def test_formulas_stay_text_and_come_back(tmp_path):
    names = ["=SUM(A1)", "+1+1", "-2+3", "@cmd", "'=x", "'tis", "<b>x</b>"]
    write_table(pd.DataFrame({"line": pd.Categorical(names), "=y": -np.arange(1, 8) / 2}), tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert not any(cell[0] in "=+-@" for cell in [*header, *(row[0] for row in rows)])
    assert [float(row[1]) for row in rows] == list(to_numbers(read_table(tmp_path / "out.csv"), ["=y"])["=y"])
    assert read_names(tmp_path / "out.csv") == list(gp.read_phenotypes(tmp_path / "out.csv")["line"]) == names


@pytest.mark.parametrize("way", ["plain", "titles", "TASSEL", "traits in rows", "gzip", "Unicode text"])
def test_a_garbled_file_never_gives_a_traceback(read, way):
    rng, whole, refused = np.random.default_rng(0), SAVED[way], 0
    whole = whole if isinstance(whole, bytes) else whole.encode()
    for _ in range(30):
        at, noise = rng.integers(len(whole)), rng.choice(list(b'\0\xff\n\t ,;"#-9eZ'), rng.integers(4))
        try:
            trial = gp.Trial(
                GENO, read(whole[:at] + bytes(noise.tolist()) + whole[at + rng.integers(1, 40) :]), "yield"
            )
        except gp.InputError:
            refused += 1
        else:
            assert np.isfinite(trial.y).all()
    assert refused > 5


@pytest.mark.parametrize(
    "name, size",
    {
        "pheno_tassel_trait.txt": (301, 301, 1, 3),
        "pheno_tassel_phenotype.txt": (563, 284, 2, 6),
        "pheno_gapit_wide.txt": (301, 301, 1, 3),
        "pheno_rice_wide.txt": (413, 413, 1, 37),
        "pheno_breedbase.csv": (600, 235, 6, 63),
    }.items(),
)
def test_sample_has_its_stated_size(shared, name, size):
    """Rows, lines, environments, and columns of numbers: traits, and any covariate or second ID."""
    pheno = gp.read_phenotypes(shared / "formats" / name)
    numbers = pheno.select_dtypes("number").filter(regex=r"\|CO" if "breedbase" in name else ".")
    assert (len(pheno), pheno["line"].nunique(), len(set(pheno.get("env", [0]))), numbers.shape[1]) == size
    assert numbers.min(axis=None) > -999


@pytest.mark.parametrize(
    "folder, trait, size",
    [
        ("wheat599", None, (2396, 4)),
        ("maize_drops", "grain_yield", (7517, 41)),
        ("rice_inia_japonica", "GY", (1151, 5)),
        ("potato4x", None, (5969, 43)),
        ("rice44k", "protein_content", (393, 1)),
        ("mice", "Obesity_BMI", (1814, 1)),
    ],
)
def test_real_trial(shared, folder, trait, size):
    data = shared / "data" / folder
    geno = gp.clean(gp.read_genotypes(min(data.glob("geno.*"))), min_maf=0)
    trial = gp.Trial(geno, gp.read_phenotypes(data / "pheno.csv"), trait)
    assert (len(trial.y), len(trial.envs)) == size
    assert folder != "wheat599" or (geno.shape, geno.ploidy) == ((599, 1279), 1)


@pytest.mark.filterwarnings("error::pandas.errors.PerformanceWarning")
def test_a_field_book_of_many_traits_raises_no_warning_of_pandas(tmp_path):
    simulated = gp.simulate(lines=20, markers=50, envs=1)
    traits = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 150)), simulated.genotypes.lines).add_prefix("t")
    traits.to_csv(tmp_path / "book.csv")
    trial = gp.Trial(simulated.genotypes, gp.read_phenotypes(tmp_path / "book.csv"), "t149")
    np.testing.assert_allclose(trial.y, traits["t149"][trial.records["line"]])


def test_genotypes_in_the_place_of_records_are_named(tmp_path):
    gp.write_genotypes(gp.simulate(lines=20, markers=50).genotypes, tmp_path / "lines.vcf.gz")
    with pytest.raises(gp.InputError, match="lines.vcf.gz holds genotypes, not field records"):
        gp.read_phenotypes(tmp_path / "lines.vcf.gz")


def test_a_trait_typed_in_two_cases_is_one_unless_a_plot_has_both(read):
    table = "line,trait,value\nL1,Yield,1\nL2,yield,2\nL3,YIELD,4\n"
    assert read(table).to_dict("list") == {"line": ["L1", "L2", "L3"], "Yield": [1, 2, 4]}
    assert read("line,trait,value\nL1,P,1\nL1,p,2\n").to_dict("list") == {"line": ["L1"], "P": [1], "p": [2]}
    with pytest.raises(gp.InputError, match="field.csv, row 3: 'trait' is blank"):
        read(table.replace("yield", ""))


FAMILY = {
    "line": ["a", "b", "c", "d"],
    "parent1": ["", "", "a", "a"],
    "parent2": ["", "", "b", "c"],
    "sex": list("MFFM"),
}


@pytest.mark.parametrize(
    "columns",
    [
        {"line": "Tag", "sex": "Sex", "parent1": "Sire ID", "parent2": "Dam ID"},
        {"sex": "sex", "parent2": "Pollen parent", "parent1": "Seed parent", "line": "Genotype"},
        {"line": "Tier", "parent1": "Vater", "parent2": "Mutter", "sex": "Geschlecht"},
    ],
)
def test_a_pedigree_s_parents_are_found_among_other_columns(columns):
    A = pedigree_relationship(pd.DataFrame(FAMILY)[list(columns)].rename(columns=columns))
    assert A.loc["d", ["a", "b", "c", "d"]].tolist() == [0.75, 0.25, 0.75, 1.25] and len(A) == 4


def test_a_pedigree_whose_parents_are_in_doubt_is_refused():
    table = pd.DataFrame(FAMILY)[["line", "sex", "parent1", "parent2"]].set_axis(
        ["Tier", "G", "Vater", "Mutter"], axis=1
    )
    with pytest.raises(gp.InputError, match="which of 'Tier', 'G', 'Vater', 'Mutter' are the parents"):
        pedigree_relationship(table)


def test_a_matrix_may_be_named_in_its_header_alone(tmp_path):
    (tmp_path / "K.csv").write_text("b,a\n2,0.5\n0.5,1\n")
    assert labelled_matrix(read_table(tmp_path / "K.csv")).to_dict() == {
        "b": {"b": 2, "a": 0.5},
        "a": {"b": 0.5, "a": 1},
    }


def test_a_slip_of_the_decimal_point_or_the_unit_is_noted():
    simulated = gp.simulate(lines=40, markers=50, envs=3)
    pheno = simulated.phenotypes

    def doubts(factor):
        notes = gp.Trial(simulated.genotypes, pheno.assign(y=pheno["y"] * factor)).notes
        return [note for note in notes if note.endswith("?")]

    (slip,), (unit,) = doubts(np.where(pheno.index == 47, 10, 1)), doubts(np.where(pheno["env"] == "E3", 10, 1))
    assert f"for {pheno['line'][47]!r} in 'E2'" in slip and "as widely in 'E3'" in unit
    assert not doubts(np.where(pheno["env"] == "E3", 3, 1))


def test_a_trait_among_the_markers_is_refused_but_a_marker_of_its_name_is_not():
    both = GENO.rename_axis("line")
    with pytest.raises(gp.InputError, match="'m1' is both the trait and a marker"):
        gp.Trial(both, both, "m1")
    assert gp.Trial(both, both.assign(m1=[1, 0, 2]), "m1").y.tolist() == [1, 0, 2]


def test_environments_under_an_unknown_name_are_pointed_out():
    simulated = gp.simulate(lines=20, markers=30, envs=3)
    pheno = simulated.phenotypes.rename(columns={"env": "Farm"})
    assert "differ in 'Farm' count as replicates" in gp.Trial(simulated.genotypes, pheno).notes[-1]
    for env in ["Farm", "none"]:
        assert not gp.Trial(simulated.genotypes, pheno, env=env).notes
    years = pheno.assign(env=np.where(pheno["Farm"] == "E3", "B", "A"), year=2020 + (pheno["Farm"] == "E2"))
    assert "differ in 'year'" in gp.Trial(simulated.genotypes, years).notes[-1]
    assert not gp.Trial(simulated.genotypes, years, env=["env", "year"]).notes


def test_hybrids_without_their_option_are_told_of_it():
    pheno = pd.DataFrame({"line": ["H1", "H2"], "female": ["L1", "L2"], "male": "L3", "y": [1.0, 2.0]})
    with pytest.raises(gp.InputError, match="--parents female,male"):
        gp.Trial(GENO, pheno)


def test_names_may_be_typed_on_one_row(tmp_path):
    (tmp_path / "names.txt").write_text("L1, L2, Big Al\n")
    assert read_names(tmp_path / "names.txt") == ["L1", "L2", "Big Al"]


@pytest.mark.parametrize("shape", [{"envs": 2}, {"envs": 5, "missing": 0.2}, {"envs": 3, "replicates": 2}])
def test_an_environment_of_line_means_is_refused(shape):
    simulated = gp.simulate(lines=40, markers=50, **shape)
    means = simulated.phenotypes.groupby("line")["y"].mean().round(1).reset_index().assign(env="Overall")
    with pytest.raises(gp.InputError, match="'Overall' is the mean of the others"):
        gp.Trial(simulated.genotypes, pd.concat([simulated.phenotypes, means]))


@pytest.mark.parametrize("noise", [0, 0.01, 0.05, 0.2])
def test_environments_that_all_agree_are_no_summary(noise):
    geno, rng = gp.simulate(lines=12, markers=50).genotypes, np.random.default_rng(0)
    pheno = pd.DataFrame({"line": np.tile(geno.lines, 6), "env": np.repeat(list("abcdef"), 12)})
    assert len(gp.Trial(geno, pheno.assign(y=np.tile(np.arange(12) / 3, 6) + rng.normal(0, noise, 72))).envs) == 6


def test_zeros_for_lost_plots_and_a_file_pasted_twice_are_noted():
    simulated = gp.simulate(lines=40, markers=50)
    geno, pheno = simulated.genotypes, simulated.phenotypes
    assert "3 values of 0, far below" in gp.Trial(geno, pheno.assign(y=pheno["y"].where(pheno.index > 2, 0))).notes[0]
    assert "kept 120 records identical" in gp.Trial(geno, pd.concat([pheno, pheno])).notes[0]
    assert not gp.Trial(geno, pheno.assign(y=np.arange(120) % 5)).notes
