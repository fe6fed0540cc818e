"""Where the engine evaluates a filter itself, it keeps the samples that DuckDB does."""

import datetime
import random

import duckdb
import headrace as hr
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = 200
WORDS = ["", "a", "Ab", "abc", "é_%", " pad ", "12", "-3", "1.5", "x/y/z", "ΟΔΟΣ", "line\nbreak"]
EVERYDAY = [
    "i > 3", "i between -2 and 4", "i not in (1, 2, null)", "i in (1, 2.5, 3)", "not (i > 0 or b)", "b",
    "b is not true", "i is distinct from j", "i % 3 = -1", "i // 2 = -1", "i / 2 = 1.5", "-i * 2 + 1 < j",
    "abs(i) = 2", "i * 0.1 = 0.3", "f >= 0.1", "f = 0.1", "d > 0.1", "d = f", "d <> 'nan'", "isnan(d)",
    "round(d) = 3", "floor(d) < i", "d > 1e0", "d::int = 2", "s = 'abc'", "s < 'b'", "s like 'a%'", "s like '_b%'",
    "s not like '%b%'", "s ilike 'AB%'", "s like '%'", "s like '%break'", "length(s) = 3", "lower(s) = 'ab'",
    "upper(s) = s", "trim(s) = 'pad'", "s || 'c' = 'abc'", "substring(s, 2, 1) = 'b'", "split_part(s, '/', 2) = 'y'",
    "contains(s, '%')", "starts_with(s, 'a')", "regexp_matches(s, '^-?[0-9]+$')", "try_cast(s as double) > 1",
    "coalesce(i, j, 9) > 3", "nullif(i, 2) is null", "case when i > 0 then j else -j end > 1",
    "case s when 'a' then true when 'abc' then b end", "t >= '2020-01-03'", "t < timestamp '2020-01-02 12:00:00'",
    "year(t) = 2020 and hour(t) > 5", "day = '2020-01-02'", "t::date = day", "len(l) > 1", "list_contains(l, i)",
    "l[1] = 2", "l[-1] > 1", "i in [1, 2]", "o.n > 1", "o.n is null", "O.S = 'a'", "u > 200", "i::varchar = '2'",
]  # fmt: skip


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    rng, start = random.Random(0), datetime.datetime(2020, 1, 1)

    def column(values, kind=None):
        return pa.array(rng.choices([*values, None], k=ROWS), kind)

    table = pa.table(
        {
            "n": range(ROWS),
            "i": column(range(-5, 6)),
            "j": column(range(-3, 4), pa.int32()),
            "u": column([0, 201, 255], pa.uint8()),
            "b": column([True, False]),
            "f": column([0.1, 0.5, -1.0, 2.5], pa.float32()),
            "d": column([0.1, 0.5, -0.0, 2.5, 1.5, 3.4]),
            "s": column(WORDS),
            "t": column([start + datetime.timedelta(hours=7 * n) for n in range(12)]),
            "day": column([start.date() + datetime.timedelta(n) for n in range(3)]),
            "l": column([[], [2], [1, None, 3], [2, 2]]),
            "o": column([{"n": n, "s": s} for n in (1, 2, None) for s in "ab"]),
        }
    )
    pq.write_table(table, path := tmp_path_factory.mktemp("data") / "a.parquet", row_group_size=70)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        return hr.open(path), duckdb.from_arrow(table)


def require_agreement(data, sql):
    ds, relation = data
    sql = f"({sql}) or n = 0"  # as a view cannot be empty
    view = ds._chain.derive({"kind": "filter", "sql": sql})
    assert hr.Dataset(view).metadata("n")["n"].to_pylist() == [
        n for (n,) in relation.filter(sql).project("n").fetchall()
    ], sql


@pytest.mark.parametrize("sql", EVERYDAY)
def test_everyday_conditions(data, sql):
    require_agreement(data, sql)


def test_random_combinations(data):
    rng = random.Random(1)

    def number(depth):
        if not depth:
            return rng.choice(["i", "j", "d", "f", "2", "-1", "0.5", "length(s)", "o.n"])
        return f"{number(depth - 1)} {rng.choice('+-*')} {number(rng.randrange(depth))}"

    for _ in range(100):
        comparison = f"{number(rng.randrange(3))} {rng.choice(['=', '<', '>=', '<>'])} {number(rng.randrange(2))}"
        first, second = rng.choices(EVERYDAY, k=2)
        require_agreement(
            data, f"{first} {rng.choice(['and', 'or'])} not {comparison} {rng.choice(['and', 'or'])} {second}"
        )


EDGES = [
    "i % 7 = 3", "i % 7 = -3", "i % 4294967295 = 1", "i in (3, -3, 10)", "i not in (3, 4294967296)", "3 < i",
    "i in (9223372036854775807, -9223372036854775807)", "d > 0", "0 >= d", "d = 'nan'", "'nan' > d", "d < e", "d = e",
    "d in [0e0, 1e0]", "s in ('a', '')",
]  # fmt: skip


@pytest.fixture
def edges(tmp_path):
    ints = [0, 3, -3, 10, 2**32 - 1, 2**32, 2**32 + 6, 2**63 - 1, -(2**63)]
    floats = [0.0, -0.0, 1.0, -1.0, float("nan"), float("inf"), float("-inf"), float("nan"), 2.0]
    days = pa.array([0] * 8 + [2**31 - 2], pa.date32())
    table = pa.table(
        {"n": range(9), "i": ints, "d": floats, "e": floats[3:] + floats[:3], "s": ["a", "", "b"] * 3, "day": days}
    )
    pq.write_table(table, tmp_path / "a.parquet")
    connection = duckdb.connect()
    connection.from_arrow(table).create("edges")  # or Arrow would do the comparing, with other rules for NaN
    return hr.open(tmp_path / "a.parquet"), connection.table("edges")


def test_extreme_values(edges):
    for sql in EDGES:
        require_agreement(edges, sql)


@pytest.mark.parametrize("sql", ["abs(i) < 0", "i // -1 < 0"])
def test_an_overflow_does_not_wrap_around(edges, sql):
    with pytest.raises(hr.Error, match=r"(?i)overflow"):
        edges[0].filter(sql)


def test_a_far_date_does_not_wrap_around(edges):
    for sql in ("day > date '9000-01-01'", "year(day) > 5000000"):
        assert edges[0].filter(sql).metadata("n")["n"].to_pylist() == [8]
