"""Prefetching, and the limit on BLAS threads."""

import itertools
import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from mfjax import dft


def blas_threads():
    return max(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas")


def test_items_come_in_order_from_another_thread():
    results = list(dft.prefetch(lambda item: (item, threading.get_ident()), range(7)))
    assert [item for item, _ in results] == list(range(7))
    assert threading.get_ident() not in {thread for _, thread in results}


def test_an_endless_stream_works_only_a_little_ahead_and_stops():
    items, before = itertools.count(), set(threading.enumerate())
    stream = dft.prefetch(str, items, ahead=3)
    assert next(stream) == "0"
    stream.close()
    assert next(items) == 4
    assert set(threading.enumerate()) <= before


def test_an_exception_surfaces_at_its_item():
    stream = dft.prefetch(lambda item: 1 / item, [2, 1, 0, 4])
    assert [next(stream), next(stream)] == [0.5, 1]
    with pytest.raises(ZeroDivisionError):
        next(stream)


def test_blas_gets_its_threads_back_whoever_leaves_last():
    with threadpool_limits(2, "blas"):
        first, second = (dft.prefetch(str, range(9)) for _ in range(2))
        next(first), next(second)
        first.close()
        assert blas_threads() == 1
        second.close()
        assert blas_threads() == 2
