# Isotonic regression. SciPy's lies in scipy.optimize, whose import is a quarter of a small command.

def falling_fit(const double[:] values not None, const double[:] weights not None):
    """The closest sequence that never rises, by least squares with positive weights."""
    if len(values) != len(weights):
        raise ValueError("The arrays differ in length.")
    # A stack of runs that share one mean. A run that rises above the one before joins it.
    means, sizes = np.empty(len(values)), np.empty(len(values), np.intp)
    cdef double[::1] mean = means, weight = np.empty(len(values))
    cdef Py_ssize_t[::1] size = sizes
    cdef Py_ssize_t last = -1, i
    for i in range(values.shape[0]):
        last += 1
        mean[last], weight[last], size[last] = values[i], weights[i], 1
        while last > 0 and mean[last] > mean[last - 1]:
            last -= 1
            weight[last] += weight[last + 1]
            mean[last] += (mean[last + 1] - mean[last]) * weight[last + 1] / weight[last]
            size[last] += size[last + 1]
    return np.repeat(means[:last + 1], sizes[:last + 1])
