# Pruning a fitted tree, from Python.

cdef const Record* borrow_nodes(Workspace workspace, object nodes) except NULL:
    cdef const Record* records = <const Record*>borrow_records(workspace, nodes, NODE)
    if not forms_a_tree(records, len(nodes)):
        raise ValueError("The tree's nodes are damaged.")
    return records


cdef object export_pruned(Workspace workspace, const Record* records, const uint8_t* keep):
    cdef Record* pruned
    cdef Py_ssize_t count = prune_records(&workspace.arena, records, keep, &pruned)
    return export(pruned, count, NODE)


def prune(nodes, keep):
    """The nodes, with each split that `keep` does not mark turned into a leaf."""
    cdef Workspace workspace = Workspace()
    cdef const Record* records = borrow_nodes(workspace, nodes)
    return export_pruned(
        workspace, records, <const uint8_t*>borrow(workspace, keep, cnp.NPY_BOOL, len(nodes))
    )


def prune_stack_m(nodes, tests, double m, double alpha):
    cdef Workspace workspace = Workspace()
    cdef const Record* records = borrow_nodes(workspace, nodes)
    cdef const Test* table = <const Test*>borrow_records(workspace, tests.reshape(-1), TEST)
    cdef Py_ssize_t count = len(nodes), rows = tests.shape[0], p = tests.shape[1], i
    cdef Verdict* verdicts = <Verdict*>reserve(&workspace.arena, NULL, count * sizeof(Verdict))
    with nogil:
        judge_tree(records, table, rows, p, m, alpha, verdicts)
    cdef uint8_t* keep = <uint8_t*>reserve(&workspace.arena, NULL, count)
    cdef Py_ssize_t before = 0, after = 0
    for i in range(count):
        keep[i] = verdicts[i].retained
        before += records[i].n_children > 0
        after += keep[i]
    return Corrected(
        export(verdicts, count, VERDICT), export_pruned(workspace, records, keep), before, after
    )
