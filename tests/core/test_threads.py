import subprocess
import sys
import threading

import numpy as np
import pytest
from helpers import MODEL, people
from threadpoolctl import threadpool_limits

import fairstats as fs
from fairstats.core import threads
from fairstats.formula import model_data


@pytest.fixture
def two_threads(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 2)


def test_results_come_in_order_from_other_threads(two_threads):
    found = threads.in_threads(lambda item: (item, threading.current_thread()), range(50))
    assert [item for item, _ in found] == list(range(50))
    assert threading.current_thread() not in [thread for _, thread in found]
    assert threads.in_threads(lambda item: threads.in_threads(abs, [-item, item]), [1, 2]) == [[1, 1], [2, 2]]


def test_the_first_error_is_raised_and_numpy_keeps_its_settings(two_threads):
    with pytest.raises(ValueError, match="'b'"):
        threads.in_threads(int, ["1", "b", "c"])
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        threads.in_threads(np.log, [1.0, 0.0])


def test_a_thread_that_outlives_the_main_one_still_gets_its_results():
    program = """
import threading
from fairstats.core import threads
threads.thread_count = lambda: 2
threading.Thread(target=lambda: (threading.main_thread().join(), print(threads.in_threads(abs, [-1, -2])))).start()
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[1, 2]"


def test_a_limit_on_blas_holds_for_threads_too():
    with threadpool_limits(1):
        assert set(threads.in_threads(lambda _: threading.current_thread(), range(9))) == {threading.current_thread()}


def test_the_number_of_threads_changes_no_digit(monkeypatch):
    monkeypatch.setattr(model_data, "BLOCK_CELLS", 2000)
    data, found = people(5000), []
    for count in (1, 2, 5):
        monkeypatch.setattr(threads, "thread_count", lambda count=count: count)
        fit = fs.fair_ols(data=data, eps=0.05, weights="w", method="exact", **MODEL)
        found.append([*fit.params, *fit.bse, *fit.fittedvalues])
    assert found[0] == found[1] == found[2]
