import importlib

import pytest

from tests.transformers.models import tiny_model


@pytest.fixture
def rt(transformers):
    return importlib.import_module("ragged.transformers")


@pytest.fixture
def tiny(rt):
    return tiny_model
