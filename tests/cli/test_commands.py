import json
from pathlib import Path

import pytest

import pystore as ps

ORDERS = "id,city,price\n1,Oslo,9.5\n2,Lima,20\n3,,4\n"
QUERY = "SELECT city, price FROM t WHERE id > 1 ORDER BY id"


@pytest.fixture
def shop(cli):
    cli.load(ORDERS, "--key", "id", "--model", "unique")


@pytest.mark.usefixtures("shop")
class TestOnATable:
    def test_sql_in_each_format(self, cli):
        assert cli("sql", "db", QUERY) == "city,price\nLima,20.0\n,4.0\n"
        assert list(map(json.loads, cli("sql", "db", QUERY, "--format", "jsonl").splitlines())) == [
            {"city": "Lima", "price": 20},
            {"city": None, "price": 4},
        ]
        assert cli("sql", "db", QUERY, "--format", "table").splitlines() == [
            "city  price",
            "----  -----",
            "Lima   20.0",
            "NULL    4.0",
            "(2 rows)",
        ]

    def test_json_keeps_both_columns_of_one_name(self, cli):
        assert cli("sql", "db", "SELECT 1 a, 2 a", "--format", "jsonl") == '{"a":1,"a_1":2}\n'

    def test_a_table_that_is_cut_short_says_so(self, cli):
        printed = cli("sql", "db", QUERY, "--format", "table", "--max-rows", "1")
        assert printed.splitlines()[2:] == [
            "Lima   20.0",
            "(the first 1 row; --max-rows shows more)",
        ]

    def test_explain_prints_the_plan_of_a_query_that_has_run(self, cli):
        with ps.open("db") as db:
            unread = db.sql(QUERY).explain()
        printed = cli("sql", "db", QUERY, "--explain")
        assert printed.splitlines()[0] == unread.splitlines()[0]
        assert len(printed) > len(unread) + 1
        assert "Lima" not in printed

    def test_an_old_version_can_be_read(self, cli):
        with ps.open("db") as db:
            version = db.table("t").version
            db.table("t").delete("true")
        assert cli("sql", "db", "SELECT count(*) n FROM t", "--version", str(version)) == "n\n3\n"

    @pytest.mark.parametrize(
        ("query", "cause"),
        [
            ("SELEC 1", ""),
            ("SELECT nope FROM t", "nope"),
            ("SELECT * FROM nope", "nope"),
            ("DELETE FROM t", "SELECT"),
            ("SELECT * FROM 'rows.csv'", "rows.csv"),
            ("SELECT id * 9223372036854775807 FROM t", "verflow"),
        ],
    )
    def test_bad_sql_is_one_line_and_no_rows(self, cli, query, cause):
        assert cause in cli.fails("sql", "db", query)
        assert cli.run("sql", "db", query).out == ""

    @pytest.mark.parametrize("name", ["a.csv", "a.tsv.gz", "a.jsonl", "a.parquet", "a.arrow"])
    def test_export_and_import_give_the_same_table(self, cli, name):
        cli("export", "db", "t", name)
        cli("import", "db", "copy", name)
        with ps.open("db") as db:
            assert db.table("copy").scan().to_arrow() == db.table("t").scan().to_arrow()

    def test_export_some_rows_to_stdout(self, cli):
        options = ("--where", "price > 5", "--columns", "city", "--order-by", "id DESC")
        assert cli("export", "db", "t", "-", *options) == "city\nLima\nOslo\n"

    def test_export_cannot_overwrite_the_database(self, cli):
        line = cli.fails("export", "db", "t", "db/catalog.sqlite", "--format", "csv")
        assert "inside the database" in line
        assert len(cli.rows()) == 3

    def test_info(self, cli):
        cli.load("n\n1\n", table="other")
        printed = cli("info", "db", "T")
        assert "Table t: unique, key (id)" in printed
        assert "3 rows" in printed
        assert "other" not in printed
        assert "Table other: duplicate" in cli("info", "db")

    def test_compact_and_vacuum(self, cli):
        cli.load("id,city,price\n1,Quito,1\n")
        cli("compact", "db")
        cli("vacuum", "db", "t", "--history", "0")
        with ps.open("db") as db:
            info = db.table("t").info()
            assert (info.rows, info.dead_rows, info.segments) == (3, 0, 1)
            assert db.table("t").history() == [info.version]
        assert "duration" in cli.fails("vacuum", "db", "--history", "soon")

    def test_verify_finds_damage_in_the_tables_asked_about(self, cli):
        with ps.open("db") as db:
            texts = [f"{n * n * 2654435761:x}" for n in range(200_000)]
            db.create_table("large", {"text": "string"}).write({"text": texts})
        assert cli("verify", "db") == "No problems found.\n"
        [segment] = Path("db/segments").iterdir()
        data = bytearray(segment.read_bytes())
        data[len(data) // 2] ^= 1
        segment.chmod(0o600)
        segment.write_bytes(data)
        assert segment.name in cli.run("verify", "db").out
        assert "damaged" in cli.fails("verify", "db", "LARGE")
        assert cli("verify", "db", "t") == "No problems found.\n"

    @pytest.mark.parametrize("command", ["info", "verify", "compact", "vacuum"])
    def test_an_unknown_table(self, cli, command):
        assert "nope" in cli.fails(command, "db", "nope")


@pytest.mark.parametrize(
    "command",
    [["sql", "SELECT 1"], ["export", "t", "a.csv"], ["info"], ["verify"], ["compact"], ["vacuum"]],
)
def test_only_import_creates_a_database(cli, command):
    assert "typo" in cli.fails(command[0], "typo", *command[1:])
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("arguments", [["nope"], ["sql"], ["info", "db", "--nope"]])
def test_a_mistyped_command_is_one_line(cli, arguments):
    assert "--help" in cli.fails(*arguments)


def test_without_arguments_it_lists_the_commands(cli):
    assert "import" in cli()


def test_the_demo(cli):
    printed = cli("demo", "--rows", "20000")
    assert f"SIMD back end: {ps.simd.active()}" in printed
    assert ["returned", "400"] in map(str.split, printed.splitlines())
    assert list(Path().iterdir()) == []
