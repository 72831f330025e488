import importlib

import pytest

import ragged as rg


@pytest.fixture
def nn(torch):
    torch.manual_seed(0)
    return torch.nn


@pytest.fixture
def checkpoints(torch):
    return importlib.import_module("torch.utils.checkpoint")


@pytest.fixture
def make(torch):
    """Builds a tensor of random torch values, between 0.1 and 0.9."""
    generator = torch.Generator().manual_seed(0)

    def build(lengths, *item_shape, dtype=torch.float64, **options):
        lod = rg.LoD.from_lengths(lengths, **options)
        values = torch.rand(lod.num_items, *item_shape, generator=generator, dtype=dtype)
        return rg.RaggedTensor(values * 0.8 + 0.1, lod)

    return build
