# Which rows bear on a node, and how surely each belongs to it.

# A condition is hard once fewer than this share of the rows that meet the others meet it. Its
# near rows would then tell little, and would make a large tree's work quadratic.
cdef double NARROWEST_SOFT = 0.08
# So is one whose predictor few rows lack, beside the sure ones: they are not worth a model.
cdef double FEWEST_LACKING = 0.05


cdef int begin_membership(const Evidence* evidence, Membership* root) except -1 nogil:
    cdef Py_ssize_t row, count = 0
    root.rows = reserve_ints(evidence.arena, root.rows, evidence.n + 1)
    for row in range(evidence.n):
        root.rows[count] = row
        count += evidence.has_outcome[row] > 0
    root.n_sure = root.count = count
    root.n_conditions = root.of_children.n_terms = 0
    return 0


cdef enum Side:
    INSIDE
    OUTSIDE
    UNKNOWN


cdef inline Py_ssize_t append_side(
    const int32_t* rows, const uint8_t* sides, Py_ssize_t start, Py_ssize_t stop, Side side,
    int32_t* out, Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(start, stop):
        out[count] = rows[i]
        count += sides[i] == side
    return count


cdef inline Py_ssize_t append_all(
    const int32_t* rows, Py_ssize_t start, Py_ssize_t stop, int32_t* out, Py_ssize_t count
) noexcept nogil:
    memcpy(out + count, rows + start, (stop - start) * sizeof(int32_t))
    return count + stop - start


cdef uint8_t* take_sides(
    Arena* arena, const Membership* parent, const Column* column, const Record* split, Rule rule,
    int32_t which,
) except NULL nogil:
    """Each row's Side of child number `which`, as scratch."""
    cdef Py_ssize_t count = parent.count, i
    cdef uint8_t* sides = <uint8_t*>take(arena, count)
    cdef double* values = take_doubles(arena, count)
    cdef int32_t found, also = -1 if which == split.default_child else which
    gather_rows(column.values, parent.rows, count, values)
    for i in range(count):
        found = child_of(&rule, values[i])
        sides[i] = (found != which) & (found != also)
    for i in range(count):
        sides[i] = max(sides[i], <uint8_t>(<int>UNKNOWN * (values[i] != values[i])))
    give_back(arena, values)
    return sides


cdef int narrow_membership(
    const Evidence* evidence, Membership* parent, const Record* split, const Fitted* fitted,
    int32_t which, Membership* child,
) except -1 nogil:
    """Fill in the membership of the split's child number `which`."""
    cdef Arena* arena = evidence.arena
    cdef const Column* column = evidence.predictors + split.variable
    cdef uint8_t* sides = take_sides(arena, parent, column, split, rule_of(split, fitted), which)
    cdef Py_ssize_t k, count, n_soft = 0
    child.rows = reserve_ints(arena, child.rows, parent.count + 1)
    child.n_sure = count = append_side(parent.rows, sides, 0, parent.n_sure, INSIDE, child.rows, 0)
    copy_conditions(arena, parent, split.variable if not column.complete else -1, child)
    child.of_children.n_terms, child.of_siblings, child.sign = 0, NULL, -1 if which else 1
    if child.n_conditions > parent.n_conditions and split.n_children == 2:
        child.of_siblings = &parent.of_children

    cdef Condition* own
    cdef Condition old
    cdef bint is_split
    for k in range(child.n_conditions):
        own = child.conditions + k
        old, is_split, own.outside = own[0], own.variable == split.variable, count
        if old.soft and is_split:
            count = append_all(parent.rows, old.outside, old.holes, child.rows, count)
            count = append_side(parent.rows, sides, 0, parent.n_sure, OUTSIDE, child.rows, count)
            own.holes = count
            count = append_all(parent.rows, old.holes, old.stop, child.rows, count)
            count = append_side(parent.rows, sides, 0, parent.n_sure, UNKNOWN, child.rows, count)
        elif old.soft:
            own.holes = append_side(
                parent.rows, sides, old.outside, old.holes, INSIDE, child.rows, count
            )
            count = append_side(
                parent.rows, sides, old.holes, old.stop, INSIDE, child.rows, own.holes
            )
        own.soft = old.soft and n_soft < MOST_SOFT and (
            count - own.holes > FEWEST_LACKING * child.n_sure
            and child.n_sure >= max(NARROWEST_SOFT * (child.n_sure + own.holes - own.outside), 1)
        )
        if not own.soft:
            count = own.holes = own.outside
        own.stop, n_soft = count, n_soft + own.soft
    child.count = count
    return give_back(arena, sides)


cdef int copy_conditions(
    Arena* arena, const Membership* parent, Py_ssize_t variable, Membership* child
) except -1 nogil:
    """With a new one for `variable`, unless that is -1 or has one."""
    cdef Py_ssize_t count = parent.n_conditions, k
    child.conditions = <Condition*>reserve(arena, child.conditions, (count + 1) * sizeof(Condition))
    for k in range(count):
        child.conditions[k] = parent.conditions[k]
        if parent.conditions[k].variable == variable:
            variable = -1
    child.conditions[count] = Condition(variable, True, 0, 0, 0)
    child.n_conditions = count + (variable >= 0)
    return 0


cdef struct Lineage:
    # The memberships of the nodes whose children are still to come, by their records' numbers.
    Membership** of_record
    int32_t* n_waiting  # children of each
    Membership** spare
    Py_ssize_t n_spare, n_made
    Membership* leaf  # that of the node at hand, until it turns out to have children


cdef Membership* enter_lineage(
    Lineage* lineage, const Evidence* evidence, const Fitted* fitted, Py_ssize_t number,
    int32_t which,
) except NULL nogil:
    """The membership of a node, which is its parent's child number `which`."""
    cdef Arena* arena = evidence.arena
    cdef Py_ssize_t parent = fitted.records[number].parent
    if lineage.leaf == NULL and lineage.n_spare:
        lineage.n_spare -= 1
        lineage.leaf = lineage.spare[lineage.n_spare]
    elif lineage.leaf == NULL:
        lineage.leaf = <Membership*>allocate_zeroed(arena, sizeof(Membership))
        lineage.n_made += 1
        lineage.spare = <Membership**>reserve(
            arena, lineage.spare, lineage.n_made * sizeof(Membership*)
        )
    if parent < 0:
        begin_membership(evidence, lineage.leaf)
        return lineage.leaf
    narrow_membership(
        evidence, lineage.of_record[parent], fitted.records + parent, fitted, which, lineage.leaf
    )
    lineage.n_waiting[parent] -= 1
    if not lineage.n_waiting[parent]:
        lineage.spare[lineage.n_spare] = lineage.of_record[parent]
        lineage.n_spare += 1
    return lineage.leaf


cdef int keep_for_children(
    Lineage* lineage, Arena* arena, const Fitted* fitted, Py_ssize_t number
) except -1 nogil:
    """The node that was entered last has been split."""
    lineage.of_record = <Membership**>reserve(
        arena, lineage.of_record, fitted.n_records * sizeof(Membership*)
    )
    lineage.n_waiting = reserve_ints(arena, lineage.n_waiting, fitted.n_records)
    lineage.of_record[number], lineage.leaf = lineage.leaf, NULL
    lineage.n_waiting[number] = fitted.records[number].n_children
    return 0
