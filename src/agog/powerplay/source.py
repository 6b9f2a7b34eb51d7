"""Writes a program of the stack language as a Python function."""

import ast

from agog.powerplay import tokens as t
from agog.powerplay.library import Library, Program

# What each token pushes, from what it pops
FORMS = {
    t.NIL: "[]",
    t.FIRST: "x[0]",
    t.HEAD: "{}[0]",
    t.TAIL: "{}[1:]",
    t.DIV: "{} // {}",
    t.MIN: "min({}, {})",
    t.MAX: "max({}, {})",
    t.EQUAL: "int({} == {})",
    t.LESS: "int({} < {})",
    t.CONS: "[{1}] + {0}",
    t.APPEND: "{} + [{}]",
    t.JOIN: "{} + {}",
    t.IF: "{1} if {0} else {2}",
    **{token: f"{{}} {t.WORDS[token]} {{}}" for token in (t.ADD, t.SUB, t.MUL, t.MOD)},
    **{token: t.WORDS[token] for token in range(t.X, t.TWO + 1)},
}


def as_python(library: Library, program: Program, on_lists: bool | None) -> str:
    """`on_lists` says whether the first argument is a list, or None if it may be either."""
    arguments = ["x", "y", "z"][: program.arity]
    smallest, smaller = {
        True: ("not x", "x[1:]"),
        False: ("x <= 0", "x - 1"),
        None: (
            "x == [] or isinstance(x, int) and x <= 0",
            "x - 1 if isinstance(x, int) else x[1:]",
        ),
    }[on_lists]
    lines, stack = [f"def {program.name}({', '.join(arguments)}):"], list[str]()
    for token in program.tokens:
        if token == t.BASE:
            lines.append(f"    if {smallest}: return {stack.pop()}")
        elif token == t.END:
            lines.append(f"    return {stack.pop()}")
        elif token == t.DUP:
            stack.append(stack[-1])
        elif token == t.SWAP:
            stack[-2:] = stack[-1], stack[-2]
        elif token == t.RECUR:
            stack.append(f"{program.name}({', '.join([smaller, *arguments[1:]])})")
        elif token != t.BOOST:
            form = FORMS.get(token)
            if form is None:
                called = program if token == t.SELF else library.programs[token - t.FROZEN]
                form = f"{called.name}({', '.join(['{}'] * called.arity)})"
            split = len(stack) - form.count("{")
            stack[split:] = [f"({form.format(*stack[split:])})"]
    return ast.unparse(ast.parse("\n".join(lines)))  # drops the needless brackets
