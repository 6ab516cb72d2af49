import pytest
from threadpoolctl import ThreadpoolController

from jaxnn.core.threads import few_blas_threads


def test_blas_threads_come_back_after_nested_blocks_and_errors():
    with few_blas_threads():  # Loads BLAS.
        blas = ThreadpoolController().select(user_api="blas")
    threads = lambda: {library["num_threads"] for library in blas.info()}
    with blas.limit(limits=2):
        before = threads()
        with pytest.raises(KeyError), few_blas_threads(), few_blas_threads():
            assert threads() <= {1}
            raise KeyError
        assert threads() == before
