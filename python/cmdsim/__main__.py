"""The `cmdsim` command."""

import os
import signal
import sys

from cmdsim import _native


def main() -> int:
    """Runs the command line of this process, and returns its exit status."""
    # Python's own handler would only take note of Ctrl-C until the command had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main([sys.executable, os.path.abspath(sys.argv[0])], sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
