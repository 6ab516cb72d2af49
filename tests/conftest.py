import jax
import pytest

jax.config.update("jax_enable_x64", True)


@pytest.fixture
def float32():
    """Run a test in JAX's default precision."""
    with jax.enable_x64(False):
        yield


@pytest.fixture
def accelerator_shapes(monkeypatch):
    """Trace a test's new functions with the loops that a GPU or TPU gets."""
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")


@pytest.fixture
def compiled():
    """The names of the programs that XLA compiles during a test."""
    names = []

    def listen(event, duration, **details):
        if event == "/jax/core/compile/backend_compile_duration":
            names.append(details["fun_name"])

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield names
    jax.monitoring.unregister_event_duration_listener(listen)
