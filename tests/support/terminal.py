"""A pseudo-terminal whose screen is emulated."""

import fcntl
import os
import pty
import re
import select
import signal
import struct
import termios

import pyte
from bench import wait_until


def _in_the_foreground():
    """A shell's background jobs ignore Ctrl-C, and the tests may be one."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP):
        signal.signal(number, signal.SIG_DFL)
    os.setsid()
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


class Terminal:
    def __init__(self, bench, *command, rows=24, columns=100, env=None):
        self._ours, self._theirs = pty.openpty()
        fcntl.ioctl(self._theirs, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        self._screen, self.written = pyte.Screen(columns, rows), b""
        self._feed = pyte.ByteStream(self._screen).feed
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self._theirs)
        env = {"TERM": "xterm", **(env or {})}
        self.process = bench.start(*command, env=env, preexec_fn=_in_the_foreground, **streams)

    def text(self):
        while select.select([self._ours], [], [], 0.05)[0]:
            data = os.read(self._ours, 1 << 16)
            self.written += data
            self._feed(data)
        return "\n".join(line.rstrip() for line in self._screen.display)

    def until(self, pattern):
        wait_until(lambda: re.search(pattern, self.text()))
        return self.text()

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def close(self):
        os.close(self._ours), os.close(self._theirs)
