"""Turns a request to stop into an exception, so that half-done work is cleared away."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

_AGAIN_SECONDS = 0.05


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """After signal n, whatever is raised in the block ends the program with status 128 + n.

    Python drops an exception that is raised in a destructor or in a callback from C, as from
    numba's compiler. Other code turns it into another, such as an `ImportError`.
    """
    received: list[int] = []

    def unwind(number: int, _frame: FrameType | None) -> None:
        received.append(number)
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    def send_again(dropped: "sys.UnraisableHookArgs") -> None:
        if not received:
            sys.__unraisablehook__(dropped)
        elif issubclass(dropped.exc_type, KeyboardInterrupt | SystemExit):
            timer = threading.Timer(_AGAIN_SECONDS, os.kill, (os.getpid(), received[-1]))
            timer.daemon = True
            timer.start()

    stops = [
        stop
        for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(stop) != signal.SIG_IGN  # Under nohup, a hang-up stays ignored.
    ]
    sys.unraisablehook = send_again
    try:
        for stop in stops:
            signal.signal(stop, unwind)
        yield
    except BaseException:
        if not received:
            raise
    finally:
        for stop in stops:
            signal.signal(stop, signal.SIG_DFL)
    if received:
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(128 + received[0])  # A download's threads would crash an orderly shutdown.
