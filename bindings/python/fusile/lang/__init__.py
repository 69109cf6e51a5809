"""The kernel language: `import fusile.lang as fl`.

A kernel's function runs once, to be traced, with `Value`s in place of numbers. Python's own
numbers, `if`s and loops run then, so they are the compile-time layer.
"""

from ._collectives import *
from ._control import *
from ._invocation import *
from ._kernel import *
from ._matrices import *
from ._memory import *
from ._values import *
