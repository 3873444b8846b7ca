"""Ctrl-C, at a set time."""

import gc
import signal
from contextlib import contextmanager


@contextmanager
def heard_as_ctrl_c(number):
    """A full collection of a test process takes tenths of a second. A signal that comes meanwhile
    is heard in the finaliser of some earlier test's garbage, where Python ignores it."""
    before = signal.signal(number, signal.default_int_handler)
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        signal.signal(number, before)


@contextmanager
def ctrl_c(after, again=0):
    with heard_as_ctrl_c(signal.SIGALRM):
        signal.setitimer(signal.ITIMER_REAL, after, again)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
