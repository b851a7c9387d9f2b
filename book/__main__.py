"""Lay out the pages in a scratch folder, and have Quarto render them into docs/_site."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed

from book.links import faults
from book.pages import NOTEBOOKS, ROOT, run_notebook, stored_page
from book.reference import command_reference, python_reference

SITE = ROOT / "docs" / "_site"
MANUAL = (
    "files quality models validation study clusters reducers "
    "methods samplers design lab examples speed scale papers glossary"
)
CHAPTERS = {
    "data": "Data",
    "reducers": "Reducing markers",
    "mixed": "Mixed models",
    "validation": "Cross-validation",
    "regressors": "Prediction methods",
    "design": "Trial design",
    "studies": "Studies",
    "figures": "Charts and reports",
    "widgets": "Widgets",
    "cli": "The command line",
}


def address(source: Path) -> Path:
    """A source file's place in the site: without the numbers that order it."""
    top, *parts = source.relative_to(ROOT).parts
    place = Path(*["manual"] * (top == "docs"), *(re.sub(r"^\d+_", "", part) for part in parts))
    return place.with_suffix(".md") if place.suffix == ".ipynb" else place


def linked(text: str, source: Path) -> str:
    """Links between source files, as links between their pages."""

    def moved(link: re.Match[str]) -> str:
        target = (source.parent / link[1]).resolve()
        if not target.is_file():
            sys.exit(f"{source.relative_to(ROOT)} links to {link[1]}, which does not exist.")
        return f"](/{address(target).as_posix()}"

    return re.sub(r"\]\(([\w./-]+\.(?:ipynb|md|png|svg))(?=[)#])", moved, text)


def titled(text: str) -> str:
    """A page whose first heading and the quotation under it become its title and subtitle."""
    opening = re.match(r"# (.+)\n+((?:> .*\n)*)", text)
    assert opening, f"A page must open with a title: {text[:60]!r}"
    subtitle = " ".join(line[2:] for line in opening[2].splitlines())
    return f"---\ntitle: {json.dumps(opening[1])}\nsubtitle: {json.dumps(subtitle)}\n---\n\n{text[opening.end() :]}"


def settings(manual: list[Path]) -> dict[str, Any]:
    """Quarto's project file. The default theme and MathML need nothing from the network."""

    def section(title: str, sources: list[Path]) -> dict[str, Any]:
        return {"section": title, "contents": [address(source).as_posix() for source in sources]}

    def chapter(folder: str) -> list[Path]:
        return [path for path in NOTEBOOKS if address(path).parent.name == folder]

    contents = [
        "index.md",
        section("Tutorials", chapter("tutorials")),
        section("Manual", manual),
        *(section(title, chapter(folder)) for folder, title in CHAPTERS.items()),
        {"section": "Reference", "contents": ["python.md", "commands.md"]},
    ]
    sidebar = {"style": "docked", "search": True, "collapse-level": 1, "contents": contents}
    html = {"html-math-method": "mathml", "css": "style.css", "grid": {"body-width": "960px", "margin-width": "0px"}}
    return {
        "project": {"type": "website"},
        "website": {"title": "gplit", "sidebar": sidebar, "page-navigation": True},
        "format": {"html": html},
    }


def build() -> None:
    """Run the notebooks that have changed, and render everything."""
    if not (quarto := shutil.which("quarto")):
        sys.exit("Quarto is not on the PATH. Install it from quarto.org or conda-forge.")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    Parallel(-1)(delayed(run_notebook)(path) for path in NOTEBOOKS if not stored_page(path).exists())
    order = MANUAL.split()
    manual = sorted(ROOT.glob("docs/*.md"), key=lambda path: order.index(path.stem))
    pages = {address(path): linked(stored_page(path).read_text("utf-8"), path) for path in NOTEBOOKS}
    assert len(pages) == len(NOTEBOOKS), "Two notebooks in one folder differ only by their numbers."
    pages |= {address(path): linked(path.read_text("utf-8"), path) for path in manual}
    pages |= {Path("python.md"): python_reference(), Path("commands.md"): command_reference()}
    pictures = [path for top in ("nbs", "docs") for path in (ROOT / top).rglob("*.png") if SITE not in path.parents]
    files = {place: titled(text).encode() for place, text in pages.items()}
    files |= {address(path): path.read_bytes() for path in pictures}
    files |= {
        Path("style.css"): (ROOT / "book" / "style.css").read_bytes(),
        Path("_quarto.yml"): json.dumps(settings(manual)).encode(),
    }
    with tempfile.TemporaryDirectory() as scratch:
        for place, content in files.items():
            (scratch / place).parent.mkdir(exist_ok=True, parents=True)
            (scratch / place).write_bytes(content)
        subprocess.run([quarto, "render", "--log-level", "warning"], cwd=scratch, check=True)
        shutil.rmtree(SITE, ignore_errors=True)
        shutil.move(Path(scratch, "_site"), SITE)
    if found := faults(SITE):
        sys.exit("\n".join(found))
    print(f"{len(pages)} pages in {SITE}. To read them with search: python -m http.server -b 127.0.0.1 -d docs/_site")


if __name__ == "__main__":
    build()
