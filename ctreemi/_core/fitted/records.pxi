# A fitted tree as flat arrays. Nodes are in depth-first order, so a node's first child follows it,
# and each later child begins at the `end` of the one before.

cdef struct Record:
    double weight
    double unplaced  # the part of it that the split could not place
    double observed  # in a calibrated tree, its rows whose outcome and path were not imputed
    double share  # of its parent's observed weight
    double threshold  # NaN unless the split is numeric or ordered
    int64_t members_start  # its entries, in the tree's array of members
    int64_t members_stop
    int32_t parent  # -1 for the root
    int32_t end  # one past its last descendant
    int32_t depth
    int32_t variable  # -1 for a leaf
    int32_t route  # for a nominal split, where each level's child (or -1) is listed; else -1
    int32_t n_children
    int32_t default_child  # takes what the split cannot place
    int32_t tests  # its row in the table of tests, or -1
    int32_t policy
    int32_t surrogates  # where its own begin
    int32_t n_surrogates
    int32_t unused


NODE = np.dtype(
    [(name, "f8") for name in ("weight", "unplaced", "observed", "share", "threshold")]
    + [("members_start", "i8"), ("members_stop", "i8")]
    + [(name, "i4") for name in ("parent", "end", "depth", "variable", "route", "n_children")]
    + [(name, "i4") for name in ("default_child", "tests", "policy", "surrogates", "n_surrogates")]
    + [("unused", "i4")]
)


cdef struct Surrogate:
    double threshold
    double agreement
    int32_t variable
    int32_t route
    int64_t reversed  # its left is the primary split's right


SURROGATE = np.dtype([
    ("threshold", "f8"), ("agreement", "f8"), ("variable", "i4"), ("route", "i4"),
    ("reversed", "i8"),
])


cdef struct Rules:
    # What the records point into.
    int32_t* routes
    Surrogate* surrogates
    Py_ssize_t n_routes, n_surrogates
    uint64_t seed


cdef struct Rule:
    double threshold
    const int32_t* route  # NULL unless nominal


cdef inline Rule rule_of(const Record* record, const int32_t* routes) noexcept nogil:
    cdef Rule rule
    rule.threshold = record.threshold
    rule.route = NULL
    if record.route >= 0:
        rule.route = routes + record.route
    return rule


cdef inline int32_t child_of(const Rule* rule, double x) noexcept nogil:
    """The child that takes the value x, or -1 if the rule cannot place it."""
    if rule.route == NULL:
        return (x > rule.threshold) - (x != x)
    return rule.route[<Py_ssize_t>replace_nan(x, 0)] | -<int32_t>(x != x)


cdef inline void make_leaf(Record* record) noexcept nogil:
    record.threshold = NAN
    record.variable = record.route = record.default_child = -1
    record.n_children = record.n_surrogates = 0
    record.unplaced = 0


cdef void arrange_depth_first(
    Record* grown, Py_ssize_t count, Record* arranged, int32_t* scratch
) noexcept nogil:
    """`grown` has parents before their children, and siblings in order. `scratch` is 3 x count."""
    cdef int32_t* size = scratch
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


cdef const Record* borrow_nodes(Workspace workspace, object nodes) except NULL:
    """Check that the nodes form a tree, since they may come from a file."""
    cdef const Record* records = <const Record*>borrow_records(workspace, nodes, NODE)
    cdef Py_ssize_t count = len(nodes), i, child, n_children
    cdef bint sound = count > 0 and records[0].end == count and records[0].parent == -1
    for i in range(count):
        sound = sound and i < records[i].end <= count
    for i in range(count if sound else 0):
        child, n_children = i + 1, 0
        while child < records[i].end:
            sound = sound and records[child].parent == i
            child, n_children = records[child].end, n_children + 1
        sound = sound and child == records[i].end and n_children == records[i].n_children and (
            records[i].variable == -1 if n_children == 0
            else records[i].variable >= 0 and n_children > 1
            and 0 <= records[i].default_child < n_children
        )
    if not sound:
        raise ValueError("The tree's nodes are damaged.")
    return records


cdef object prune_records(Workspace workspace, const Record* old, const uint8_t* marked):
    """Return the nodes, with each split that is not marked turned into a leaf."""
    cdef Py_ssize_t count = old[0].end, i = 0, kept = 0
    cdef Record* new = <Record*>reserve(&workspace.arena, NULL, count * sizeof(Record))
    cdef int32_t* place = reserve_ints(&workspace.arena, NULL, count + 1)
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
    return export(new, kept, NODE)


def prune(nodes, keep):
    cdef Workspace workspace = Workspace()
    cdef const Record* records = borrow_nodes(workspace, nodes)
    return prune_records(
        workspace, records, <const uint8_t*>borrow(workspace, keep, cnp.NPY_BOOL, len(nodes))
    )
