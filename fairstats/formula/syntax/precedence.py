"""& and | beside comparisons, as R reads them: kids > 1 & member is (kids > 1) & member.

Python would read it as kids > (1 & member), which nobody means.
"""

import ast
from functools import reduce
from itertools import groupby
from typing import Any, TypeGuard

from fairstats.errors import InputError
from fairstats.formula.syntax.rewriting import call_of

# Operands, with an operator between each and the next.
Chain = list[Any]


def parse(code: str) -> ast.expr:
    """A tree that means the same if it is written out and parsed again."""
    line = " ".join(code.strip().splitlines())
    tree: ast.expr = _Regrouper(line).visit(ast.parse(line, mode="eval").body)
    return tree


def _is_logical(node: ast.expr) -> TypeGuard[ast.BinOp]:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)


class _Regrouper(ast.NodeTransformer):
    def __init__(self, line: str) -> None:
        self.line = line

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        chain = self._chain(node.left)
        for operator, operand in zip(node.ops, node.comparators, strict=True):
            chain += [operator, *self._chain(operand)]
        return self._grouped(chain, ast.BitOr(), ast.BitAnd())

    def _chain(self, node: ast.expr) -> Chain:
        """An operand of a comparison, taken apart at each & and | that is outside brackets."""
        if not _is_logical(node):
            return [self.visit(node)]
        if self._is_bracketed(node):
            return [call_of("I", [self.visit(node)])]  # bare brackets would be lost in writing it out
        return [*self._chain(node.left), node.op, *self._chain(node.right)]

    def _is_bracketed(self, node: ast.expr) -> bool:
        text = self.line.encode()  # positions count bytes
        before = text[: node.col_offset].rstrip()
        after = text[node.end_col_offset :].lstrip()
        return before.endswith(b"(") and after.startswith(b")")

    def _grouped(self, chain: Chain, *operators: ast.operator) -> ast.expr:
        """Split at the `operators`, the loosest first. What is left between them is a comparison or one operand."""
        if not operators:
            return ast.Compare(chain[0], chain[1::2], chain[2::2]) if len(chain) > 1 else chain[0]
        loosest, *tighter = operators
        runs = groupby(chain, lambda link: isinstance(link, type(loosest)))
        parts = [self._grouped(list(run), *tighter) for is_operator, run in runs if not is_operator]
        if len(parts) > 1:
            self._check_conditions(parts)
        return reduce(lambda left, right: ast.BinOp(left, loosest, right), parts)

    def _check_conditions(self, parts: list[ast.expr]) -> None:
        """Refuse grade == 1 | 2, which in R holds for everyone."""
        for part in parts:
            value = part.operand if isinstance(part, ast.UnaryOp) else part
            if isinstance(value, ast.Constant) and not isinstance(value.value, bool):
                raise InputError(
                    f"In {self.line}, & and | join conditions, and {ast.unparse(part)} is not one. "
                    "Write each in full, as in (x == 1) | (x == 2)."
                )
