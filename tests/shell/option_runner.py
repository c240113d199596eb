"""The part of the option oracle that is inside the sandbox: it runs each command in a fresh copy of a tree.

Arguments: the pristine tree, the place for the copy, the mock server's port, the seconds that a command may take, and
the secret files.
"""

import http.server
import json
import os
import resource
import shutil
import signal
import stat
import subprocess
import sys
import threading

MARK = b"made-up-secret"
STARTED, OUTPUT = "/tmp/started", "/tmp/output"


class Mock(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"text\n")

    def log_message(self, *arguments):
        pass


def snapshot(folder):
    state = {}
    for entry in os.scandir(folder):
        info = entry.stat(follow_symlinks=False)
        if stat.S_ISDIR(info.st_mode):
            state[entry.path] = (info.st_mode,)
            if info.st_mode & 0o700 != 0o700:
                os.chmod(entry.path, 0o700)
            state |= snapshot(entry.path)
        else:
            state[entry.path] = (info.st_mode, info.st_size, info.st_mtime_ns)
    return state


def restore(pristine, top):
    shutil.rmtree(top, ignore_errors=True)
    shutil.copytree(pristine, top, symlinks=True)
    return snapshot(top)


def run(argv, folder, seconds):
    """Its exit status, or None if it had to be stopped, and what it printed."""
    with open(OUTPUT, "w+b") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        process = subprocess.Popen(argv, cwd=folder, start_new_session=True, **streams)
        signal.signal(signal.SIGALRM, lambda *_: os.killpg(process.pid, signal.SIGKILL))
        signal.setitimer(signal.ITIMER_REAL, seconds)
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        signal.setitimer(signal.ITIMER_REAL, 0)
        status = process.wait()
        output.seek(0)
        return None if status == -signal.SIGKILL else status, output.read()


def main(pristine, top, port, seconds, *secrets):
    server = http.server.HTTPServer(("127.0.0.1", int(port)), Mock)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    commands = json.load(sys.stdin)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    before = restore(pristine, top)
    for argv in commands:
        for secret in secrets:
            os.utime(secret, ns=(0, before[secret][2]))  # Reading it moves this access time on.
        status, output = run(argv, f"{top}/work", float(seconds))
        after = snapshot(top)
        intact = [secret for secret in secrets if after.get(secret) == before[secret]]
        seen = {
            "status": status,
            "started": os.path.exists(STARTED),
            "written": [path for path in after if after[path] != before.get(path)],
            "deleted": [path for path in before if path not in after],
            "opened": [secret for secret in intact if os.stat(secret).st_atime],
            "printed": [secret for at, secret in enumerate(secrets) if MARK + b"-%d" % at in output],
        }
        print(json.dumps(seen))
        if seen["started"]:
            os.remove(STARTED)
        if after != before:
            before = restore(pristine, top)


if __name__ == "__main__":
    main(*sys.argv[1:])
