"""Keeping the threads of BLAS out of XLA's way on a CPU."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

# While a run lasts, BLAS keeps one of its threads in this many.
THREADS_PER_KEPT_THREAD = 8

_holder = threading.Lock()


@contextlib.contextmanager
def few_blas_threads() -> Iterator[None]:
    """Limit BLAS for a block of compiled code that mixes factorisations with XLA's own kernels.

    After each small solve, idle BLAS threads spin on the cores that XLA needs for its products.
    """
    # The limit is the process's own, so only one Python thread may set and restore it.
    if not _holder.acquire(blocking=False):
        yield
        return
    try:
        blas = _blas()
        threads = min((library["num_threads"] for library in blas.info()), default=1)
        with blas.limit(limits=max(threads // THREADS_PER_KEPT_THREAD, 1)):
            yield
    finally:
        _holder.release()


@functools.cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (JAX calls SciPy's BLAS, which must be loaded to be found.)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
