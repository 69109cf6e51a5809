"""Seeded programs of every op on every kind of dtype, with a bound on each element of a result.

A recipe adds one op to a program, with whatever steps make operands that suit it. A deck has a card
for each op on each kind of dtype that it takes, and each program plays a few cards of a shuffled
deck. So the programs of one deck leave nothing out.
"""

import functools
import math

import numpy as np

from . import (  # noqa: F401
    elementwise,
    layers,
    layout,
    matrices,
    numerics,
    products,
    reductions,
    sampling,
    schedules,
)
from .program import Program, shapes_by_values
from .writer import RECIPES, Limits, Writer

CARDS = [(op, kind) for op, (_, kinds) in sorted(RECIPES.items()) for kind in kinds]
CARDS_EACH = 8
PROGRAMS_IN_A_DECK = math.ceil(len(CARDS) / CARDS_EACH)


@functools.cache
def shuffled(deck):
    """The cards that cannot be traced come together, so that they spoil few programs for that."""
    cards = [CARDS[i] for i in np.random.default_rng(deck).permutation(len(CARDS))]
    return sorted(cards, key=lambda card: shapes_by_values(card[0]))


def random_program(seed: int, limits: Limits) -> Program:
    deck, hand = divmod(seed, PROGRAMS_IN_A_DECK)
    writer = Writer(seed, limits)
    with np.errstate(all="ignore"):
        for card in shuffled(deck)[hand * CARDS_EACH :][:CARDS_EACH]:
            writer.play(*card)
    return writer.finish()
