# Tail probabilities and random bits, from Python.

def chi_square_p_values(const double[:] statistics, const double[:] df, const double[:] tests):
    """Upper tails, each adjusted by Sidak's formula for its number of tests."""
    if not len(statistics) == len(df) == len(tests):
        raise ValueError("The arrays differ in length.")
    result = np.full(len(statistics), np.nan)
    cdef double[::1] p_values = result
    cdef Py_ssize_t i
    for i in range(len(statistics)):
        if 1 <= df[i] < 1e9 and statistics[i] == statistics[i]:
            p_values[i] = sidak(
                chi_square_tail(min(statistics[i], LARGEST_VALUE), <Py_ssize_t>df[i]), tests[i]
            )
    return result


def multiple_imputation_df(double k, double m, double riv):
    return pooled_df(k, m, riv)


def first_bits(seeds):
    """The first number of each seed's stream, which serves as its hash."""
    result = np.array(seeds, np.uint64, order="C")
    cdef uint64_t[::1] numbers = result.reshape(-1)
    cdef Py_ssize_t i
    with nogil:
        for i in range(numbers.shape[0]):
            numbers[i] = hash_of(numbers[i])
    return result
