"""What a text of SQL would do, and that SQLite agrees."""

import sqlite3

import pytest

from gatepost.sql import MAX_LENGTH, Effect, effect_of

DIALECTS = ("", "postgres", "mysql", "sqlite", "duckdb")
STATEMENTS = {
    Effect.READS: [
        "",
        "select 1;",
        "SELECT count(*), max(b), lower(c) FROM a WHERE c = 'drop table a; --' GROUP BY c",
        "with t as (select * from a) select * from t union select * from a",
        "-- drop table a\nselect 1 /* delete from a */",
        "explain select * from a",
        "pragma table_info(a)",
        "show tables",
    ],
    Effect.CHANGES: [
        "insert into a values (1, 'x')",
        "select 1; update a set b = 2 where b = 1",
        "create table d (b int references a on delete cascade)",
        "alter table a add column d int references a on delete cascade",
        "alter table a alter column b drop not null",
        "explain delete from a",
        "select * into d from a",
        "select * from a for update",
        "with t as (insert into a values (1) returning b) select * from t",
        "pragma user_version = 2",
        "begin",
        *(
            f"select {function}('a')"
            for function in """pg_terminate_backend pg_read_file lo_export nextval setval set_config dblink_exec
            load_file sleep readfile writefile load_extension edit getenv read_csv read_parquet read_text read_json
            query_to_xml my_function other.now""".split()  # noqa: SIM905
        ),
    ],
    Effect.NOT_KNOWN: [
        "call tidy()",
        "select from where (",
        "select 'open",
        "nonsense",
        "/*! drop table a */ select 1",
    ],
    Effect.DESTROYS: [
        "DROP TABLE a",
        "select 1;\n/* tidy */ drop\ttable a",
        "truncate a",
        "delete from a where b = 1",
        "update a set b = 0",
        "alter table a drop column c",
        "alter table a drop c",
        "with t as (select 1) delete from a",
        "with t as (delete from a returning b) select * from t",
        "explain analyze delete from a",
        "merge into a using d on a.b = d.b when matched then delete",
        "nonsense; drop table a",
    ],
}
CASES = [(text, effect) for effect, texts in STATEMENTS.items() for text in texts]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_statement_has_its_effect(dialect):
    assert {text: effect_of(text, dialect) for text, effect in CASES if effect_of(text, dialect) is not effect} == {}


@pytest.mark.parametrize(
    ("text", "dialect"),
    [
        ("select * from a into outfile '/a'", "mysql"),
        ("select 1--1; drop table a", "mysql"),
        ("select 1--1; drop table a", ""),
        ("select @a := 1", "mysql"),
        (r"select 'a\'; drop table a; --'", "mysql"),
        ("select 1 /* /* */ ; drop table a; -- */", "postgres"),
        ("select * from 'a.csv'", "duckdb"),
        ("from a.csv.gz", "duckdb"),
        ("select data from fsdir where path = 'a'", "sqlite"),
        ("select * from glob('*')", "duckdb"),
        ("select " + "(" * 5000 + "1" + ")" * 5000, ""),
        ("select 1" + " " * MAX_LENGTH, ""),
        ("explain " * 5000 + "select f()", "postgres"),
    ],
    ids=lambda text: text[:30],
)
def test_what_a_server_may_read_differently_does_not_only_read(text, dialect):
    assert effect_of(text, dialect) is not Effect.READS


def test_sqlite_loses_rows_only_to_what_is_said_to_destroy():
    outcomes = set()
    for text, _ in CASES:
        database = sqlite3.connect(":memory:")
        database.executescript("create table a (b, c); insert into a values (1, 'kept'), (3, 'kept')")
        before = list(database.iterdump())
        try:
            database.executescript(text)
        except sqlite3.Error:
            continue
        after, effect = list(database.iterdump()), effect_of(text, "sqlite")
        lost = "".join(after).count("kept") < 2
        assert after == before or effect is not Effect.READS, text
        assert not lost or effect is Effect.DESTROYS, text
        outcomes.add((after == before, lost))
    assert len(outcomes) == 3
