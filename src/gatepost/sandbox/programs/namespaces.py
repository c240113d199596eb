"""The namespaces that a session's commands share, and the processes in them."""

from __future__ import annotations

import fcntl
import os
import shutil
import signal
import socket
import struct
import subprocess
import time
from contextlib import suppress

from . import PYTHON, linux

# Process 1 takes no signal from inside, and all others die with it. It ends when the keeper does, as its input closes.
# The kernel reaps orphans for it, as it ignores SIGCHLD. It becomes `cat`, so that `pkill python` does not find it.
_FIRST_PROCESS = """
import os, signal, sys
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
print(os.getpid(), flush=True)
os.execve(sys.argv[1], ["cat"], {})
"""
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_LISTINGS = 20


class Namespaces:
    """Has bubblewrap make the namespaces, and moves this process into the user and mount ones. Threads come later."""

    def __init__(self, bwrap: str, folder: str) -> None:
        self._proc = f"{folder}/proc"
        os.makedirs(self._proc, exist_ok=True)
        info, info_writer = os.pipe()
        cat = shutil.which("cat", path=f"/usr/bin:/bin:{os.environ.get('PATH', '')}") or "cat"
        command = [
            *(bwrap, "--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-net", "--as-pid-1"),
            *("--dev-bind", "/", "/", "--proc", self._proc, "--info-fd", str(info_writer), "--chdir", "/", "--"),
            *(*PYTHON, "-c", _FIRST_PROCESS, cat),
        ]
        pipe = subprocess.PIPE
        self._bwrap = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, pass_fds=[info_writer])
        os.close(info_writer)
        assert self._bwrap.stdout
        if (said := self._bwrap.stdout.readline()) != b"1\n":
            message = self._bwrap.communicate()[1].decode(errors="replace").strip()
            raise OSError("it does not confine" if said else message or f"exit status {self._bwrap.returncode}")
        pid = linux.reported_pid(info)
        self.fds = {kind: os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in linux.NAMESPACES}
        linux.enter("user", self.fds["user"])
        linux.enter("mnt", self.fds["mnt"])

    def are_alive(self) -> bool:
        return self._bwrap.poll() is None

    def end(self) -> None:
        """Kill every process of the session, and wait until they are gone."""
        self._bwrap.communicate()
        linux.unmount(self._proc)

    def has_processes(self, mounts: int) -> bool:
        """Whether a command, known by its mount namespace, may still have a process. None can leave that namespace."""
        for _ in range(_LISTINGS):
            threads = self._threads()
            if any(self._belongs(thread, mounts) for thread in threads):
                return True
            if threads == self._threads():  # Otherwise one may have forked and ended while we looked.
                return False
        return True

    def kill_processes(self, mounts: int) -> None:
        while self.has_processes(mounts):
            for thread in self._threads():
                with suppress(OSError):
                    process = os.open(f"{self._proc}/{thread.partition('/')[0]}", os.O_RDONLY)
                    try:
                        if self._belongs(thread, mounts):
                            signal.pidfd_send_signal(process, signal.SIGKILL)
                    finally:
                        os.close(process)
            time.sleep(0.002)

    def _threads(self) -> list[str]:
        threads: list[str] = []
        for pid in os.listdir(self._proc) if self.are_alive() else ():
            with suppress(FileNotFoundError, ProcessLookupError):
                if pid.isdigit() and pid != "1":
                    threads.append(pid)
                    threads += (f"{pid}/task/{tid}" for tid in os.listdir(f"{self._proc}/{pid}/task") if tid != pid)
        return threads

    def _belongs(self, thread: str, mounts: int) -> bool:
        try:
            return os.readlink(f"{self._proc}/{thread}/ns/mnt") == f"mnt:[{os.fstat(mounts).st_ino}]"
        except (FileNotFoundError, ProcessLookupError):
            return False
        except PermissionError:
            # It has just ended, or runs a program that we may not read. One that is still there may be any command's.
            return os.path.exists(f"{self._proc}/{thread}/status")


def new_network() -> int:
    """Move this thread into a new network namespace that has only loopback, and return a descriptor for it."""
    linux.enter_new("net")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)
