"""Tables over files in a local folder."""

TSV = r"ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t'"
ESCAPED_TSV = TSV + r" ESCAPED BY '\\'"
CSV = "ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde'"
JSON = "ROW FORMAT SERDE 'org.openx.data.jsonserde.JsonSerDe'"
PARQUET = "STORED AS PARQUET"
ORC = "STORED AS ORC"
HEADER = {"skip.header.line.count": "1"}
LENIENT = {"ddbapi.malformed": "null"}


class Folders:
    def __init__(self, con, root):
        self.con = con
        self.root = root

    def create(self, columns, storage, files=None, properties=None, name="t"):
        """Declare a table, and give its folder. `files` is names with contents, or one content."""
        folder = self.root / name
        folder.mkdir()
        for file, data in ({"part": files} if isinstance(files, bytes) else files or {}).items():
            (folder / file).write_bytes(data)
        pairs = ", ".join(f"'{key}'='{value}'" for key, value in (properties or {}).items())
        self.con.execute(
            f"CREATE EXTERNAL TABLE {name} {columns and f'({columns})'} {storage}"
            f" LOCATION '{folder.as_uri()}' {pairs and f'TBLPROPERTIES ({pairs})'}"
        )
        return folder

    def rows(self, sql="SELECT * FROM t"):
        return [tuple(row) for row in self.con.execute(sql).fetchall()]

    def read(self, *arguments, **keywords):
        self.create(*arguments, **keywords)
        return self.rows()
