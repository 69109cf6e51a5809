"""The `fusile` command, which the wheel holds as a program."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # the program would inherit Python's ignoring it
    os.execv(Path(__file__).parent / "bin/fusile", ["fusile", *sys.argv[1:]])
