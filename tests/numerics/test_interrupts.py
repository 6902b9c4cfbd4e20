"""Ctrl-C waits only for short work, is never lost, and reaches the threads of a pool."""

import signal
import sys
import threading

import numba
import pytest

from tallyrec.numerics.interrupts import interrupt_deferred, repeating_lost_interrupts
from tallyrec.numerics.primitives import jit
from tallyrec.numerics.threads import Threads

pytestmark = pytest.mark.usefixtures("ctrl_c")

FOREVER = 60  # seconds that only a failing test waits


def wait_to_be_interrupted():
    threading.Event().wait(FOREVER)
    pytest.fail("No interrupt came.")


def test_a_short_block_ends_before_the_interrupt():
    done = []
    with pytest.raises(KeyboardInterrupt), interrupt_deferred(FOREVER):
        signal.raise_signal(signal.SIGINT)
        done.append(True)
    assert done
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_an_error_in_the_block_does_not_hide_the_interrupt():
    with pytest.raises(KeyboardInterrupt), interrupt_deferred(FOREVER):
        signal.raise_signal(signal.SIGINT)
        raise ValueError
    with pytest.raises(ValueError), interrupt_deferred(FOREVER):
        raise ValueError


def test_a_long_block_is_interrupted_at_the_deadline():
    with pytest.raises(KeyboardInterrupt), interrupt_deferred(0.01):
        signal.raise_signal(signal.SIGINT)
        wait_to_be_interrupted()


def test_a_second_interrupt_does_not_wait():
    with pytest.raises(KeyboardInterrupt), interrupt_deferred(2 * FOREVER):
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        wait_to_be_interrupted()


def test_an_interrupt_in_a_destructor_is_repeated_and_other_errors_are_reported(monkeypatch):
    class Failing:
        def __init__(self, error):
            self.error = error

        def __del__(self):
            raise self.error

    reported = []
    monkeypatch.setattr(sys, "unraisablehook", lambda unraisable: reported.append(unraisable.exc_type))
    with pytest.raises(KeyboardInterrupt), repeating_lost_interrupts():
        Failing(ValueError)
        Failing(KeyboardInterrupt)
        wait_to_be_interrupted()
    assert reported == [ValueError]


def test_an_abandoned_thread_stops_compiling_and_the_kernel_still_compiles_later():
    part = jit.inlined(lambda x: 2 * x)
    kernel = numba.njit(lambda x: part(x) + 1)
    both = threading.Barrier(2, timeout=FOREVER)

    def task(_):
        both.wait()
        if threading.current_thread() is not threading.main_thread():
            threads.abandon()
            kernel(1)

    with Threads(2) as threads, pytest.raises(InterruptedError):
        threads.map(task, range(2))
    assert not kernel.signatures
    assert kernel(1) == 3
