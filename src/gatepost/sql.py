"""What a text of SQL would do: only read, change something, or destroy data.

sqlglot takes long to load, so import this module only once there is SQL to read.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import groupby

from sqlglot import Dialect, Token, TokenType, exp
from sqlglot.errors import SqlglotError

MAX_LENGTH = 50_000


class Effect(IntEnum):
    """In order of harm. A text has the greatest effect of its statements."""

    READS = 0
    CHANGES = 1
    """It does more than read, or may, but loses no data."""
    NOT_KNOWN = 2
    """It cannot be parsed, or it runs code that is not shown."""
    DESTROYS = 3


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_DESTROYING = _set("DROP TRUNCATE DELETE")
_PARSED = _set("SELECT WITH VALUES FROM TABLE DESCRIBE DESC SUMMARIZE UPDATE MERGE (")
_CHANGING = _set(
    """
    INSERT REPLACE CREATE ALTER COMMENT GRANT REVOKE SET RESET USE BEGIN START COMMIT END ROLLBACK SAVEPOINT RELEASE
    LOCK UNLOCK ANALYZE VACUUM REINDEX REFRESH CLUSTER CHECKPOINT OPTIMIZE FLUSH COPY LOAD INSTALL ATTACH DETACH PRAGMA
    SHOW LISTEN NOTIFY RENAME EXPORT IMPORT KILL CHECK STATUS HELP EXIT QUIT
    """
)
# After `ALTER … DROP`, these name a rule on the data, and not the data.
_HOLDS_NO_DATA = _set("NOT DEFAULT CONSTRAINT INDEX KEY CHECK FOREIGN PRIMARY IDENTITY EXPRESSION")
_EXPLAIN = re.compile(r"(?i)EXPLAIN\b\s*((?:\([\w\s,]*\)|QUERY\s+PLAN|ANALY[SZ]E|VERBOSE|FORMAT\s*=\s*\w+|\s)*+)")
_ONLY_REPORTS = re.compile(
    r"(?i)SHOW\s[\w\s.,%*'`=@-]+|PRAGMA\s+(?:(?:table_x?info|table_list|index_list|index_x?info|foreign_key_list"
    r"|foreign_key_check|integrity_check|quick_check)\s*(?:\([\w\s'\"]*\))?|database_list|user_version|schema_version"
    r"|journal_mode|page_count|page_size|foreign_keys|compile_options)"
)
_PURE_FUNCTIONS = _set(
    """
    now version current_database current_schema current_setting database age date_part to_char to_json to_jsonb
    row_to_json json_agg jsonb_agg json_build_object jsonb_build_object jsonb_pretty jsonb_typeof jsonb_array_length
    jsonb_array_elements json_array_length json_each json_valid pg_size_pretty pg_database_size pg_relation_size
    pg_total_relation_size pg_table_size pg_indexes_size pg_typeof pg_get_indexdef pg_get_constraintdef pg_get_viewdef
    pg_is_in_recovery format_type to_regclass octet_length cardinality datetime time julianday strftime unixepoch typeof
    printf total quote sqlite_version pragma_table_info unix_timestamp from_unixtime
    """
)
"""Functions that only work out a value, besides those that sqlglot has a class for."""
_NEED_NO_SEMICOLON = _set("DELETE SHUTDOWN COMMIT ROLLBACK RECONFIGURE REVERT SETUSER CHECKPOINT EXEC EXECUTE")
"""In `SELECT 1 DELETE FROM t`, sqlglot sees an alias, and SQL Server a second statement."""
_TABLES_OF_FILES = _set("fsdir zipfile csv tsv json parquet")
_IMPURE_CLASSES = ("Read", "NextValue")
_WRITING_NODES = (exp.DML, exp.DDL, exp.Into, exp.Lock, exp.Command, exp.PropertyEQ)


def effect_of(text: str, dialect: str = "") -> Effect:
    """What `text` would do. `dialect` is one of sqlglot's, such as `postgres`, `mysql`, `sqlite` or `duckdb`."""
    if len(text) > MAX_LENGTH:
        return Effect.NOT_KNOWN
    try:
        tokens = Dialect.get_or_raise(dialect).tokenize(text)
        effect = max((_effect(statement, text, dialect) for statement in _statements(tokens)), default=Effect.READS)
    except (SqlglotError, RecursionError):
        return Effect.NOT_KNOWN
    # MySQL runs what is in `/*! … */`, and to it `--1` is no comment.
    if re.search(r"/\*M?!", text) or (dialect in ("", "mysql") and re.search(r"--[^\s-]", _unquoted(tokens, text))):
        return max(effect, Effect.NOT_KNOWN)
    # Whether a backslash ends a string, and whether comments nest, depends on the server.
    return max(effect, Effect.CHANGES) if re.search(r"\\['\"]", text) or text.count("/*") > 1 else effect


def effect_on_any_server(text: str) -> Effect:
    """What `text` would do on a server whose dialect is not known."""
    effects = (effect_of(text, dialect) for dialect in ("postgres", "mysql", "sqlite", "tsql"))
    # Dialects disagree on where these quotes and comments end, so one could hide a statement from another.
    if re.search(r"[`$#\[\\]|--|/\*|(?i:\bn?q')|'''|\"\"\"", re.sub(r"`\w+`|\[\w+\]|\$\d+", "", text)):
        return max(effects)
    first = next(effects)
    return Effect.READS if first is Effect.READS or Effect.READS in effects else first


def _unquoted(tokens: Sequence[Token], text: str) -> str:
    """The blanks and comments between the tokens."""
    edges = [-1, *(edge for token in tokens for edge in (token.start, token.end)), len(text)]
    return " ".join(text[end + 1 : start] for end, start in zip(edges[::2], edges[1::2], strict=True))


def _statements(tokens: Sequence[Token]) -> Iterator[list[Token]]:
    for is_end, group in groupby(tokens, lambda token: token.token_type is TokenType.SEMICOLON):
        if not is_end:
            yield list(group)


def _effect(tokens: list[Token], text: str, dialect: str) -> Effect:
    written = text[tokens[0].start : tokens[-1].end + 1]
    verb = re.split(r"\W", written, maxsplit=1)[0].upper() or written[:1]
    if verb in _DESTROYING:
        return Effect.DESTROYS
    if explain := _EXPLAIN.match(written):
        explained = written[explain.end() :]
        effect = Effect.NOT_KNOWN if _EXPLAIN.match(explained) else effect_of(explained, dialect)
        return effect if "ANALY" in explain[1].upper() else min(effect, Effect.CHANGES)
    if verb in _PARSED:
        [statement] = Dialect.get_or_raise(dialect).parser().parse(tokens, text)
        return Effect.NOT_KNOWN if statement is None else _effect_of_query(statement, dialect)
    if verb not in _CHANGING:
        return Effect.NOT_KNOWN
    if _ONLY_REPORTS.fullmatch(written):
        return Effect.READS
    return Effect.DESTROYS if _loses_data(verb, tokens) else Effect.CHANGES


def _loses_data(verb: str, tokens: list[Token]) -> bool:
    """Whether a statement that usually adds something drops a column, say, or replaces a table."""
    words = ["" if token.token_type is TokenType.STRING else token.text.upper() for token in tokens]
    if verb == "ALTER":
        triples = zip(words, words[1:], words[2:], strict=False)
        dropped = (after for before, word, after in triples if word in _DESTROYING and before != "ON")
        return any(word.partition(" ")[0] not in _HOLDS_NO_DATA for word in dropped)
    return words[1:4] == ["OR", "REPLACE", "TABLE"] or words[:2] == ["INSERT", "OVERWRITE"]


def _effect_of_query(statement: exp.Expr, dialect: str) -> Effect:
    effect = Effect.READS if isinstance(statement, exp.Query | exp.Values | exp.Describe) else Effect.CHANGES
    for node in statement.walk():
        if isinstance(node, exp.Delete) or (isinstance(node, exp.When) and node.args["then"].name.upper() == "DELETE"):
            return Effect.DESTROYS
        if isinstance(node, exp.Update) and _has_no_filter(node) and not isinstance(node.parent, exp.When):
            return Effect.DESTROYS
        if isinstance(node, exp.Identifier) and not node.quoted and node.name.upper() in _NEED_NO_SEMICOLON:
            return Effect.NOT_KNOWN
        if isinstance(node, _WRITING_NODES) or _may_have_effects(node, dialect):
            effect = Effect.CHANGES
    return effect


def _has_no_filter(update: exp.Update) -> bool:
    """A condition that names no column, such as `1 = 1`, treats all rows alike."""
    where = update.args.get("where")
    return not (where and where.find(exp.Column))


def _may_have_effects(node: exp.Expr, dialect: str) -> bool:
    """Whether this is a function that may do more than work out a value, or a table that is really a file."""
    if isinstance(node, exp.Anonymous):
        return node.name.lower() not in _PURE_FUNCTIONS or isinstance(node.parent, exp.Dot)
    if isinstance(node, exp.Table):
        # To DuckDB, `pay.csv` is a file unless there is such a schema.
        is_file = dialect == "duckdb" and node.db.lower() not in ("", "main", "information_schema", "pg_catalog")
        return is_file or bool(re.search(r"[./]", node.name)) or node.name.lower() in _TABLES_OF_FILES
    return isinstance(node, exp.Func) and type(node).__name__.startswith(_IMPURE_CLASSES)
