import importlib
import os

import pytest

from tests.transformers.models import tiny_model

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


@pytest.fixture
def rt(transformers):
    return importlib.import_module("ragged.transformers")


@pytest.fixture
def tiny(rt):
    return tiny_model
