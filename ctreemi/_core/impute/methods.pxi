# The table of imputation methods. To add one, write its `fit` and `draw`, and register it here.

cdef Method METHODS[16]
cdef list METHOD_NAMES = []


cdef int register(
    str name,
    bint (*suits)(const Field*) noexcept nogil,
    int (*fit)(Chain*, Model*) except -1 nogil,
    int (*draw)(Chain*, Model*, const Recipients*, double*) except -1 nogil,
    size_t state_size,
) except -1:
    cdef Method* method = &METHODS[len(METHOD_NAMES)]
    method.suits, method.fit, method.draw, method.state_size = suits, fit, draw, state_size
    METHOD_NAMES.append(name)
    return 0


register("pmm", suits_any, fit_pmm, draw_pmm, sizeof(Matching))
register("norm", suits_numbers, fit_norm, draw_norm, sizeof(double))
register("logreg", suits_categories, fit_multinomial, draw_multinomial, 0)
register("polyreg", suits_categories, fit_multinomial, draw_multinomial, 0)
register("polr", suits_categories, fit_ordinal, draw_ordinal, 0)
register("cart", suits_any, fit_cart, draw_cart, sizeof(Cart))
register("sample", suits_any, fit_sample, draw_sample, sizeof(uint64_t))
register("function", suits_any, fit_function, draw_function, sizeof(uint64_t))
