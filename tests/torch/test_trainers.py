"""Real training loops, each in processes of its own."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

EPOCHS, SAMPLES = 3, 24
QUIET = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "WANDB_MODE": "disabled"}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def reports(name, folder, processes):
    command = [sys.executable, Path(__file__).with_name("training.py"), name, folder]
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "GLOO_SOCKET_IFNAME": "lo"}
    group |= {"WORLD_SIZE": processes, "LOCAL_WORLD_SIZE": processes, "OMP_NUM_THREADS": 1}
    running = []
    for rank in range(processes):
        place = group | {"RANK": rank, "LOCAL_RANK": rank} if processes > 1 else {}
        environment = os.environ | QUIET | {key: str(value) for key, value in place.items()}
        running.append(subprocess.Popen(command, env=environment))
    try:
        assert [process.wait(200) for process in running] == [0] * processes
    finally:
        for process in running:
            process.kill()
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(processes)]


def by_epoch(steps):
    size, rest = divmod(len(steps), EPOCHS)
    assert rest == 0
    return [steps[start : start + size] for start in range(0, len(steps), size)]


@pytest.mark.parametrize(
    ("name", "library", "processes"),
    [
        ("workers", "torch", 1),
        ("accelerate", "accelerate", 1),
        ("accelerate", "accelerate", 2),
        ("lightning", "lightning", 1),
        ("trainer", "accelerate", 1),
    ],
)
def test_a_training_loop(torch, optional, tmp_path, name, library, processes):
    if processes > 1 and sys.platform != "linux":
        pytest.skip("needs Linux, for the name of the loopback interface")
    optional(library)
    found = reports(name, tmp_path, processes)
    epochs = list(zip(*(by_epoch(report["batches"]) for report in found), strict=True))
    for shares in epochs:
        seen = [[number for batch in share for number in batch] for share in shares]
        assert set().union(*seen) == set(range(SAMPLES))
        assert all(len(share) == SAMPLES if processes == 1 else len(share) < 18 for share in seen)
    assert len(set(map(repr, epochs))) == EPOCHS
    first, *_, last = by_epoch(found[0]["losses"])
    assert sum(last) < sum(first) * 0.7
    assert all(report["weights"] == found[0]["weights"] for report in found)
