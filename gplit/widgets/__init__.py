"""Widgets for JupyterLab, each opened by one call, such as `gp.widgets.sweep()`. They load on first use."""

from importlib import import_module
from typing import Any

_HOMES = {
    "data": "data_widget.DataWidget",
    "sweep": "sweep_widget.SweepWidget",
    "methods": "methods_widget.MethodsWidget",
    "setting": "setting_widget.SettingWidget",
    "predictions": "predictions_widget.PredictionsWidget",
    "design": "design_widget.DesignWidget",
    "schemes": "lessons.SchemesWidget",
    "shrinkage": "lessons.ShrinkageWidget",
    "sketch": "lessons.SketchWidget",
    "app": "page.App",
}

__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        module, kind = _HOMES[name].split(".")
        return getattr(import_module(f"gplit.widgets.{module}"), kind)
    raise AttributeError(f"module 'gplit.widgets' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
