"""Database clients: the statements that they are given by an option, by an operand or on standard input."""

from __future__ import annotations

import re
from collections.abc import Sequence

from msgspec import Struct

from gatepost.actions import HOLE, outline
from gatepost.regexes import regex
from gatepost.shell.catalogue.reading import Reading


class _Client(Struct, frozen=True):
    """A client's dialect of SQL, and the commands of its own that it takes among the SQL."""

    dialect: str
    command: str
    """Finds one of its own commands."""
    only_shows: str
    """Fits those that only show something, or change how it is shown."""
    destroys: str = "(?!)"


_PSQL = _Client(
    "postgres",
    r"(?m)(?:^[ \t]*+\\|\\(?=g[a-z]*\b))[^\n]*",
    r"\\(?:d[A-Za-z]{0,3}|l|list|z|sf|sv|x|a|t|timing|conninfo|q)\+?(?: +[\w.*\"]+)*+;?",
    r"\\gexec\b.*",
)
_MYSQL = _Client("mysql", r"(?im)\\[gG]|^[ \t]*+(?:source|system|delimiter|\\[.!])\s[^\n]*", r"\\[gG]")
_SQLITE = _Client(
    "sqlite",
    r"(?m)^\.[^\n]*",
    r"\.(?:tables|schema|fullschema|indexes|indices|databases|dbinfo|dump|headers?|mode|width|timer|quit|exit)"
    r"(?: +[\w%*-]++)*+",
    r"\.restore\b.*",
)
_DUCKDB = _Client("duckdb", _SQLITE.command, _SQLITE.only_shows)

_LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1")
_PLAIN_DATABASE = regex(r"[\w.-]+|postgres(?:ql)?://(?:[\w.:-]+@)?(?:localhost|127\.0\.0\.1)(?::\d+)?(?:/[\w.-]*)?")
_MAY_DESTROY = regex(r"(?i)(?:^|;)\s*+(?:drop|truncate|delete|update|alter)\s")
_REDIS_DESTROYS = regex(
    r"""(?im)^[ \t]*+["']?(?:flushall|flushdb|del|unlink|swapdb|shutdown|replicaof|slaveof|function\s+flush"""
    r"""|cluster\s+reset|ft\.dropindex)(?![\w.-])|redis\.p?call\(\s*["'](?:del|unlink|flush)"""
)
_CODE_DESTROYS = regex(
    r"\.(?:drop|dropDatabase|dropCollection|dropAll\w+|dropUser|deleteMany|deleteOne|findOneAndDelete|remove|delete"
    r"|truncate)\s*\(|\.(?:delete|destroy|drop)_all\b|::truncate\(|\bdropDatabase\b"
    r"|(?i:\bdetach\s+delete\b|\bdrop\s+database\b)"
)


def psql(reading: Reading) -> None:
    places = [*reading.operands[:1], *reading.values("-d")]
    plain = all(type(place) is str and _PLAIN_DATABASE.fullmatch(place) for place in places)
    takes_input = not reading.has("-c", "-l", "-f") or "-" in reading.values("-f")
    # Any other variable may be put into a statement.
    plain &= all(setting.startswith("ON_ERROR_STOP=") for setting in reading.values("-v"))
    _read_sql(reading, _PSQL, reading.values("-c"), takes_input=takes_input, plain=plain and _is_local(reading))


def mysql(reading: Reading) -> None:
    texts = reading.values("-e", "--init-command")
    _read_sql(reading, _MYSQL, texts, takes_input=not reading.has("-e"), plain=_is_local(reading))


def sqlite(reading: Reading) -> None:
    """sqlite3 and duckdb, whose first operand is the database's file, and whose others are statements."""
    file, *texts = reading.operands or [":memory:"]
    texts += reading.values("-c")
    client = _DUCKDB if reading.program == "duckdb" else _SQLITE
    plain = type(file) is str and not file.startswith(("file:", "md:")) and "://" not in file
    _read_sql(reading, client, [*reading.values("-cmd"), *texts], takes_input=not texts, plain=plain)
    if file != ":memory:":
        if reading.kind == "known":
            reading.file("read", file)
    elif not re.search(r"(?i)\battach\b|\.open\b", " ".join((*reading.arguments, reading.stdin or ""))):
        reading.destructive = False


def _is_local(reading: Reading) -> bool:
    return all(host in _LOCAL_HOSTS for host in reading.values("-h"))


def _read_sql(reading: Reading, client: _Client, texts: Sequence[str], *, takes_input: bool, plain: bool) -> None:
    """The command is known if it is `plain` but for its statements, and they are all shown and only read."""
    reading.runs_input = takes_input
    if takes_input:
        plain &= bool(reading.stdin)
        # What is wholly unknown may come from a file, which is not looked into.
        texts = [*texts, reading.stdin] if reading.stdin and outline(reading.stdin).strip() != HOLE else texts
    for text in texts:
        plain &= _read_statements(reading, client, outline(text).replace(HOLE, "x")) and type(text) is str
    if plain and reading.understood and (texts or not takes_input):
        reading.kind = "known"


def _read_statements(reading: Reading, client: _Client, text: str) -> bool:
    """Note whether `text` destroys anything, and say whether it only reads."""
    commands = [command.strip() for command in re.findall(client.command, text)]
    only_reads = all(re.fullmatch(client.only_shows, command) for command in commands)
    reading.destructive |= any(re.fullmatch(client.destroys, command) for command in commands)
    # The rows that follow `COPY … FROM stdin` are data.
    sql = re.sub(r"(?ims)(?<=\bstdin;)$.*?(?:^\\\.$|\Z)", "", text)
    sql = re.sub(client.command, ";", sql)
    if not sql.strip("; \t\n"):
        return only_reads
    sql, variables = re.subn(r"(?<=[\s=(,]):'\w+'", "x", sql)  # psql puts a quoted value here.
    # The client may find a command of its own where there seems to be a string or a comment.
    ambiguous = variables or "\\" in sql or (commands and re.search(r"[$#]|--|/\*", text))
    return _parse(reading, sql, client.dialect) and only_reads and not ambiguous


def _parse(reading: Reading, sql: str, dialect: str = "") -> bool:
    """Note whether `sql` destroys anything or cannot be made out, and say whether it only reads."""
    from gatepost.sql import MAX_LENGTH, Effect, effect_of

    fits = reading.sql_size + len(sql) <= MAX_LENGTH
    reading.sql_size += len(sql) if fits else 0
    effect = effect_of(sql, dialect) if fits else Effect.NOT_KNOWN
    reading.destructive |= effect >= Effect.NOT_KNOWN
    return effect is Effect.READS


def guess_sql(reading: Reading) -> None:
    """Look for destructive SQL in all that a program is given, when it is not known which of that is SQL."""
    values = (option.value or "" for option in reading.options)
    texts = map(outline, (*reading.operands, *values, reading.stdin or ""))
    if sql := "\n;".join(filter(_MAY_DESTROY.search, texts)):
        _parse(reading, sql.replace(HOLE, "x").replace("`", '"'))
    reading.runs_input = True


def redis(reading: Reading) -> None:
    reading.runs_input = not reading.operands
    text = " ".join(map(outline, reading.operands)) or outline(reading.stdin or "")
    text = "\n".join((text, *(word for word in reading.operands if word.lower() in ("flushall", "flushdb"))))
    reading.destructive |= bool(_REDIS_DESTROYS.search(text)) or (bool(reading.operands) and text.startswith(HOLE))
    if re.match(r"(?i)config get (?:requirepass|masterauth|\*)", text):
        reading.prints_secret()


def code(reading: Reading) -> None:
    """The shell of MongoDB, of Neo4j or of a web framework, which runs code against the database."""
    reading.runs_input = True
    texts = map(outline, (*reading.arguments, reading.stdin or ""))
    reading.destructive |= any(map(_CODE_DESTROYS.search, texts))
