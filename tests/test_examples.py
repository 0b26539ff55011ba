"""Everything that a reader might copy runs: docs pages, notebooks, studies and TOML files."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXPERIMENTS = ROOT / "experiments"


def each(name, paths):
    return pytest.mark.parametrize(name, sorted(paths), ids=lambda path: path.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def python(folder, *arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@each("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles}


@pytest.mark.slow
@each("page", (page for page in PAGES if blocks(page, "python")))
def test_page(page, tmp_path, outside_file):
    code = "\n".join(blocks(page, "python"))
    if "HYBRID_JAX_DATA" in code:
        outside_file("data")
    python(tmp_path, "-c", code)


@pytest.mark.slow
@each("notebook", ROOT.glob("notebooks/*.ipynb"))
def test_notebook(notebook, tmp_path, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    monkeypatch.setenv("HYBRID_JAX_QUICK", "1")
    monkeypatch.delenv("MPLBACKEND")
    run = nbclient.execute(nbformat.read(notebook, as_version=4), cwd=str(tmp_path))
    outputs = [output for cell in run.cells for output in cell.get("outputs", [])]
    assert any("image/png" in str(output) for output in outputs), "it shows no figure"


@pytest.mark.slow
@each("study", EXPERIMENTS.glob("*.py"))
def test_study(study, tmp_path):
    python(tmp_path, study, "--quick", "--out", "out")
    assert any((tmp_path / "out").iterdir())


@pytest.mark.slow
def test_benchmark(tmp_path):
    python(tmp_path, EXPERIMENTS / "benchmark", "--quick", "--only", "scaling", "--out", ".")
    assert "µs" in (tmp_path / "benchmark.md").read_text("utf-8")


@pytest.mark.slow
@each("file", EXPERIMENTS.glob("*.toml"))
def test_toml_file(file, tmp_path):
    python(tmp_path, "-m", "hybrid_jax", "run", shutil.copy(file, tmp_path), "--out", "out")
    assert (tmp_path / "out" / f"{file.stem}.png").exists()
