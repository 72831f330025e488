import ast
import shutil
import subprocess
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import resolve_name
from pathlib import Path

import pytest

import ragged as rg

PACKAGE = Path(rg.__file__).parent

# From the top down. A module may import only from its own entry and those after it.
LAYERS = [
    "__main__",
    "_cli",
    "paddle",
    "_io",
    "_files",
    "_text",
    "_ops",
    "_operands",
    "_construct",
    "_tensor",
    "_numpy_advice",
    "_elementwise",
    "_indexing",
    "_keys",
    "_ragged_index",
    "_selection",
    "_parts",
    "_repr",
    "_nested",
    "_columns",
    "_no_items",
    "_casting",
    "_backend",
    "_dtypes",
    "_alignment",
    "_lod",
    "_validation",
    "_segments",
    "_config",
    "_arguments",
    "_core",
    "_errors",
    "_types",
    "_version",
    "_build_check",
]


def python(code, cwd):
    return subprocess.run([sys.executable, *code], cwd=cwd, capture_output=True, text=True)


def imported_modules(source, package):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def imports_of(path):
    package = ".".join(path.parent.relative_to(PACKAGE.parent).parts)
    return imported_modules(path.read_text(encoding="utf-8"), package)


@pytest.mark.parametrize(
    "source",
    [
        "import ragged._ops",
        "from ragged import _ops",
        "from .. import _ops",
        "from .._ops import x",
    ],
)
def test_every_form_of_import_is_seen(source):
    (name,) = imported_modules(source, "ragged._backend")
    assert name.split(".")[:2] == ["ragged", "_ops"]


@pytest.mark.parametrize(
    "layer",
    sorted({p.relative_to(PACKAGE).parts[0] for p in PACKAGE.rglob("*.py")} - {"__init__.py"}),
)
def test_imports_point_down(layer):
    paths = [PACKAGE / layer] if layer.endswith(".py") else (PACKAGE / layer).rglob("*.py")
    names = {name for path in paths for name in imports_of(path)}
    imported = {name.split(".")[1] for name in names if name.startswith("ragged.")}
    assert imported <= set(LAYERS[LAYERS.index(layer.removesuffix(".py")) :])


def test_import_needs_only_numpy(tmp_path):
    code = (
        "import sys, numpy; before = set(sys.modules); import ragged; "
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    )
    loaded = set(python(["-c", code], tmp_path).stdout.split()) - sys.stdlib_module_names
    assert {name for name in loaded if "cython" not in name} - {"numpy"} == {"ragged"}


def test_an_unbuilt_checkout_says_how_to_build(tmp_path):
    compiled = shutil.ignore_patterns(*(f"*{suffix}" for suffix in EXTENSION_SUFFIXES))
    shutil.copytree(PACKAGE, tmp_path / "ragged", ignore=compiled)
    # Without site-packages, an editable install cannot supply the missing module.
    assert "pip install -e ." in python(["-S", "-c", "import ragged"], tmp_path).stderr


def test_bfloat16_can_be_named_before_ml_dtypes_is_imported(tmp_path):
    code = "import ragged; print(ragged.tensor([[1]]).astype('bfloat16').dtype)"
    assert python(["-c", code], tmp_path).stdout.strip() == "bfloat16"
