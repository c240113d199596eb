"""curl and wget: the hosts that they reach, and the files that they send and save."""

from __future__ import annotations

import os
import re

from gatepost.actions import Dynamic, Option, outline
from gatepost.regexes import regex
from gatepost.shell.catalogue.invocation import ARRIVING, Access
from gatepost.shell.catalogue.reading import Reading, after, certain_start, joined

_SCHEME = regex(r"([A-Za-z][A-Za-z0-9+.-]*):/")
_GLOB = regex(r"\{|\[(?![0-9A-Fa-f:.]+\])")
_AUTHORITY = regex(r"[^/]*/{1,3}[^/?#]*")
_PROXIES = ("-x", "--preproxy", "--socks4", "--socks4a", "--socks5", "--socks5-hostname", "--doh-url")
_CHANGING_HOST = ("--resolve", "--connect-to", "--unix-socket", "--abstract-unix-socket", "-K")
_SENDING = ("-H", "-d", "--data-raw", "--data-binary", "--json", "--header", "--post-data", "--body-data")
_ASKS_TO_DELETE = regex(
    r"(?i)method-override:\s*delete|_method=delete|\bmutation\b[^{]{0,300}\{(?:\s|\\n){0,80}\w{0,60}(?:delete|destroy)"
)
_DELETING_PATH = regex(r"(?i)/_?(?:delete(?:_by_query)?|destroy|purge)/?(?:\?|$)")
_FORM_FILE = regex(r"[^=]*=[@<]([^;,\"]*)(;type=[^;,]*|;filename=[^;,]*)*")


def curl(reading: Reading) -> None:
    globs = not reading.has("-g")
    urls = [_with_scheme(url) for url in reading.operands]
    for url in reading.values("--url"):
        if listed := certain_start(url).startswith("@"):
            reading.file("read", after(url, 1), ("--url",))
        urls.append(Dynamic(f"the URLs listed in {url}") if listed else _with_scheme(url))
    for url in urls:
        _curl_url(reading, url, globs)
    for proxy in reading.values(*_PROXIES):
        if proxy:
            reading.url(_with_scheme(proxy))
    for option in reading.each(*_CHANGING_HOST):
        reading.url(Dynamic(f"the host that {option.names[-1]} leads to"))
    if any(type(method) is not str or method not in ("GET", "HEAD") for method in reading.values("-X")):
        reading.other_effects = True
    _note_deletion(reading, reading.values("-X"), urls)
    if reading.has("-n", "--netrc-optional"):
        reading.file("read", os.path.expanduser("~/.netrc"), ("-n", "--netrc"))
    for option in reading.options:
        if option.value is not None and (file := _sent_file(option, option.value, globs)) is not None:
            reading.file("read", file, option.names)
    _curl_outputs(reading, urls, globs)


def _note_deletion(reading: Reading, methods: list[str], urls: list[str]) -> None:
    """A request deletes by its method, or by a header, a GraphQL mutation or a path that says so."""
    for method in methods[-1:]:
        start = certain_start(method).upper()
        reading.destructive |= start == "DELETE" or (isinstance(method, Dynamic) and "DELETE".startswith(start))
    sent = [outline(option.value) for option in reading.options if option.value and option.names[0] in _SENDING]
    if "@-" in sent:
        sent.append(outline(reading.stdin or ""))
    if any(map(_ASKS_TO_DELETE.search, sent)):
        reading.destructive = True
    if "POST" in methods or reading.has("-d", "--json", "--data-raw", "--data-binary", "--post-data"):
        reading.destructive |= any(_DELETING_PATH.search(outline(url)) for url in urls)


def _with_scheme(url: str) -> str:
    return url if isinstance(url, Dynamic) or _SCHEME.match(url) else f"http://{url}"


def _curl_url(reading: Reading, url: str, globs: bool) -> None:
    start = certain_start(url)
    glob = _GLOB.search(start) if globs else None
    if start.lower().startswith("file:"):
        access: Access = "write" if reading.has("-T") else "read"
        reading.file(access, Dynamic(url) if glob or isinstance(url, Dynamic) else _local_path(url))
        reading.other_effects = True
        return
    authority = _AUTHORITY.match(start)
    if glob and (authority is None or glob.start() <= authority.end()):
        url = Dynamic(url, start[: glob.start()])
        reading.file("read", url)  # The scheme may turn out to be `file`.
    if not start.lower().startswith(("http://", "https://")):
        reading.other_effects = True
    reading.url(url)


def _local_path(url: str) -> str:
    from urllib.parse import unquote

    path = re.split("[?#]", url[len("file:") :], maxsplit=1)[0]
    if path.startswith("//"):
        path = "/" + path[2:].partition("/")[2]
    # curl drops dot segments from the text, where the system would first follow links.
    return Dynamic(url) if ".." in unquote(path) else unquote(path)


def _sent_file(option: Option, value: str, globs: bool) -> str | None:
    """The file that an option's value names for curl to read, if it does."""
    name, start = option.names[0], certain_start(value)
    dynamic = isinstance(value, Dynamic)
    if name in ("-d", "--data-ascii", "--data-binary", "--json", "-H", "-w"):
        return after(value, 1) if start.startswith("@") else value if dynamic and not start else None
    if name in ("--data-urlencode", "--url-query"):
        return None if "=" in start else value if dynamic else value.partition("@")[2] or None
    if name == "-b":
        return None if "=" in start else value
    if name == "-T" and value != ".":
        return Dynamic(value) if globs and type(value) is str and _GLOB.search(value) else value
    if name == "-F":
        if not dynamic and (simple := _FORM_FILE.fullmatch(value)):
            return simple[1].strip()
        return Dynamic(f"the files in {value}") if dynamic or re.search(r"=\s*[@<]", value) else None
    return None


def _curl_outputs(reading: Reading, urls: list[str], globs: bool) -> None:
    _write_outputs(reading, "-D", "-c", "--trace", "--trace-ascii", "--stderr")
    for text in reading.values("-w"):
        if isinstance(text, Dynamic) or text.startswith("@") or "%output{" in text:
            reading.file("write", Dynamic(f"the files in {text}"), reading.spellings("-w"))
    outputs = [
        (Dynamic(name) if globs and "#" in name else name, reading.spellings("-o"))
        for name in reading.values("-o")
        if name != "-"
    ]
    for option in reading.each("-O", "--remote-name-all")[:1]:
        outputs += [(_remote_name(url, certain=not reading.has("-J")), option.names) for url in urls]
    directories = reading.values("--output-dir")
    for name, names in outputs:
        reading.file("write", joined(directories[-1], name) if directories else name, names)


def _write_outputs(reading: Reading, *names: str) -> None:
    for option in reading.each(*names):
        if option.value is not None and option.value != "-":
            reading.file("write", option.value, option.names)


def _remote_name(url: str, certain: bool) -> str:
    """The name under which `url` is saved. It is not `certain` if the server can choose it."""
    name = re.split("[?#]", url, maxsplit=1)[0].partition("//")[2].partition("/")[2].rpartition("/")[2]
    if certain and type(url) is str and re.fullmatch(r"\.?\w[\w.+-]*", name) and not _GLOB.search(url):
        return name
    return Dynamic(f"the name of {url}")


def wget(reading: Reading) -> None:
    urls = [_with_scheme(url) for url in reading.operands]
    urls += [Dynamic(f"the URLs listed in {name}") for name in reading.values("-i")]
    if reading.has("-H"):
        urls.append(Dynamic("the hosts that the pages link to"))
    for url in urls:
        reading.url(url)
    _note_deletion(reading, reading.values("--method"), urls)
    if reading.has("-O"):
        _write_outputs(reading, "-O")
        return
    directory = (reading.values("-P") or ["."])[-1]
    if reading.has("-r", "-m", "-p"):
        reading.file("write", directory, (), ARRIVING)
    elif not reading.has("--spider"):
        certain = reading.understood and not reading.has("--content-disposition")
        for url in urls:
            index = type(url) is str and (url.endswith("/") or url.count("/") == 2)
            name = _remote_name(f"{url.rstrip('/')}/index.html" if index else url, certain and "?" not in url)
            reading.file("write", joined(directory, name) if reading.has("-P") else name)
