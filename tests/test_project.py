"""The manual's examples and links, and the order of the package's layers."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src/facefit"
# Each imports only from those before it.
LAYERS = """
    errors _util fields executors geometry pose schemes dataset _native images faces drawing cascade
    detection modelfile model formats results evaluation training tracking video live batch cli
""".split()  # noqa: SIM905
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_on_the_sample_photo_run_and_links_lead_somewhere(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = page.read_text(encoding="utf-8")
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        code = compile(example, page.name, "exec")
        if "tests/data" in example and "import facefit" in example:
            exec(code, {})
    for target in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / target).exists(), target


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_go_one_way():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for name in imported_names(path):
            if name.startswith("facefit.") and not layer.startswith("__"):
                assert LAYERS.index(name.split(".")[1]) <= LAYERS.index(layer), f"{path}: {name}"
