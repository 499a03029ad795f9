"""Ends a child process that hangs."""

import signal

HANG_SECONDS = 120
"""Of CPU time, for one program, or for each call of one whose state makes it compile many times."""


def start():
    signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)


def renew():
    """Does nothing outside a campaign."""
    if signal.getitimer(signal.ITIMER_PROF)[0]:
        start()
