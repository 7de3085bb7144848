# Building, arranging and pruning a tree's records.

cdef enum:
    MOST_DEPTH = 10000


cdef inline Rule make_rule(double threshold, int32_t route, const int32_t* routes) noexcept nogil:
    cdef Rule rule
    rule.threshold, rule.route = threshold, NULL
    if route >= 0:
        rule.route = routes + route
    return rule


cdef inline Rule rule_of(const Record* record, const Fitted* fitted) noexcept nogil:
    return make_rule(record.threshold, record.route, fitted.routes)


cdef inline void make_leaf(Record* record) noexcept nogil:
    record.threshold = NAN
    record.variable = record.route = record.default_child = -1
    record.n_children = record.n_surrogates = 0
    record.unplaced = 0


cdef inline void clear_fitted(Fitted* fitted, uint64_t seed) noexcept nogil:
    """Begin another tree in the same memory."""
    fitted.n_records = fitted.n_routes = fitted.n_surrogates = 0
    fitted.n_tested_nodes = fitted.n_members = 0
    fitted.seed = seed


cdef Py_ssize_t add_records(Fitted* fitted, Py_ssize_t parent, Py_ssize_t count) except -1 nogil:
    """Append `count` leaves, and return the number of the first."""
    cdef Py_ssize_t first = fitted.n_records, i
    if parent >= 0 and fitted.records[parent].depth == MOST_DEPTH:
        with gil:
            raise ValueError(f"The tree is too deep. Set maxdepth to {MOST_DEPTH:,} or less.")
    fitted.n_records += count
    fitted.records = <Record*>reserve(
        fitted.arena, fitted.records, fitted.n_records * sizeof(Record)
    )
    memset(fitted.records + first, 0, count * sizeof(Record))
    for i in range(first, fitted.n_records):
        make_leaf(fitted.records + i)
        fitted.records[i].parent = parent
        fitted.records[i].depth = 0 if parent < 0 else fitted.records[parent].depth + 1
        fitted.records[i].tests = -1
    return first


cdef Py_ssize_t add_route(Fitted* fitted, const Rule* rule, Py_ssize_t levels) except -2 nogil:
    """Keep a nominal rule's route, and return where it begins; -1 for any other rule."""
    if rule.route == NULL:
        return -1
    fitted.routes = reserve_ints(fitted.arena, fitted.routes, fitted.n_routes + levels)
    memcpy(fitted.routes + fitted.n_routes, rule.route, levels * sizeof(int32_t))
    fitted.n_routes += levels
    return fitted.n_routes - levels


cdef Test* add_tests(Fitted* fitted, Record* record, Py_ssize_t p) except NULL nogil:
    """Give the record a row of tests and of notes, all NaN, and return the tests."""
    cdef Py_ssize_t first = fitted.n_tested_nodes * p, i
    record.tests = fitted.n_tested_nodes
    fitted.n_tested_nodes += 1
    fitted.tests = <Test*>reserve(fitted.arena, fitted.tests, (first + p) * sizeof(Test))
    fitted.notes = reserve_doubles(fitted.arena, fitted.notes, (first + p) * fitted.n_notes)
    for i in range(first, first + p):
        fitted.tests[i] = Test(NAN, NAN, NAN)
    for i in range(first * fitted.n_notes, (first + p) * fitted.n_notes):
        fitted.notes[i] = NAN
    return fitted.tests + first


cdef Py_ssize_t join_copies(const Node* node, Entry* members) noexcept nogil:
    """Copies that packing made into rows of their own are joined again. Return the new count."""
    cdef const Entry* sources = node.sample.table.sources
    cdef Entry entry, last
    cdef Py_ssize_t e, count = 0
    cdef bint is_same
    set_entry(&last, 0, 0, -1, 0)
    for e in range(node.count):
        find_source(sources, node.entries + e, &entry)
        is_same = (entry.row == last.row) & (entry.first == last.first) & (
            entry.weight == last.weight
        )
        entry.mask |= last.mask & -<uint64_t>is_same
        count += not is_same
        set_entry(members + count - 1, entry.mask, entry.weight, entry.row, entry.first)
        last = entry
    return count


cdef int add_members(Fitted* fitted, const Node* node, Record* leaf) except -1 nogil:
    fitted.members = <Entry*>reserve(
        fitted.arena, fitted.members, (fitted.n_members + node.count) * sizeof(Entry)
    )
    cdef Entry* members = fitted.members + fitted.n_members
    if node.sample.table.sources == NULL:
        memcpy(members, node.entries, node.count * sizeof(Entry))
        fitted.n_members += node.count
    else:
        fitted.n_members += join_copies(node, members)
    leaf.members_stop = fitted.n_members
    return 0


cdef int arrange_depth_first(Fitted* fitted) except -1 nogil:
    cdef Py_ssize_t count = fitted.n_records
    cdef Record* arranged = fitted.records
    cdef Record* grown = <Record*>take(fitted.arena, count * sizeof(Record))
    memcpy(grown, arranged, count * sizeof(Record))
    cdef int32_t* size = take_ints(fitted.arena, 3 * count)
    cdef int32_t* place = size + count
    cdef int32_t* next_free = place + count
    cdef Py_ssize_t i, parent
    for i in range(count):
        size[i] = 1
    for i in range(count - 1, 0, -1):
        parent = grown[i].parent
        size[parent] += size[i]
        grown[parent].members_stop = max(grown[parent].members_stop, grown[i].members_stop)
    for i in range(count):
        parent = grown[i].parent
        place[i] = next_free[parent] if i else 0
        next_free[i] = place[i] + 1
        arranged[place[i]] = grown[i]
        arranged[place[i]].end = place[i] + size[i]
        if i:
            next_free[parent] += size[i]
            arranged[place[i]].parent = place[parent]
    return give_back(fitted.arena, grown)


cdef Py_ssize_t prune_records(
    Arena* arena, const Record* old, const uint8_t* marked, Record** pruned
) except -1 nogil:
    """Copy the nodes, with each split that is not marked turned into a leaf. Return their count."""
    cdef Py_ssize_t count = old[0].end, i = 0, kept = 0
    cdef Record* new = <Record*>reserve(arena, NULL, count * sizeof(Record))
    cdef int32_t* place = take_ints(arena, count + 1)
    while i < count:
        place[i] = kept
        new[kept] = old[i]
        if not marked[i]:
            make_leaf(new + kept)
        kept += 1
        i = i + 1 if marked[i] else old[i].end
    place[count] = kept
    for i in range(kept):
        new[i].end = place[new[i].end]
        if i:
            new[i].parent = place[new[i].parent]
    give_back(arena, place)
    pruned[0] = new
    return kept


cdef bint forms_a_tree(const Record* records, Py_ssize_t count) noexcept nogil:
    """Whether arranged nodes are sound, since they may come from a file."""
    cdef Py_ssize_t i, child, n_children
    if count == 0 or records[0].end != count or records[0].parent != -1:
        return False
    for i in range(count):
        if not i < records[i].end <= count:
            return False
    for i in range(count):
        child, n_children = i + 1, 0
        while child < records[i].end:
            if records[child].parent != i:
                return False
            child, n_children = records[child].end, n_children + 1
        if child != records[i].end or n_children != records[i].n_children:
            return False
        if n_children == 0 and records[i].variable != -1:
            return False
        if n_children and not (
            records[i].variable >= 0 and n_children > 1
            and 0 <= records[i].default_child < n_children
        ):
            return False
    return True
