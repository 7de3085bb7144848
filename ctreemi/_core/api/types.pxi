# The only folder that reads Python objects. Every shape and code is checked here, as nothing
# below does so. Each dtype has the layout of the struct of its name.

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport Py_INCREF

from collections import namedtuple

import numpy as np

cnp.import_array()

cdef object FLOAT64 = np.dtype(np.float64)
cdef object INT32 = np.dtype(np.int32)

ENTRY = np.dtype([("mask", "u8"), ("weight", "f8"), ("row", "i4"), ("first", "i4")])
TEST = np.dtype([("statistic", "f8"), ("df", "f8"), ("p_value", "f8")])
NODE = np.dtype(
    [(name, "f8") for name in ("weight", "unplaced", "observed", "share", "threshold")]
    + [("members_start", "i8"), ("members_stop", "i8")]
    + [(name, "i4") for name in ("parent", "end", "depth", "variable", "route", "n_children")]
    + [(name, "i4") for name in ("default_child", "tests", "policy", "surrogates", "n_surrogates")]
    + [("unused", "i4")]
)
SURROGATE = np.dtype([
    ("threshold", "f8"), ("agreement", "f8"), ("variable", "i4"), ("route", "i4"),
    ("reversed", "i8"),
])
VERDICT = np.dtype([("p_min", "f8"), ("variable_min", "i4"), ("retained", "i4")])
PLACED = np.dtype([("row", "i8"), ("node", "i8"), ("weight", "f8")])
LEAF_WEIGHT = np.dtype([("weight", "f8"), ("leaf", "i4"), ("row", "i4")])

SplitScores = namedtuple("SplitScores", "rows children weights residuals n_sure doubt")
Regression = namedtuple("Regression", "coefficients covariance residuals scores separated")
Grown = namedtuple("Grown", "nodes routes surrogates tests members outcome_rank weight")
Corrected = namedtuple("Corrected", "verdicts nodes n_splits_before n_splits_after")


cdef class Workspace:
    """Owns all that a call allocates or points into.

    `report`, if given, is called now and then with the progress since the last call.
    """

    cdef Arena arena
    cdef list arrays

    def __cinit__(self, report=None):
        self.arena.blocks.previous = self.arena.blocks.next = &self.arena.blocks
        self.arrays = [report]
        self.arena.check_in, self.arena.report = check_in, <void*>report

    def __dealloc__(self):
        free_arena(&self.arena)


cdef int check_in(Arena* arena) except -1 with gil:
    PyErr_CheckSignals()
    if <object>arena.report is not None:
        (<object>arena.report)(arena.progress)
    return 0
