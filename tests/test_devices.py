import socket
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

import jaxnn

ROOT = Path(__file__).parent.parent


def outputs(*argument_lists):
    command = [sys.executable, "-m", "tests.on_devices"]
    processes = [
        subprocess.Popen(command + arguments, cwd=ROOT, stdout=subprocess.PIPE, text=True)
        for arguments in argument_lists
    ]
    try:
        return [process.communicate(timeout=600)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()


@pytest.mark.slow
def test_four_devices_agree_with_one():
    assert "agreed on 4 devices" in outputs([])[0]


@pytest.mark.slow
def test_two_processes_agree_with_one():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    assert all("agreed on 2 devices" in text for text in outputs([port, "0"], [port, "1"]))


def test_the_float32_engine_lowers_for_tpu_and_cuda_at_full_precision(float32):
    def value(x):
        f, box = lambda z: jnp.sin(z @ x), jaxnn.Box([0, 0, 0], 1)
        return jaxnn.approximate(f, box, jaxnn.ReLU(2), neurons=32).network(x)

    exported = jax.export.export(jax.jit(value), platforms=["tpu", "cuda"])(jnp.ones(3))
    products = [line for line in exported.mlir_module().splitlines() if "dot_general %" in line]
    assert products and all("HIGHEST" in line for line in products)
