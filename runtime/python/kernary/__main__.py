"""The `kernary` command, which the package carries as a native program."""

import os
import signal
import sys

COMMAND = os.path.join(os.path.dirname(__file__), "bin", "kernary")


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that.
    os.execv(COMMAND, ["kernary", *sys.argv[1:]])


if __name__ == "__main__":
    main()
