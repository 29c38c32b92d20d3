"""Becomes the `cubinet` command that this package holds."""

import os
import signal
import sys


def main() -> None:
    # Python ignores these signals, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.environ.setdefault("CUBINET_PYTHON", sys.executable)
    # Not through _loader.files, because importing pathlib would double the time that this takes.
    os.execv(os.path.dirname(__file__) + "/bin/cubinet", ["cubinet", *sys.argv[1:]])


if __name__ == "__main__":
    main()
