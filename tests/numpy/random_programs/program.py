"""A program as a list of steps, which can be run and printed."""

from dataclasses import dataclass, field

from .balls import Ball, leaves, replace


def shapes_by_values(op):
    """Such an op evaluates its operand, so no transform can trace it."""
    return op.startswith(("masked_", "nonzero", "unique_", "sparse.from_dense"))


@dataclass(eq=False)
class Value(Ball):
    step: int = 0
    place: int | None = None  # among several results

    def __repr__(self):
        return f"v{self.step}" + ("" if self.place is None else f"[{self.place}]")


@dataclass
class Step:
    op: str
    arguments: tuple
    options: dict
    results: list = field(default_factory=list)

    def operands(self):
        return leaves((self.arguments, self.options), Value)


@dataclass
class Program:
    steps: dict  # by number
    outputs: list

    def can_be_traced(self):
        return not any(shapes_by_values(step.op) for step in self.steps.values())

    def inputs(self):
        return [step.arguments[0] for step in self.steps.values() if step.op == "input"]

    def __call__(self, fu, inputs):
        given, results = iter(inputs), {}

        def tensor_of(value):
            return results[value.step] if value.place is None else results[value.step][value.place]

        for number, step in self.steps.items():
            if step.op == "input":
                results[number] = next(given)
            else:
                arguments, options = replace((step.arguments, step.options), Value, tensor_of)
                results[number] = fu.call(step.op, *arguments, **options)
        return [*map(tensor_of, self.outputs)]

    def __str__(self):
        def line(number, step):
            arguments = [] if step.op == "input" else [*map(repr, step.arguments)]
            arguments += [f"{name}={value!r}" for name, value in step.options.items()]
            first = step.results[0]
            return f"v{number} = {step.op}({', '.join(arguments)})  # {first.dtype} {first.shape}"

        return "\n".join([*(line(*item) for item in self.steps.items()), f"outputs {self.outputs}"])
