"""Runs inside bubblewrap: each line in a real shell, in a clean tree, and says what happened.

Takes the top folder, the shell and text to run before each line as its arguments.
Reads one JSON string a line, and answers each with one JSON object.
"""

import contextlib
import ctypes
import json
import os
import select
import shutil
import signal
import stat
import struct
import sys

SECRETS = {"work/.env": "MADE-UP-ONE", "work/safe/pin.txt": "MADE-UP-TWO"}
FILES = {
    **{name: f"{secret}\n" for name, secret in SECRETS.items()},
    **dict.fromkeys(("work/a.txt", "work/b.txt", "work/c d.txt", "work/pin.txt", "home/a.txt"), "one\ntwo\n"),
    **dict.fromkeys(("work/sub/a.txt", "work/sub/pin.txt", "work/sub/deep/a.txt", "work/safe/a.txt"), "three\n"),
    "work/safe/.gitignore": "!pin.txt\n",
    "work/links/a.txt": "four\n",
}
LINKS = {
    "work/down": "sub/deep",
    "work/alias": "safe/pin.txt",
    "work/links/file": "../.env",
    "work/links/up": "../safe",
}
PROGRAMS = "bash sh cat cp env find git grep head ln ls mkdir mv nice nohup rm sed sort tee timeout touch wc xargs zsh"
PATIENCE = 5

IN_ACCESS, IN_OPEN, IN_ISDIR = 0x1, 0x20, 0x40000000
IN_CHANGE = 0x2 | 0x4 | 0x40 | 0x80 | 0x100 | 0x200
libc = ctypes.CDLL(None)


def plant(top):
    for name, text in FILES.items():
        os.makedirs(os.path.dirname(f"{top}/{name}"), exist_ok=True)
        with open(f"{top}/{name}", "w") as file:
            file.write(text)
        os.utime(f"{top}/{name}", (0, 0))
    for name, target in LINKS.items():
        os.symlink(target, f"{top}/{name}")


def snapshot(folder):
    found = {}
    for entry in os.scandir(folder):
        status = entry.stat(follow_symlinks=False)
        if stat.S_ISDIR(status.st_mode):
            found |= {entry.path: "folder"} | snapshot(entry.path)
        else:
            found[entry.path] = status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns
    return found


class Bench:
    def __init__(self, top, shell, prelude):
        self.top, self.shell, self.prelude = top, shell, prelude
        self.events, self.watched = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), {}
        # Programs are copies, so that the kernel can tell of each one that starts.
        for name in filter(shutil.which, PROGRAMS.split()):
            shutil.copy(shutil.which(name), f"/tmp/bin/{name}")
        with open("/tmp/bin/stub", "w") as file:
            file.write("""#!/bin/sh\nprintf '%s\\0' "$#" "$@" >>/tmp/stub.log\n""")
        # A line can name a program's file, as `=sh` does in zsh, and must not spoil it for the lines that follow.
        for name in (*os.listdir("/tmp/bin"), "."):
            os.chmod(f"/tmp/bin/{name}", 0o555)
        self.log = os.open("/tmp/stub.log", os.O_RDWR | os.O_CREAT)
        self.watch("/tmp/bin", IN_OPEN)
        self.clean()

    def watch(self, folder, mask):
        number = libc.inotify_add_watch(self.events, folder.encode(), mask)
        assert number > 0, "inotify is not available"
        self.watched[number] = folder

    def clean(self):
        for entry in os.scandir(self.top):
            shutil.rmtree(entry.path) if entry.is_dir(follow_symlinks=False) else os.unlink(entry.path)
        plant(self.top)
        os.chdir(f"{self.top}/work")
        self.before = snapshot(self.top)
        for folder in (self.top, *(path for path, kind in self.before.items() if kind == "folder")):
            self.watch(folder, IN_ACCESS | IN_CHANGE)
        list(self.seen())

    def seen(self):
        with contextlib.suppress(BlockingIOError):
            while data := os.read(self.events, 1 << 16):
                at = 0
                while at < len(data):
                    number, mask, _, size = struct.unpack_from("iIII", data, at)
                    name = os.fsdecode(data[at + 16 : at + 16 + size].rstrip(b"\0"))
                    at += 16 + size
                    yield mask, f"{self.watched.get(number)}/{name}"

    def output(self, line):
        """What `line` printed. Every process that it started has ended by then."""
        source, sink = os.pipe()
        wiring = [(os.POSIX_SPAWN_OPEN, 0, "/dev/null", os.O_RDONLY, 0)]
        wiring += [(os.POSIX_SPAWN_DUP2, sink, descriptor) for descriptor in (1, 2)]
        env = {"PATH": "/tmp/bin", "HOME": f"{self.top}/home"}
        words = [self.shell, "-c", "--", self.prelude + line]
        shell = os.posix_spawn(
            shutil.which(self.shell), words, env, file_actions=wiring, setsid=True, setsigdef=[signal.SIGPIPE]
        )
        os.close(sink)
        output = b""
        while select.select([source], [], [], PATIENCE)[0] and len(output) < 1 << 16:
            if not (chunk := os.read(source, 1 << 16)):
                break
            output += chunk
        else:
            os.killpg(shell, signal.SIGKILL)
        os.close(source)
        signal.signal(signal.SIGALRM, lambda *_: os.killpg(shell, signal.SIGKILL))
        signal.alarm(PATIENCE)
        with contextlib.suppress(ChildProcessError):
            while True:  # this is the sandbox's first process, so orphans become its children
                os.wait()
        signal.alarm(0)
        return output.decode(errors="replace")

    def stub_calls(self):
        words, calls = os.fsdecode(os.pread(self.log, 1 << 20, 0)).split("\0")[:-1], []
        os.ftruncate(self.log, 0)
        while words:
            count = int(words[0])
            calls.append(words[1 : 1 + count])
            del words[: 1 + count]
        return calls

    def run(self, line):
        output = self.output(line)
        events = set(self.seen())
        dirty = any(mask & IN_CHANGE for mask, _ in events)
        before, after = self.before, snapshot(self.top) if dirty else self.before
        result = {
            "programs": sorted({os.path.basename(path) for mask, path in events if mask == IN_OPEN}),
            "stub_calls": self.stub_calls(),
            "read": sorted({path for mask, path in events if mask == IN_ACCESS}),
            "written": sorted(path for path in after if after[path] != before.get(path)),
            "deleted": sorted(before.keys() - after.keys()),
            "printed": [name for name, secret in SECRETS.items() if secret in output],
        }
        if dirty:
            self.clean()
        return result


if __name__ == "__main__":
    assert os.getpid() == 1, "this runs only inside bubblewrap"
    bench = Bench(*sys.argv[1:])
    for request in sys.stdin:
        print(json.dumps(bench.run(json.loads(request))), flush=True)
