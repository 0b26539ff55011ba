"""Everything that a reader might copy runs: docs pages, notebooks, studies and TOML files."""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hybrid_jax.cli.main import execute

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXPERIMENTS = ROOT / "experiments"


def each(name, paths):
    return pytest.mark.parametrize(name, sorted(paths), ids=lambda path: path.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.fixture
def script(tmp_path, monkeypatch):
    """Run a file as a program in an empty folder. This process has already paid for the imports."""

    def run(path, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [str(path), *arguments])
        runpy.run_path(str(path), run_name="__main__")

    return run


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
def test_page(page, script, tmp_path, outside_file):
    code = "\n".join(blocks(page, "python"))
    if "HYBRID_JAX_DATA" in code:
        outside_file("data")
    (tmp_path / "page.py").write_text(code, "utf-8")
    script(tmp_path / "page.py")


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
def test_study(study, script, tmp_path):
    script(study, "--quick", "--out", "out")
    assert any((tmp_path / "out").iterdir())


@pytest.mark.slow
def test_benchmark(tmp_path):
    options = ["--quick", "--only", "scaling", "--out", tmp_path]
    subprocess.run([sys.executable, EXPERIMENTS / "benchmark", *options], check=True)
    assert "µs" in (tmp_path / "benchmark.md").read_text("utf-8")


@pytest.mark.slow
@each("file", EXPERIMENTS.glob("*.toml"))
def test_toml_file(file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert execute(["run", shutil.copy(file, tmp_path), "--out", "out"]) == 0
    assert (tmp_path / "out" / f"{file.stem}.png").exists()
