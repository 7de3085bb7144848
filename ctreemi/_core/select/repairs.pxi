# A cut that only corrects an earlier one on the same variable is not a finding.

# It takes off a sliver beside the earlier cut, with under these shares of the two nodes' rows,
cdef double SLIVER_OF_NODE = 0.1
cdef double SLIVER_OF_ANCESTOR = 0.04
# and the earlier cut could well have been that far off: the second share, times that cut's
# statistic, is under this.
cdef double PLAUSIBLE_SLIP = 8


cdef bint only_repairs(
    const Evidence* evidence, const Membership* membership, const Fitted* fitted,
    const Record* record, const Split* split,
) noexcept nogil:
    cdef const Column* column = evidence.predictors + split.variable
    cdef double cut = split.rule.threshold, low, high, x, n_sliver, n_known, share
    cdef const Record* ancestor = record
    cdef Py_ssize_t i
    while ancestor.parent >= 0 and not column.levels:
        ancestor = fitted.records + ancestor.parent
        if ancestor.variable != split.variable or ancestor.route >= 0:
            continue
        low, high = min(cut, ancestor.threshold), max(cut, ancestor.threshold)
        n_sliver = n_known = 0
        for i in range(membership.n_sure):
            x = column.values[membership.rows[i]]
            n_sliver += (low < x) & (x <= high)
            n_known += x == x
        share = n_sliver / max(n_known, 1) * record.weight / ancestor.weight
        if n_sliver < SLIVER_OF_NODE * n_known and share < SLIVER_OF_ANCESTOR and (
            share * fitted.tests[ancestor.tests * evidence.p + split.variable].statistic
            < PLAUSIBLE_SLIP
        ):
            return True
    return False
