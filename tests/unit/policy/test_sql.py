import sqlite3
from contextlib import closing

import psycopg
import pytest

from sayso.policy.sql import DIALECTS, only_selects
from sayso.policy.sql_dialects import RULES

ANYWHERE = [
    "select 1",
    "SELECT a, count(*) FROM t WHERE a IN (1, 2) AND NOT (b LIKE 'drop%') GROUP BY a ORDER BY 2;",
    "select 1; select 2",
    "-- Who?\nselect 'delete from t; --' /* nobody */ from t",
    "with c(n) as (select a from t) select n from c union all select max(a) from t",
    "select case when a > 1 then lower(b) else 'none' end, cast(a as decimal(9, 2)) from t",
    "select row_number() over (partition by b) from t x join (select a z from t) y on 1=1",
    "select coalesce(sum(a), 0) from t where exists (select 1 from t) having count(distinct b) > 1",
]
ONLY_IN = {
    "postgres": [
        "select date_trunc('day', now() - interval '1d'), extract(year from now()), a::text from t",
        "select string_agg(b, ',' order by b) filter (where b ~ '\\d') from t limit 5 offset 1",
        "select '{}'::jsonb ->> 'a', array[1], s.n from generate_series(1, 3) as s(n)",
        "select e.key, t.a, jsonb_array_length(b::jsonb->'c') from t, jsonb_each('{}') e --all",
        'select G.N, g."n" from abs(1) "g"(N)',
        "select g.g, u.n from generate_series(1, 2) g, unnest(array[1]) with ordinality u(v, n)",
        "select e.value, s.count from jsonb_array_elements('[]') e, (select count(*) from t) s",
        "with t as (select x.a from t x where x.b = '') select x.a from t x",
        "select v.column1, array(select t.a from t) from (values (1)) v",
        "select x.n from (select 1 n) x union select x.m from (select 1 m) x",
        "with c as not materialized (select * from t) select c.a from c where b not like ('a')",
        "select 2*-a, a<>-1, a << 1, a::double precision, b::character varying(9) from t",
        "select date '2026-01-01', now() at time zone 'UTC', trim(both 'x' from b) from t",
        "select 't'::regclass, to_tsvector(b) @@ to_tsquery('a') from t",
        "select make_interval(days => 1), quote_ident(b), regexp_count(b, 'a') from t",
        "select percentile_cont(0.5) within group (order by a), b from t group by cube(b)",
    ],
    "mysql": [
        "select `a`, ifnull(b, ''), date_format(now(), '%Y'), group_concat(b) from t limit 1, 2",
        "SELECT QUOTE(sku), CONVERT(sku USING utf8mb4), JSON_OBJECT('a', 1) FROM items",
        "select group_concat(distinct b order by b separator ','), if(a, 1, 2) from t",
        "select a from t where a = any (select 1) or a < some (select 2)",
        "select date_add(now(), interval 1 day), timestampdiff(day, a, b) from t",
    ],
    "sqlite": [
        "select strftime('%Y', 'now'), json_extract('{}', '$.a') from t",
        "select c.name, e.value from pragma_table_info('t') c, json_each('[1]') e",
    ],
    "tsql": [
        "select top (5) [a], getdate(), isnull(b, '') from dbo.t",
        "select x.n from t cross apply (select a n) x outer apply (select b m) y",
        "select convert(varchar(9), a), dateadd(day, 1, a) from t, string_split(b, ',') s",
    ],
    "duckdb": ["select list_sum([1]), arg_max(a, b order by a), a::double from main.t, range(3)"],
    "bigquery": ["select split(b)[offset(0)], array_agg(a ignore nulls limit 1) from `p.d.t`"],
    "snowflake": ["select f.value:a::string, nvl2(a, 1, 2) from t, lateral flatten(input => b) f"],
}
# PostgreSQL refuses each of these in a read-only transaction, which checks the label.
WRITES = [
    "select * into u from t",
    "with d as (delete from t returning *) select * from d",
    "with u as (update t set a = 1 returning a) select 1",
    "select 1; delete from t",
    "select 1;insert into t values (1)",
    "select * from t for update",
    "select * from (select * from t for share) x",
    "select nextval('s')",
    "select a from t where a = (select setval('s', 1))",
    "select 1 from t order by NEXTVAL ('s')",
    "select \"nextval\"('s')",
    "select pg_catalog.nextval/**/('s')",
    "select * from nextval('s')",
    "select len(1)",
    "select top(1)",
    "select g.ts_stat from lower('select to_tsvector(len(1)::text)') g",
    "select lower.ts_stat from lower('select to_tsvector(len(1)::text)')",
    "select g.ts_stat from t, lateral unnest(array['select to_tsvector(len(1)::text)']) g",
    "select own.lower('a')",
    "explain analyze delete from t",
    "create table u as select 1",
    "select 1 --\r; delete from t",
    "select '\\'; delete from t; --'",
    "select E'\\''; delete from t; --'",
    "select 1 /* /* */ ' */; delete from t; --'",
    "select $a$ ' $a$; delete from t; --'",
]
LONG = "g" * 63
# In PostgreSQL each of these calls one of the functions that `recording_postgres` defines.
HIDDEN_CALLS = [
    'SELECT g.F FROM t a, abs(a.a) g("F")',
    'select g."F" from abs(1) g(F)',
    'select G.f from abs(1) "g"',
    f"select {LONG}x.f from abs(1) {LONG}y",
    f'select (select {LONG}x.f from abs(1) {LONG}y) from t "{LONG}x"',
    f"select {LONG}.f from abs(1) {LONG}\u00e9",
    "select ran\u212a(1)",
    'select g.U&"f" from abs(1) g(u)',
    *(f"select g.f from {word} g" for word in ("current_user", "user", "current_schema")),
    'select "session_user".f from session_user',
    "select g.f from t, lateral current_role g",
    "select g.f from cast(1 as int) g",
    "select g.f from rows from (abs(1)) g",
    "select g.f from (abs(1) g cross join t)",
    "select g.key from abs(1) g",
    "select e.value from jsonb_array_elements('[1]') e(a)",
    "select f.f from jsonb_array_elements('[1]') f",
    'select (select "asof".f from abs(1) asof join t on true) from t "asof"',
    "select ((select 1 from abs(1) g) order by g.f) from t g",
    "select s.of_row from (select 1 a) s",
    "select v.of_row from (values (1)) v(a)",
    "with c as (select 1 a union select 2) select c.of_row from c",
    "select date_part(g.f, now()) from abs(1) g",
    "select date_trunc((select g.f from abs(1) g), now())",
    "select 1 *~ 1",
    "select 1 <=> 1",
    "select 'a'::datetime",
    "select cast('a' as datetime)",
    "select datetime 'a'",
    "select 'a' between cube(1) and 'b'",
    "select 'a' between symmetric over(1) and 'b'",
    "select join(1, 2)",
    "select 1, like(1, 2)",
    "select not like(1, 2) is null",
]
# In SQLite each of these runs a pragma, or calls a function that the application defines.
SQLITE_HIDDEN_CALLS = [
    "select * from pragma_optimize",
    "SELECT 1 IN pragma_optimize",
    "select 1 not in main.[PRAGMA_optimize]",
    "select 1 in 'pragma_optimize'",
    "select 'a' regexp 'b'",
    "select 'a' match 'b'",
    "select ran\u212a(1)",
    "select any(1)",
    "select 1 from t group by cube(1)",
]
OTHERS = {
    "postgres": [
        *HIDDEN_CALLS,
        *("", ";", "-- nothing", "selec 1", "select 'a", "call p()", "set role admin"),
        *("select pg_sleep(9)", "select pg_advisory_lock(1)", "select pg_read_file('a')"),
        *("select set_config('a', 'b', false)", "select pg_terminate_backend(1)", "lock table t"),
        *("copy (select 1) to '/tmp/a'", "select 1 \\g a", "select 1 {# ; drop table t #}"),
        *("select a::own_type from t", "select 1 operator(own.+) 1", "select 1\0"),
        *("select 1; else; vacuum", "select 1 from t " + "join t " * 30 + "for share"),
        "select " + "date(" * 30 + "own()" + ")" * 30,
        "select " + "(" * 2000 + "1" + ")" * 2000,
    ],
    "mysql": [
        *("select 1 into outfile 'a'", "select 1 into @a", "select @a := 1", "select sleep(9)"),
        *("select 1 /*!, sleep(9) */", "select 1 /*M!, sleep(9) */", "select 1 --sleep(9)"),
        *("select * from t lock in share mode", "select get_lock('a', 1)", "select load_file('a')"),
        *("select any(1)", "select 1 = some(1)"),
        *("select 1e1into @a", "select sum (a) from t", "select next value for s"),
        *("select s.`NEXTVAL`", "select uuid_short()", "select a['], sleep(9) -- ']"),
    ],
    "sqlite": [
        "select load_extension('a')",
        "pragma user_version = 1",
        "attach 'a' as a",
        *SQLITE_HIDDEN_CALLS,
        "select * from bytecode where stmt = 'pragma foreign_keys = off'",
        *("select data from fsdir where path = 'a'", "select * from abs(1)", "select 1 in abs(1)"),
        "select @a::text(');vacuum;--')",
        "select :a::text(');vacuum;--')",
        "select :lower(');vacuum;--')",
    ],
    "tsql": [
        *("select 1 shutdown", "select 1 delete from t", "select 1 exec ('a')", "select @a = 1"),
        *(
            "select * from t with (updlock)",
            "select * from t (tablockx)",
            "select next value for s",
            *("select * from t holdlock", "select 0x1shutdown", "select $1shutdown"),
            *("select £1shutdown", "select * from t as x(updlock)", "select * from len(1)"),
        ),
    ],
    "snowflake": [
        *("select s.nextval", 'select s."NEXTVAL"', "select * from t, lateral split(b, ',') s"),
        "select system$cancel_all_queries(1)",
        "select 1 ->> commit",
        "select * from @stage",
        "from 's3://example.invalid/a'",
    ],
    "duckdb": [
        *("from 'https://example.invalid/a.csv'", "select * from read_csv('a')", "from a.csv"),
        *("from a.CSV.gz", 'from a."json?b"', "from 'a'\n'.csv'", 'select (table "a.csv")'),
        *('from (desc "a.csv")', "select a.own() from t", "select 'a'.lower()", "from abs(1)"),
        *("select '::1'::inet", "select getenv('A')", "select list_aggregate([1], 'own')"),
    ],
    "bigquery": ["select * from external_query('a', 'b')"],
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_queries_pass_and_nothing_else_does(dialect):
    queries = ANYWHERE + ONLY_IN.get(dialect, [])
    others = OTHERS.get(dialect, []) + (WRITES if dialect == "postgres" else WRITES[:10])
    assert [text for text in queries if not only_selects(text, dialect)] == []
    assert [text for text in others if only_selects(text, dialect)] == []


def test_postgresql_agrees_with_the_labels(postgres):
    url = postgres.new_database().replace("+psycopg", "")
    with psycopg.connect(url, autocommit=True) as db:
        db.execute("create table t (a int, b text); insert into t values (1); create sequence s")
        db.execute("create schema own")
        for name in ("len(int)", "top(int)", "own.lower(text)"):
            db.execute(f"create function {name} returns bigint language sql return nextval('s')")
        db.execute("set default_transaction_read_only = on")
        for text in ANYWHERE + ONLY_IN["postgres"]:
            db.execute(text)
        for text in WRITES:
            with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
                db.execute(text)


@pytest.fixture
def recording_postgres(postgres):
    """A connection, and a list that grows when one of its owner's functions is called."""
    url, calls = postgres.new_database().replace("+psycopg", ""), []
    body = "returns text language plpgsql as $$ begin raise notice 'called'; return 'day'; end $$"
    with psycopg.connect(url, autocommit=True) as db:
        db.execute("create table t (a int, b text); insert into t values (1)")
        for name in (
            *("f(int)", "f(name)", "f(jsonb)", "f(int, int)", '"F"(int)', "of_row(record)"),
            *("key(int)", "value(jsonb)", "ran\u212a(int)", "join(int, int)", "like(int, int)"),
            *("cube(int)", "over(int)"),
        ):
            db.execute(f"create function {name} {body}")
        for sign in ("*~", "<=>"):
            db.execute(f"create operator {sign} (leftarg = int, rightarg = int, function = f)")
        db.execute("create domain datetime as text check (f(length(value)) > '')")
        db.add_notice_handler(lambda notice: calls.append(notice.message_primary))
        yield db, calls


def test_postgresql_makes_each_hidden_call_and_none_for_what_passes(recording_postgres):
    db, calls = recording_postgres

    def makes_a_call(text):
        calls.clear()
        db.execute(text)
        return "called" in calls

    assert [text for text in HIDDEN_CALLS if not makes_a_call(text)] == []
    assert [text for text in ANYWHERE + ONLY_IN["postgres"] if makes_a_call(text)] == []


def test_postgresql_has_each_listed_function_and_few_are_volatile(recording_postgres):
    query = "select proname, provolatile from pg_proc where pronamespace = 11"  # pg_catalog
    built_in, listed = recording_postgres[0].execute(query).fetchall(), RULES["postgres"].functions
    keywords = {
        name for (name,) in recording_postgres[0].execute("select word from pg_get_keywords()")
    }
    assert listed - {name for name, _ in built_in} - keywords == set()
    assert listed & {name for name, kind in built_in if kind == "v"} == {
        *("clock_timestamp", "timeofday", "gen_random_uuid", "random", "pg_blocking_pids"),
        *("pg_is_in_recovery", "pg_database_size", "pg_indexes_size", "pg_relation_size"),
        *("pg_table_size", "pg_tablespace_size", "pg_total_relation_size"),
    }


def test_sqlite_makes_each_hidden_call_and_none_for_what_passes():
    calls = []

    def authorize(action, name, *_):
        if action == sqlite3.SQLITE_PRAGMA and name != "table_info":
            calls.append(name)
        return sqlite3.SQLITE_OK

    def makes_a_call(text):
        calls.clear()
        db.executescript(text)
        return bool(calls)

    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript("create table t (a, b); insert into t values (1, 'a')")
        db.set_authorizer(authorize)
        for name in ("regexp", "match", "ran\u212a", "any", "cube"):
            db.create_function(
                name, 2 if name in ("regexp", "match") else 1, lambda *given: calls.append(given)
            )
        assert [text for text in SQLITE_HIDDEN_CALLS if not makes_a_call(text)] == []
        assert [text for text in ANYWHERE + ONLY_IN["sqlite"] if makes_a_call(text)] == []


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_listed_function_passes_and_hides_nothing_in_its_arguments(dialect):
    def passes(name, *arguments):
        return only_selects(f"select {name}({', '.join(arguments)}) from t", dialect)

    rules, lock = RULES[dialect], "(select a from t for share)"
    assert [name for name in rules.functions - rules.own_grammar if not passes(name, "a")] == []
    for arguments in ((lock, "a"), ("a", "a", lock)):
        assert [name for name in rules.functions if passes(name, *arguments)] == []


def test_the_text_of_a_statement_is_never_logged(caplog):
    assert not only_selects("call pay('s3cret')", "postgres")
    assert "s3cret" not in caplog.text


def test_a_query_may_have_parameters():
    assert only_selects("select a from t where a = any($1) and b = $2", "postgres")
    assert only_selects("select a from t where a = ? or b = :b", "sqlite")
