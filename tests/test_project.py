"""The manual's examples and links, and the order of the package's layers."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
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


def test_imports_go_one_way():
    text = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    order = [
        name for row in re.findall(r"^\| (`.*?) \|", text, re.MULTILINE) for name in re.findall(r"\w+", row)
    ]
    for path in (ROOT / "src/facefit").rglob("*.py"):
        layer = path.relative_to(ROOT / "src/facefit").parts[0].removesuffix(".py")
        imports = (
            node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ImportFrom)
        )
        for node in imports:
            if node.module.startswith("facefit.") and not layer.startswith("__"):
                assert order.index(node.module.split(".")[1]) <= order.index(layer), f"{path}: {node.module}"
