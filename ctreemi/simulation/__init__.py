"""Simulation studies: known trees, holes made on purpose, and a harness to run them."""

from ctreemi.simulation._amputation import ampute
from ctreemi.simulation._defaults import METHODS, Sample, generate
from ctreemi.simulation._sampled import draw_sample
from ctreemi.simulation._study import Study, open_study, simulate
from ctreemi.simulation._truth import Split, draw_table, score_tree

__all__ = [
    "METHODS",
    "Sample",
    "Split",
    "Study",
    "ampute",
    "draw_sample",
    "draw_table",
    "generate",
    "open_study",
    "score_tree",
    "simulate",
]
