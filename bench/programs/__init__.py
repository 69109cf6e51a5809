"""Whole programs, each written once for all the libraries that it is timed on."""

from . import gaps, models, science
from .program import PROGRAMS

__all__ = ["PROGRAMS", "gaps", "models", "science"]
