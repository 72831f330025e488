import shutil
import subprocess
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import ragged as rg

PACKAGE = Path(rg.__file__).parent


def python(code, cwd):
    return subprocess.run([sys.executable, *code], cwd=cwd, capture_output=True, text=True)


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


def test_a_torch_that_we_do_not_know_can_still_be_imported(tmp_path):
    (tmp_path / "torch/nn").mkdir(parents=True)
    for file in ("__init__.py", "nn/__init__.py"):
        (tmp_path / "torch" / file).touch()
    result = python(["-c", "import ragged, torch.nn; print('imported')"], tmp_path)
    assert result.stdout.strip() == "imported"
    assert "does not work with this torch" in result.stderr


def test_the_transformers_module_names_its_extra(tmp_path):
    code = "import sys; sys.modules['torch'] = None; import ragged.transformers"
    assert "needs the transformers extra" in python(["-c", code], tmp_path).stderr
