"""The one thread pool, and the progress bar that its work reports to."""

import os
import subprocess
import sys
import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from rareratio.base import threads
from rareratio.base.progress import progress


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(threads, "_cores", lambda: 2)


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def test_work_runs_side_by_side_and_comes_back_in_order():
    both = threading.Barrier(2, timeout=30)
    assert threads.thread_map(lambda n: (both.wait(), n * n)[1], range(4)) == [0, 1, 4, 9]


def test_nested_work_stays_on_its_thread_with_one_blas_thread():
    def inner(_):
        used = set(threads.thread_map(lambda _: threading.get_ident(), range(8)))
        return used == {threading.get_ident()} and set(blas_threads()) == {1}

    threads.thread_map(abs, [1, 2])
    before = blas_threads()
    assert all(threads.thread_map(inner, range(4)))
    assert blas_threads() == before


def test_blas_is_limited_before_any_worker_starts():
    with threadpool_limits(2, "blas"):
        assert threads.thread_map(lambda _: set(blas_threads()), range(4)) == [{1}] * 4


def test_blas_stays_limited_until_the_last_of_two_overlapping_uses_ends():
    script = """
import threading, scipy.linalg
from threadpoolctl import threadpool_info
from rareratio.base.threads import single_threaded_blas

def show():
    print({pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"})

def first():
    with single_threaded_blas():
        inside.set()
        leave.wait(30)

inside, leave = threading.Event(), threading.Event()
show()
(thread := threading.Thread(target=first)).start()
inside.wait(30)
with single_threaded_blas():
    show()
    leave.set()
    thread.join()
    show()
show()
"""
    # A process of its own, since BLAS reads its number of threads as it is loaded.
    two = os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    done = subprocess.run([sys.executable, "-c", script], env=two, capture_output=True, text=True)
    assert done.stdout.split() == ["{2}", "{1}", "{1}", "{2}"], done.stderr


def test_an_error_reaches_the_caller_and_the_pool_goes_on():
    with pytest.raises(ZeroDivisionError):
        threads.thread_map(lambda n: 1 / n, [2, 1, 0, 3])
    assert threads.thread_map(abs, [-1, -2]) == [1, 2]


@pytest.mark.parametrize(("limit", "count"), [("1", 1), ("0", 1), ("64", 2), ("4,2", 2)])
def test_the_usual_variable_limits_the_threads(monkeypatch, limit, count):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert threads.thread_count() == count


def test_a_bar_shows_only_if_asked_for_and_only_for_the_outer_work(capsys):
    with progress("Quiet", 1) as advance:
        advance()
    with progress("Outer", 1, show=True) as outer, progress("Inner", 1, show=True) as inner:
        inner()
        outer()
    shown = capsys.readouterr()
    assert not shown.out
    assert [word in shown.err for word in ("Quiet", "Outer", "Inner")] == [False, True, False]
