"""The `einloom` command, which the extension holds."""

import os
import signal
import sys

from ._core import run_command


def main() -> None:
    _restore_signals()
    _fill_closed_streams()
    sys.exit(run_command(["einloom", *sys.argv[1:]]))


def _restore_signals() -> None:
    """Undoes what Python did at its start. Rust ignores SIGPIPE as Python does."""
    # Python's handler would wait for the command to return. Where the parent ignores Ctrl-C, there is none.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform != "win32":
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)


def _fill_closed_streams() -> None:
    """As Rust does at its start. Otherwise a file would get such a stream's number, and with it what is printed."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


if __name__ == "__main__":
    main()
