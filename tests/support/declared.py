"""Declarations over DynamoDB tables, and what those tables hold."""

HANDLER = "org.apache.hadoop.hive.dynamodb.DynamoDBStorageHandler"


def properties_clause(properties):
    return f"TBLPROPERTIES ({', '.join(f'{k!r}={v!r}' for k, v in properties.items())})"


def declare(con, table, columns, mapping=None, types=None, name="t", properties=None):
    given = {
        "dynamodb.table.name": table,
        "dynamodb.column.mapping": mapping,
        "dynamodb.type.mapping": types,
        **(properties or {}),
    }
    clause = properties_clause({key: value for key, value in given.items() if value})
    con.execute(f"CREATE EXTERNAL TABLE {name} ({columns}) STORED BY '{HANDLER}' {clause}")


def stored(dynamodb, table, key="id"):
    """The items in DynamoDB's JSON, by the text of one key attribute."""
    pages = dynamodb.get_paginator("scan").paginate(TableName=table)
    return {next(iter(item[key].values())): item for page in pages for item in page["Items"]}
