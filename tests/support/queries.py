"""Short ways to ask a connection and a proxy what happened."""


def rows(con, sql, parameters=None):
    return con.execute(sql, parameters).fetchall()


def column(con, sql, parameters=None):
    """The first column, in the result's order."""
    return [row[0] for row in rows(con, sql, parameters)]


def values(con, sql, parameters=None):
    """The first column, sorted."""
    return sorted(column(con, sql, parameters), key=lambda value: (value is None, value))


def types(con, sql):
    return {entry.name: entry.type_code for entry in con.execute(sql).description}


def plan(con, sql, parameters=None):
    return "\n".join(column(con, f"EXPLAIN {sql}", parameters))


def operations(proxy, table=None):
    """The kinds of read that were sent, leaving out samples."""
    return {
        request.operation
        for request in proxy.reads()
        if table in (None, request.body.get("TableName"), *request.body.get("RequestItems", ()))
    }


def expression(body, name):
    """One of a request's expressions, with its placeholders filled in."""
    text = body.get(name, "")
    filled = dict(body.get("ExpressionAttributeNames", {}))
    for placeholder, tagged in body.get("ExpressionAttributeValues", {}).items():
        ((tag, value),) = tagged.items()
        filled[placeholder] = repr(value) if tag == "S" else str(value)
    for placeholder in sorted(filled, key=len, reverse=True):
        text = text.replace(placeholder, filled[placeholder])
    return text


def edit_description(proxy, change):
    """Let `change` edit what DescribeTable says."""

    def handle(request, forward):
        reply = forward()
        if reply.status == 200:
            change(reply.json["Table"])
        return reply

    proxy.intercept(handle, "DescribeTable")
