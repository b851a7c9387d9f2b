"""How long a user waits for the widgets on the wheat example, timed in JupyterLab under Chromium.

Needs the dev extra, and chromium on the PATH. Each time runs from the key press to the new chart on the page, by
the clock. A redraw is the median of five.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from common import absent, row

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from browser import CHROMIUM, Notebook, chromium, new_page, server

STOPWATCH = """() => {
    let start;
    addEventListener("keydown", (event) => event.key == "Enter" && (start = performance.now()), true);
    window.waited = null;
    new MutationObserver((changes, observer) => {
        const added = changes.flatMap((change) => [...change.addedNodes]);
        const drawn = added.some((node) => node.querySelector?.("svg.marks"));
        if (!start || !drawn) return;
        window.waited = (performance.now() - start) / 1000;
        observer.disconnect();
    }).observe(document.body, { childList: true, subtree: true });
}"""
CONTROLS = {
    "sweep": ("threshold", [0.9, 0.8, 0.7, 0.85, 0.75]),
    "predictions": ("top", [10, 15, 25, 30, 20]),
    "data": ("min_maf", [0.05, 0.1, 0.15, 0.2, 0.25]),
    "shrinkage": ("h2", [0.1, 0.2, 0.4, 0.6, 0.8]),
}


def timed(page, action, *arguments):
    page.evaluate(STOPWATCH)
    outcome = action(*arguments)
    return page.wait_for_function("window.waited").json_value(), outcome


def line(job, taken, target):
    row(job, "wheat", taken, through="widget", within=target)


if not CHROMIUM:
    sys.exit(absent("chromium is not on the PATH"))
with tempfile.TemporaryDirectory() as folder, chromium() as browser, server(Path(folder)) as address:
    page = new_page(browser)
    notebook = Notebook(page, address)
    for job in ["First curve, in a new kernel of gplit lab", "First curve of a second widget"]:
        taken, widget = timed(page, notebook.open, "gp.widgets.sweep()")
        line(job, taken, 2)
        widget.drawn()
    for name, (control, values) in CONTROLS.items():
        widget = widget if name == "sweep" else notebook.open(f"gp.widgets.{name}()").drawn()
        times = [timed(page, widget.drawn().type, control, str(value))[0] for value in values]
        line(f"Redraw `{name}` for a new `{control}`", statistics.median(times), 0.2)
