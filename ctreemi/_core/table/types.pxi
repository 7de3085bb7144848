# The data of a fit. Nothing here changes once it is made, so trees and threads can share it.

cdef enum:
    FILLS_AT_ONCE = 4  # so many may be read, ending with any row's last


cdef struct Column:
    # M imputations in compact form: an observed cell is stored once, and an imputed one M times.
    const double* values  # one for each row; NaN where the cell is imputed or missing
    const int32_t* slots  # each row's place in `fills`, or -1; NULL if nothing is imputed
    const double* fills  # slots x M
    Py_ssize_t m, n_imputed
    Py_ssize_t levels  # 0 unless nominal; a nominal value is a whole number below it
    bint complete  # no NaN in `values`
    bint fills_complete  # no NaN in `fills`


cdef struct Entry:
    # A *copy* is one row in one imputation. An entry stands for the copies of one row that share a
    # node and a weight. A row may have several: one for each 64 imputations, and for each weight.
    uint64_t mask  # bit j stands for imputation first + j; never 0
    double weight  # of each copy
    int32_t row
    int32_t first


cdef struct Table:
    Py_ssize_t n, m, p
    const Column* predictors
    double n_cells, share_imputed
    bint exceeds_cache
    const Entry* sources  # NULL, unless its rows stand for these copies of a larger table


cdef struct Rule:
    # How a split divides a column's values among its children.
    double threshold  # a value above it goes to the second child
    const int32_t* route  # NULL unless nominal; then each level's child, or -1


cdef struct Census:
    int64_t holes
    int64_t huge
    int64_t sizeable
    int64_t nonzero
    int64_t bad_codes
