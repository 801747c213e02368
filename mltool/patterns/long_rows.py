"""Long rows of `a | b | ...` and `a & b & ...`, which Python parses into a tree that is too deep for it.

Most operators of such a row are replaced by one that binds a little tighter, so that the terms form short runs.
Every character stays in its place, and the tree gets its operators back.
"""

from __future__ import annotations

import ast
import re
from collections import Counter

_RUN = 100
_STAND_INS = {"|": "^", "&": "@"}
_RESTORED = {ast.BitXor: ast.BitOr, ast.MatMult: ast.BitAnd}
_MARK = re.compile(r"[][(){}|&]")


def in_short_runs(text: str, code: str) -> str:
    """`code` is `text` with blanks in place of its strings and comments."""
    if any(stand_in in code for stand_in in _STAND_INS.values()):
        return text  # It is no pattern, and the error should say so.
    characters = list(text)
    counts: list[Counter[str]] = [Counter()]  # Of the operators in each open bracket.
    for mark in _MARK.finditer(code):
        if mark[0] in "([{":
            counts.append(Counter())
        elif mark[0] in _STAND_INS:
            counts[-1][mark[0]] += 1
            count = counts[-1][mark[0]]
            if count > _RUN and count % _RUN:
                characters[mark.start()] = _STAND_INS[mark[0]]
        elif len(counts) > 1:
            counts.pop()
    return "".join(characters)


def restore_operators(tree: ast.expr) -> None:
    for node in ast.walk(tree):
        if isinstance(node, ast.BinOp) and type(node.op) in _RESTORED:
            node.op = _RESTORED[type(node.op)]()
