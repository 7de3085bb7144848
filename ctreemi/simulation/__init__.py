"""Simulation studies: known trees, holes made on purpose, and a harness to run them."""

from ctreemi.simulation.amputation import ampute
from ctreemi.simulation.defaults import METHODS, Sample, generate
from ctreemi.simulation.study import Study, open_study, simulate
from ctreemi.simulation.truth import Split, draw_table, score_tree

__all__ = [
    "METHODS",
    "Sample",
    "Split",
    "Study",
    "ampute",
    "draw_table",
    "generate",
    "open_study",
    "score_tree",
    "simulate",
]
