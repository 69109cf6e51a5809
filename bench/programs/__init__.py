"""Whole programs, each written once for all the libraries that it is timed on."""

from . import gaps, models, science, untuned
from .program import PROGRAMS

__all__ = ["PROGRAMS", "gaps", "models", "science", "untuned"]
