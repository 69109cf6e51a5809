"""Kernel IR as text that does not depend on the order in which operands were computed.

C++ leaves that order to the compiler, and it also decides how values and arguments are numbered.
"""

import hashlib
import re
from collections import Counter

NAME = re.compile(r"%\d+")
LOADS = "load", "load_blocks", "read"
# These give a value too, but their places in the program matter.
ORDERED = re.compile("atomic|compare_exchange|loop|shuffle|broadcast|ballot|multiply_blocks")


def canonical(kernel):
    """Its statements in order, and how often it has each expression.

    A value is named by a hash of its expression, and a load also by the statement that it follows.
    Variables are numbered in the order of their first assignments.
    """
    names, statements, expressions = {}, [], Counter()
    variables = list(dict.fromkeys(re.findall(r"assign (%\d+)", kernel)))
    # A dependent launch's prefetches repeat the first loads, in whatever order those were traced.
    kernel = re.sub(r"(?m)^    when .*\n(?:     .*\n)*(?=    wait_for_launches)", "", kernel)
    for line in kernel.splitlines():
        indent, name, text = re.fullmatch(r"( *)(?:(%\d+): )?(.*)", line).groups()
        op = text.partition(" = ")[2].partition(" ")[0]
        if op == "argument":  # the test of the results shows that each gets the right number
            text = text.rpartition(" ")[0]
        text = NAME.sub(lambda found: names[found[0]], text)
        if name in variables:
            text += f" number {variables.index(name)}, at depth {len(indent)}"
        is_statement = name is None or ORDERED.match(op)
        if is_statement or op in LOADS:
            text += f" after {len(statements)}"
        if is_statement:
            statements.append(indent + text)
        else:
            expressions[text] += 1
        names[name] = "#" + hashlib.sha256(text.encode()).hexdigest()[:12]
    return statements, expressions
