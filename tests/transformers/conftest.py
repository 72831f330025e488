import copy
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


@pytest.fixture
def pair(rt, tiny):
    def enabled_and_stock(*arguments, **settings):
        model = tiny(*arguments, **settings).eval()
        return rt.enable(copy.deepcopy(model)), model

    return enabled_and_stock


@pytest.fixture
def heads_of(transformers):
    def heads(family):
        if family not in transformers.CONFIG_MAPPING:
            pytest.skip("needs a newer transformers")
        auto = transformers.models.auto.modeling_auto
        names = {
            "MaskedLM": auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
            "CausalLM": auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
            "TokenClassification": auto.MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES,
            "SequenceClassification": auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES,
        }
        return [head for head in names if family in names[head]]

    return heads
