import threading

import pytest

from foundry.system.overlap import both
from foundry.system.process.cancellable import Cancellation, cancellation


def test_the_calls_run_at_once_and_share_a_cancellation():
    meeting, ours = threading.Barrier(2, timeout=30), Cancellation()

    def meet():
        meeting.wait()
        return cancellation.get()

    token = cancellation.set(ours)
    try:
        assert both(meet, meet) == (ours, ours)
    finally:
        cancellation.reset(token)


def test_the_first_error_is_raised_once_both_are_over():
    failed, over = threading.Event(), []

    def first():
        failed.set()
        raise KeyError

    def second():
        over.append(failed.wait(30))
        raise IndexError

    with pytest.raises(KeyError):
        both(first, second)
    assert over == [True]
    with pytest.raises(IndexError):
        both(list, second)
