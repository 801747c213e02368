"""Writing a generated table as JSON with a line for each row, so that a change to it reads well in a diff."""

import json


def as_lines(rows: dict[str, object]) -> str:
    lines = (f"{json.dumps(key)}:{json.dumps(rows[key], separators=(',', ':'))}" for key in sorted(rows))
    return "{\n" + ",\n".join(lines) + "\n}\n"
