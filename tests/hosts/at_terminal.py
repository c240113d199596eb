"""Runs Copilot CLI at a terminal, and says yes to each of its questions: `at_terminal.py MARK COMMAND…`.

It ends once the file MARK exists, and prints what was on the screen.
"""

import fcntl
import os
import pty
import re
import select
import signal
import struct
import sys
import termios
import time


def main(mark, *command):
    process, terminal = pty.fork()
    if not process:
        os.execve(command[0], command, os.environ | {"TERM": "xterm"})
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 50, 400, 0, 0))
    shown, end = b"", time.monotonic() + 100
    while not os.path.exists(mark) and time.monotonic() < end:
        if select.select([terminal], [], [], 1)[0]:
            shown += os.read(terminal, 65536)
        elif b"Yes" in shown:
            os.write(terminal, b"\r")  # again after each quiet second, as a dialog takes no key at first
    os.killpg(process, signal.SIGKILL)
    print(" ".join(re.sub(r"\x1b\[[0-9;?<>]*[a-zA-Z]", " ", shown.decode(errors="replace")).split()))


if __name__ == "__main__":
    main(*sys.argv[1:])
