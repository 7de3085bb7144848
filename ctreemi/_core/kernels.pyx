# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Every kernel, as one translation unit: the C compiler inlines across the parts, and
meson.build compiles the whole once for each instruction set.
"""

cimport numpy as cnp

import numpy as np

cnp.import_array()

include "base/c_library.pxi"
include "base/workspace.pxi"
include "base/arrays.pxi"
include "base/random.pxi"
include "base/distributions.pxi"
include "base/whitening.pxi"
include "base/sorting.pxi"
include "base/linear_algebra.pxi"
include "base/minimiser.pxi"

include "tree/columns.pxi"
include "tree/sample.pxi"
include "tree/node.pxi"
include "tree/sums.pxi"
include "tree/spread.pxi"
include "tree/normal_maximum.pxi"
include "tree/statistics.pxi"
include "tree/criterion.pxi"
include "tree/cuts.pxi"
include "tree/subsets.pxi"
include "tree/records.pxi"
include "tree/partition.pxi"
include "tree/selection.pxi"
include "calibration/response.pxi"
include "calibration/observed.pxi"
include "calibration/pooled.pxi"
include "calibration/rule.pxi"
include "tree/grower.pxi"
include "tree/grow.pxi"
include "tree/stack_m.pxi"
include "tree/predict.pxi"
include "tree/compact.pxi"

include "impute/plan.pxi"
include "impute/chain.pxi"
include "impute/gram.pxi"
include "impute/linear.pxi"
include "impute/donors.pxi"
include "impute/pmm.pxi"
include "impute/sample.pxi"
include "impute/categorical.pxi"
include "impute/multinomial.pxi"
include "impute/ordinal.pxi"
include "impute/cart.pxi"
include "impute/function.pxi"
include "impute/methods.pxi"
include "impute/sweeps.pxi"
