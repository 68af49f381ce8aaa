import multiprocessing
import os
import threading
from itertools import count, islice

import pytest

from chromist.utils import parallel
from chromist.utils.parallel import get_cpu_count, limit_blas_threads, parallel_map, stream_map


@pytest.fixture(autouse=True)
def simulate_cgroup(monkeypatch, tmp_path):
    """Simulate 16 CPUs, with the cgroup files under `tmp_path`."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(parallel, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(parallel, "_CGROUP_MEMBERSHIP_PATH", tmp_path / "membership")
    parallel._read_cpu_quota.cache_clear()
    yield
    parallel._read_cpu_quota.cache_clear()
    parallel._get_pool.cache_clear()


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 16),
        ({"cpu.max": "max 100000\n"}, 16),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "10000 100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 16),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        ({"membership": "0::/a/b\n", "a/cpu.max": "2000 1000", "a/b/cpu.max": "max 1000"}, 2),
    ],
)
def test_cpu_count_respects_cgroup_quota(tmp_path, files, expected):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert get_cpu_count() == expected


def test_nested_parallel_map_keeps_order():
    def compute_row(row):
        return parallel_map(lambda column: 3 * row + column, range(3))

    assert parallel_map(compute_row, range(20)) == [[i, i + 1, i + 2] for i in range(0, 60, 3)]


def test_parallel_map_propagates_exception():
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda number: 1 / number, [3, 2, 1, 0, 1])


def test_stream_map_reads_a_bounded_number_of_items_ahead():
    numbers = count()
    assert list(islice(stream_map(str, numbers), 3)) == ["0", "1", "2"]
    assert next(numbers) <= 3 + 8


def test_stream_map_reads_further_ahead_on_request():
    numbers = count()
    assert next(stream_map(str, numbers, read_ahead=20)) == "0"
    assert next(numbers) == 21


def map_concurrently():
    barrier = threading.Barrier(2)
    with limit_blas_threads():
        return sorted(parallel_map(barrier.wait, [30, 30]))


def test_thread_pool_works_after_fork():
    map_concurrently()
    with parallel._blas_limiter.lock, multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(map_concurrently).get(60) == [0, 1]
