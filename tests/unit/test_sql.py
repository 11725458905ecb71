import psycopg
import pytest

from sayso.policy.sql import DIALECTS, only_selects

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
    ],
    "mysql": [
        "select `a`, ifnull(b, ''), date_format(now(), '%Y'), group_concat(b) from t limit 1, 2"
    ],
    "sqlite": ["select strftime('%Y', 'now'), json_extract('{}', '$.a') from t"],
    "tsql": ["select top (5) [a], getdate(), isnull(b, '') from dbo.t"],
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
OTHERS = {
    "postgres": [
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
        "select 1e1into @a",
    ],
    "sqlite": [
        "select load_extension('a')",
        "pragma user_version = 1",
        "attach 'a' as a",
        "select * from pragma_optimize",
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
            "select £1shutdown",
        ),
    ],
    "snowflake": [
        "select s.nextval",
        "select system$cancel_all_queries(1)",
        "select 1 ->> commit",
        "select * from @stage",
        "from 's3://example.invalid/a'",
    ],
    "duckdb": ["from 'https://example.invalid/a.csv'", "select * from read_csv('a')"],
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


def test_the_text_of_a_statement_is_never_logged(caplog):
    assert not only_selects("call pay('s3cret')", "postgres")
    assert "s3cret" not in caplog.text


def test_a_query_may_have_parameters():
    assert only_selects("select a from t where a = any($1) and b = $2", "postgres")
    assert only_selects("select a from t where a = ? or b = :b", "sqlite")
