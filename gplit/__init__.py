"""Genomic prediction for breeders. Each public name is imported on first use, so `import gplit` is instant."""

from importlib import import_module
from typing import Any

_HOMES = {
    "DataWarning": "data.errors",
    "InputError": "data.errors",
    "Genotypes": "data.genotypes",
    "clean": "data.cleaning",
    "kinship": "data.kinship",
    "as_genotypes": "data.genotypes",
    "read_genotypes": "data.reading",
    "write_genotypes": "data.writing",
    "read_phenotypes": "data.phenotypes",
    "Trial": "data.trial",
    "qc": "data.quality",
    "labelled_matrix": "data.relationships",
    "pedigree_relationship": "data.pedigree",
    "all_crosses": "data.hybrids",
    "hybrids": "data.hybrids",
    "sweep": "studies.sweep",
    "MixedModel": "mixed.model",
    "cross_validate": "validation.cross_validation",
    "load_model": "regressors.loading",
    "example_files": "data.examples",
    "load_example": "data.examples",
    "wheat_pedigree": "data.examples",
    "simulate": "data.simulator",
    "select_panel": "studies.panel",
    "compare": "studies.compare",
    "sweep_setting": "studies.settings",
    "select_training_set": "design.training_set",
    "optimise": "design.optimiser",
    "pareto_front": "design.pareto",
    "Choose": "design.sets",
    "Booleans": "design.sets",
    "Reals": "design.sets",
    "MethodModel": "regressors.model",
}
_PACKAGES: list[str] = ["reducers", "regressors", "widgets"]

__all__ = [*_HOMES, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"gplit.{_HOMES[name]}"), name)
    if name in _PACKAGES:
        return import_module(f"gplit.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("gplit")
    raise AttributeError(f"module 'gplit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
