"""What the code assumes of threadpoolctl, LAPACK and Numba."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

from polytangle.solvers import lapack
from polytangle.solvers.blas import one_blas_thread


def blas_threads():
    return {x["num_threads"] for x in threadpool_info() if x.get("threading_layer") == "pthreads"}


@pytest.fixture
def two_threads():
    """A limit that the main thread holds."""
    with one_blas_thread():  # it loads SciPy's BLAS
        pass
    with threadpool_limits(2, "blas"):
        if blas_threads() != {2}:
            pytest.skip("needs a BLAS with one pool for the process")
        yield


def test_overlapping_fits_hold_one_thread_until_the_last_ends(two_threads):
    first, second = one_blas_thread(), one_blas_thread()
    with ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b:
        a.submit(first.__enter__).result()
        assert blas_threads() == {1}
        b.submit(second.__enter__).result()
        a.submit(first.__exit__, None, None, None).result()
        assert blas_threads() == {1}
        b.submit(second.__exit__, None, None, None).result()
        assert blas_threads() == {2}
        with threadpool_limits(1, "blas"):  # the caller has control again
            assert blas_threads() == {1}


def test_a_limit_that_is_set_during_a_fit_outlasts_it(two_threads):
    with one_blas_thread():
        threadpool_limits(3, "blas")
    assert blas_threads() == {3}


def test_a_refusal_from_lapack_is_raised():
    with pytest.raises(ValueError, match="dgeqrt refused its argument 3"):
        lapack._call("dgeqrt", 1, 1, 0, np.ones(1), 1, np.ones(1), 1, np.ones(1))


@pytest.mark.parametrize("shape", [(0, 3), (2, 3), (5, 3), (4, 0)])
def test_the_r_factor_of_any_shape(shape):
    rows = np.random.default_rng(0).normal(size=shape)
    factor = lapack.update_r_factor(None, rows.copy())
    assert_allclose(factor.T @ factor, rows.T @ rows, atol=1e-12)


def test_the_interpreters_also_run_uncompiled():
    tests = [Path(__file__).with_name("test_program.py"), "-k", "match or clamp"]
    words = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *tests]
    done = subprocess.run(words, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()
