"""A package registry of our own on loopback, for npm, Python, Go and Cargo. A package has one file."""

import functools
import hashlib
import http.server
import io
import json
import tarfile
import threading
import zipfile

CRATE = "[package]\nname = '{}'\nversion = '1.0.0'\nedition = '2021'\n"


class _Handler(http.server.SimpleHTTPRequestHandler):
    def do_POST(self):
        self.server.posted.append(f"{self.path} {self.rfile.read(int(self.headers['Content-Length'] or 0)).decode()}")
        self.send_response(204)
        self.end_headers()

    def end_headers(self):
        self.send_header("Cache-Control", "max-age=100000")
        super().end_headers()

    def log_message(self, *_):
        pass


class Registry:
    """Serves `folder` while it is entered. `posted` holds the path and body of each POST."""

    def __init__(self, folder, port=0):
        self.folder = folder
        self._server = http.server.ThreadingHTTPServer(
            ("127.0.0.1", port), functools.partial(_Handler, directory=folder)
        )
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.posted = self._server.posted = []

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def publish_to_npm(self, name, code):
        facts = {"name": name, "version": "1.0.0"}
        packed = self._put(
            f"{name}.tgz", _tarball({"package/package.json": json.dumps(facts), "package/index.js": code})
        )
        dist = {"tarball": f"{self.url}/{name}.tgz", "shasum": hashlib.sha1(packed).hexdigest()}
        versions = {"versions": {"1.0.0": {**facts, "dist": dist}}, "time": {"1.0.0": "2020-01-01T00:00:00.000Z"}}
        self._put(name, json.dumps({"name": name, "dist-tags": {"latest": "1.0.0"}, **versions}))

    def publish_wheel(self, name, code):
        """Returns the wheel's address."""
        facts = {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }
        files = {f"{name}.py": code, **{f"{name}-1.0.dist-info/{file}": text for file, text in facts.items()}}
        self._put(path := f"simple/{name}/{name}-1.0-py3-none-any.whl", _zipped(files))
        return f"{self.url}/{path}"

    def publish_go_module(self, name, code):
        path = f"example.org/{name}"
        files = {"go.mod": f"module {path}\n", f"{name}.go": f"package {name}\n{code}\n"}
        self._put(f"{path}/@v/v1.0.0.mod", files["go.mod"])
        self._put(f"{path}/@v/v1.0.0.info", '{"Version": "v1.0.0"}')
        self._put(f"{path}/@v/v1.0.0.zip", _zipped({f"{path}@v1.0.0/{file}": files[file] for file in files}))

    def publish_crate(self, name, code):
        files = {f"{name}-1.0.0/Cargo.toml": CRATE.format(name), f"{name}-1.0.0/src/lib.rs": code}
        digest = hashlib.sha256(self._put(f"{name}.crate", _tarball(files))).hexdigest()
        facts = {"name": name, "vers": "1.0.0", "deps": [], "features": {}, "cksum": digest}
        self._put(f"{name[:2]}/{name[2:4]}/{name}", json.dumps(facts))
        self._put("config.json", json.dumps({"dl": self.url + "/{crate}.crate"}))

    def _put(self, name, content):
        content = content.encode() if isinstance(content, str) else content
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(content)
        return content


def _tarball(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def _zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()
