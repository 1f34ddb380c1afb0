"""What sqlglot's nodes and type names stand for."""

from sqlglot import exp

from pystore.query import sqltypes as types

SYMBOLS: dict[type, str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.IntDiv: "//",
    exp.Mod: "%",
}
AGGREGATES: dict[type, str] = {
    exp.Count: "count",
    exp.Sum: "sum",
    exp.Avg: "avg",
    exp.Min: "min",
    exp.Max: "max",
}
DATE_PARTS: dict[type, str] = {
    exp.Year: "year",
    exp.Quarter: "quarter",
    exp.Month: "month",
    exp.Week: "week",
    exp.Day: "day",
    exp.DayOfMonth: "day",
    exp.DayOfYear: "doy",
    exp.DayOfWeek: "dow",
    exp.DayOfWeekIso: "isodow",
    exp.Hour: "hour",
    exp.Minute: "minute",
    exp.Second: "second",
}
AFFIXES: dict[type, str] = {exp.StartsWith: "{}%", exp.EndsWith: "%{}", exp.Contains: "%{}%"}
CAST_TYPES = {
    "BOOLEAN": types.BOOLEAN,
    "FLOAT": types.FLOAT,
    "DOUBLE": types.DOUBLE,
    "TINYINT": types.TINYINT,
    "SMALLINT": types.SMALLINT,
    "INT": types.INTEGER,
    "BIGINT": types.BIGINT,
    "INT128": types.HUGEINT,
    "UTINYINT": types.UTINYINT,
    "USMALLINT": types.USMALLINT,
    "UINT": types.UINTEGER,
    "UBIGINT": types.UBIGINT,
    "DATE": types.DATE,
    "TIME": types.TIME,
    "TIMESTAMPTZ": types.TIMESTAMPTZ,
    "TIMESTAMPNTZ": types.TIMESTAMP,
    "TIMESTAMP": types.TIMESTAMP,
    "DATETIME": types.TIMESTAMP,
    "TIMESTAMP_S": types.TIMESTAMP_S,
    "TIMESTAMP_MS": types.TIMESTAMP_MS,
    "TIMESTAMP_NS": types.TIMESTAMP_NS,
    "TEXT": types.VARCHAR,
    "VARBINARY": types.BLOB,
}
