"""Cleaning and kinship, against plink2 and GEMMA. All start from the same PLINK files, and reading them is counted.

plink2 writes the list of markers kept, or the kinship in binary. GEMMA writes the kinship as text, having no other way.
"""

import tempfile
from pathlib import Path

from common import best, command, measure, plink2, program, row, share_of_peak, size  # isort: skip

import numpy as np
from inputs import correlation, genotypes, overlap
from scipy.linalg.blas import dsyrk

import gplit as gp


def cleaning(folder, path, flags, data):
    ours = measure(lambda: gp.clean(gp.read_genotypes(path), min_maf=0.1).markers)
    theirs = plink2(*flags, "--geno", 0.5, "--mind", 0.5, "--maf", 0.1, "--write-snplist", folder=folder)
    agreement = overlap(ours.result, (folder / "peer.snplist").read_text().split()) if theirs else ""
    row("Read and clean", data, ours, {"plink2": theirs}, agreement)


def kinship(folder, path, flags, data):
    ours, agreement = measure(lambda: gp.kinship(gp.read_genotypes(path)).to_numpy()), ""
    peers = {"plink2": plink2(*flags, "--maf", 1e-9, "--make-rel", "meanimpute", "square", "bin", folder=folder)}
    if peers["plink2"]:
        agreement = f"{correlation(ours.result, np.fromfile(folder / 'peer.rel.bin'))} with plink2's"
    if path.suffix == ".bed" and program("gemma"):
        (folder / "trait").write_text("1\n" * len(ours.result))
        peers["GEMMA"] = best(
            "gemma",
            *["-bfile", "set", "-p", "trait", "-gk", "2", "-miss", "1", "-maf", "0", "-o", "peer"],
            folder=folder,
        )
    row("Read, and kinship", data, ours, peers, agreement)


def kinship_alone(path, data):
    geno = gp.read_genotypes(path)
    ours = measure(lambda: gp.kinship(geno).shape)
    X = np.asfortranarray(np.nan_to_num(geno.dosages()))
    rate = share_of_peak(len(X) * X.size, ours)
    row("Kinship", data, ours, {"dsyrk alone": measure(lambda: dsyrk(1.0, X).shape)}, rate, bare=True)


def race(folder, lines, markers, fractional=False):
    geno = genotypes(lines, markers, fractional)
    path, flags, data = folder / "set.bed", ["--bfile", "set"], size(geno) + ", fractional" * fractional
    gp.write_genotypes(geno, folder / "set.vcf" if fractional else path)
    del geno
    if fractional:
        if not program("plink2"):
            return
        command("plink2", "--vcf", "set.vcf", "dosage=DS", "--out", "set", folder=folder)
        path, flags = folder / "set.pgen", ["--pfile", "set"]
    cleaning(folder, path, flags, data)
    kinship(folder, path, flags, data)
    kinship_alone(path, data)


if __name__ == "__main__":
    for shape in [(300, 5_000), (2_000, 30_000), (60, 500_000), (4_000, 1_000), (500, 20_000, True)]:
        with tempfile.TemporaryDirectory() as scratch:
            race(Path(scratch), *shape)
