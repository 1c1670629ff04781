"""A query as SQL over the index."""

from typing import Any

from tracefence.store.query import Query
from tracefence.store.scan import label


def trace_condition(query: Query) -> tuple[str, list[Any]]:
    """`query` as SQL over the table `traces`."""
    clauses: list[str] = ["1"]
    values: list[Any] = []
    for clause, value in (("traces.last >= ?", query.since), ("traces.first < ?", query.until)):
        if value is not None:
            clauses.append(clause)
            values.append(value)
    if query.status:
        clauses.append("(traces.status = ? OR traces.status IS NULL)")
        values.append(query.status)
    for name, spellings in query.labels.items():
        if name in ("session", "user"):  # each has few traces among very many, so they are looked up
            marks = ", ".join("?" * len(spellings))
            clauses.append(f"traces.id IN (SELECT trace FROM people WHERE label IN ({marks}))")
        else:
            clauses.append("(" + " OR ".join(["instr(traces.labels, ?)"] * len(spellings)) + ")")
        values += [label(name, spelling) for spelling in spellings]
    return " AND ".join(clauses), values
