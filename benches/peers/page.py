"""The tables of docs/benchmarks.md. A comment before each names the parts that make it."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
PAGE = DOCS / "benchmarks.md"
TABLE = re.compile(r"^<!-- (?P<parts>[\w -]+) -->\n(?:\|.*\n)*", re.MULTILINE)


def markdown(rows: list[list[str]]) -> str:
    header, *body = ("| " + " | ".join(row) + " |\n" for row in rows)
    return header + "|---" * len(rows[0]) + "|\n" + "".join(body)


def rewrite(done: Mapping[str, list[list[str]]]) -> None:
    """Replaces each table whose parts are all done."""

    def table(found: re.Match[str]) -> str:
        parts = found["parts"].split()
        if not set(parts) <= set(done):
            return found[0]
        rows = [done[parts[0]][0], *(row for part in parts for row in done[part][1:])]
        return f"<!-- {found['parts']} -->\n{markdown(rows)}"

    PAGE.write_text(TABLE.sub(table, PAGE.read_text()))


def rows_under(header: list[str]) -> Iterator[list[str]]:
    for found in TABLE.finditer(PAGE.read_text()):
        rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in found[0].splitlines()[1:]]
        if rows[:1] == [header]:
            yield from rows[2:]
