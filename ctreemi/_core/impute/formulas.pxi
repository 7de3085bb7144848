# Columns that are computed from others. A formula is a program for a stack of numbers.


cdef inline double apply_to_one(Py_ssize_t operation, double x) noexcept nogil:
    if operation == Operation.ABS:
        return fabs(x)
    if operation == Operation.EXP:
        return exp(x)
    if operation == Operation.FLOOR:
        return floor(x)
    if operation == Operation.LOG:
        return log(x)
    if operation == Operation.LOG10:
        return log10(x)
    if operation == Operation.LOG1P:
        return log1p(x)
    if operation == Operation.ROUND:
        return rint(x)
    return sqrt(x)


cdef inline double apply_to_two(Py_ssize_t operation, double a, double b) noexcept nogil:
    if operation == Operation.ADD:
        return a + b
    if operation == Operation.SUBTRACT:
        return a - b
    if operation == Operation.MULTIPLY:
        return a * b
    if operation == Operation.DIVIDE:
        return a / b
    if operation == Operation.POWER:
        return a * a if b == 2 else pow(a, b)
    if operation == Operation.EQUAL:
        return a == b
    if operation == Operation.UNEQUAL:
        return a != b
    if operation == Operation.BELOW:
        return a < b
    if operation == Operation.AT_MOST:
        return a <= b
    if operation == Operation.ABOVE:
        return a > b
    if operation == Operation.AT_LEAST:
        return a >= b
    if operation == Operation.BOTH:
        return a != 0 and b != 0
    if operation == Operation.EITHER:
        return a != 0 or b != 0
    if operation == Operation.LARGER:
        return a if a > b or a != a else b
    return a if a < b or a != a else b


cdef double run_program(const Program* program, double* cells) noexcept nogil:
    """`cells` holds the inputs, and then has room for a number for each operation."""
    cdef double* top = cells + program.n_inputs - 1
    cdef Py_ssize_t i, operation
    for i in range(program.length):
        operation = program.operations[i]
        if operation == Operation.INPUT:
            top += 1
            top[0] = cells[<Py_ssize_t>program.numbers[i]]
        elif operation == Operation.CONSTANT:
            top += 1
            top[0] = program.numbers[i]
        elif operation < Operation.ADD:
            top[0] = apply_to_one(operation, top[0])
        else:
            top -= 1
            top[0] = apply_to_two(operation, top[0], top[1])
    return top[0]


cdef double computed_value(
    Chain* chain, Completed* table, Py_ssize_t k, Py_ssize_t row
) noexcept nogil:
    """Leaves the inputs in chain.stack. One that does not apply counts as 0."""
    cdef const Computation* computation = chain.plan.computations + k
    cdef Py_ssize_t i, c
    for i in range(computation.program.n_inputs):
        c = computation.sources[i]
        chain.stack[i] = drawn_value(table, c, row) if applies(chain.plan, table, c, row) else 0
    return run_program(&computation.program, chain.stack)


cdef void compute_row(Chain* chain, Completed* table, Py_ssize_t row) noexcept nogil:
    """For a gate to read. The terms wait for `compute_columns`, as does an undefined value."""
    cdef Py_ssize_t k, c
    cdef double value
    for k in range(chain.plan.n_computations):
        c = chain.plan.computations[k].target
        if is_unobserved(table.rows.fields + c, row) and applies(chain.plan, table, c, row):
            value = computed_value(chain, table, k, row)
            if fabs(value) < 1e100:
                put_value(table, c, row, value)


cdef int compute_columns(Chain* chain, Completed* table) except -1 nogil:
    cdef const Computation* computation
    cdef const Field* field
    cdef Py_ssize_t k, i, row
    cdef double value
    for k in range(chain.plan.n_computations):
        computation = chain.plan.computations + k
        field = table.rows.fields + computation.target
        for i in range(field.n_holes):
            row = holes_of(field)[i]
            if not applies(chain.plan, table, computation.target, row):
                continue
            value = computed_value(chain, table, k, row)
            if not fabs(value) < 1e100:
                computation.refuse(computation, chain.stack)
            put_value(table, computation.target, row, value)
        note_work(chain.arena, field.n_holes * computation.program.length)
    return 0
