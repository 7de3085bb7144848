# `sample`: a random observed value. Drawing from a bootstrap sample of them makes it proper.

cdef int fit_sample(Chain* chain, Model* model, const Crossed* crossed) except -1 nogil:
    (<uint64_t*>model.state)[0] = next_bits(&chain.random.state)
    return 0


cdef int draw_sample(
    Chain* chain, Model* model, const Recipients* recipients, double* values
) except -1 nogil:
    cdef const Field* target = model.target
    cdef Random random
    cdef Py_ssize_t i, donor
    for i in range(recipients.count):
        random.state = recipients.seeds[i]
        donor = bootstrap_draw((<uint64_t*>model.state)[0], &random, target.n_observed)
        values[i] = target.values[target.rows[donor]]
    return 0
