# The side to which a split sends each copy, as the h against which its surrogates are found.

cdef struct Sides:
    Influence influence
    Arena* arena
    Column column
    double* values
    double* fills
    const Column* divided
    Rule rule


cdef int init_sides(Sides* sides, Arena* arena, Py_ssize_t n) except -1 nogil:
    """Complete zeroed sides. Their `divided` and `rule` are then set for each split."""
    sides.arena, sides.values = arena, reserve_doubles(arena, NULL, n)
    sides.influence = fixed_influence(&sides.column, 1)
    sides.influence.fill, sides.influence.state = fill_sides, sides
    return 0


cdef inline double side_of(const Rule* rule, double x) noexcept nogil:
    cdef int32_t child = child_of(rule, x)
    return NAN if child < 0 else child


cdef int fill_sides(void* state, const Entry* entries, Py_ssize_t count) except -1 nogil:
    cdef Sides* sides = <Sides*>state
    cdef const Column* divided = sides.divided
    cdef Py_ssize_t m = divided.m, e, j, row, slot
    sides.fills = reserve_doubles(sides.arena, sides.fills, divided.n_imputed * m)
    for e in range(count):
        row = entries[e].row
        sides.values[row], slot = side_of(&sides.rule, divided.values[row]), slot_of(divided, row)
        if slot >= 0:
            for j in range(slot * m, (slot + 1) * m):
                sides.fills[j] = side_of(&sides.rule, divided.fills[j])
    sides.column = divided[0]
    sides.column.values, sides.column.fills, sides.column.levels = sides.values, sides.fills, 0
    sides.column.complete = sides.column.fills_complete = False
    return 0
