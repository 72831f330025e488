"""Libraries that look through a batch or an output for dense tensors."""

import os
import subprocess
import sys
from functools import partial

import pytest

import ragged as rg

DDP = """
import sys, torch, ragged as rg
torch.distributed.init_process_group("gloo", "file://" + sys.argv[1], rank=0, world_size=1)
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.used, self.unused = torch.nn.Linear(1, 1), torch.nn.Linear(1, 1)
    def forward(self, x):
        return {"outputs": [self.used(x)]}
model = torch.nn.parallel.DistributedDataParallel(Model(), find_unused_parameters=True)
x = rg.from_lengths(torch.tensor([[1.0], [2.0], [4.0]]), [2, 1])
for _ in range(2):
    model(x)["outputs"][0].values.sum().backward()
print(model.module.used.weight.grad.item(), model.module.unused.weight.grad)
torch.distributed.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux, for the loopback's name")
def test_ddp_finds_the_parameters_behind_a_ragged_output(torch, tmp_path):
    command, environment = [sys.executable, "-c", DDP, tmp_path / "store"], os.environ
    output = subprocess.check_output(command, env=environment | {"GLOO_SOCKET_IFNAME": "lo"})
    assert output.splitlines()[-1] == b"14.0 None"


@pytest.mark.filterwarnings("ignore")  # Lightning has much advice
@pytest.mark.parametrize("package", ["lightning.pytorch", "pytorch_lightning"])
@pytest.mark.parametrize("backend", [None, "torch"])
def test_lightning_casts_a_batch_and_knows_its_size(torch, optional, tmp_path, package, backend):
    lightning, dtypes = optional(package), []

    class Module(lightning.LightningModule):
        def validation_step(self, batch, number):
            dtypes.append((batch["scores"].dtype, batch["ids"].dtype))
            self.log("first", float(number == 0))

    samples = [{"scores": [0.5] * n, "ids": [7] * n, "words": ["a"] * n} for n in (9, 2, 1, 3)]
    loader = torch.utils.data.DataLoader(
        samples, 2, collate_fn=partial(rg.collate, backend=backend)
    )
    quiet = {"logger": False, "enable_progress_bar": False, "default_root_dir": tmp_path}
    trainer = lightning.Trainer(accelerator="cpu", precision="bf16-true", **quiet)
    assert trainer.validate(Module(), loader, verbose=False) == [{"first": 0.5}]
    assert dtypes == [(torch.bfloat16, torch.int64)] * 2


@pytest.mark.filterwarnings("ignore")
def test_only_lightnings_own_functions_reach_the_values(torch, optional, make):
    optional("lightning.fabric")
    apply, x = optional("lightning_utilities").apply_to_collection, make([2, 1])

    def gather(values):
        return torch.stack([values, values])

    assert apply([x], torch.Tensor, gather)[0] is x
    gather.__module__ = "lightning.fabric.strategies"
    with pytest.raises(TypeError, match="only dense tensors"):
        apply([x], torch.Tensor, gather)
