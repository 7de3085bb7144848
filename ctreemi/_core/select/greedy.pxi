# The predictor with the best split, and no test.

cdef struct Greedy:
    Selector selector
    double root_impurity


# A split must remove this share of the root's impurity, as in mice's `cart`.
cdef double LEAST_GAIN = 1e-4


cdef Selector* new_greedy(
    const Sample* sample, const Controls* controls, Fitted* fitted
) except NULL nogil:
    cdef Selector* selector = new_selector(sizeof(Greedy), sample, controls, fitted)
    selector.begin, selector.choose = begin_greedily, choose_greedily
    selector.may_subtract = selector.may_pack = True
    selector.splitter.subsets.most_enumerated = MOST_LEVELS_ENUMERATED_GREEDILY
    return selector


cdef int begin_greedily(Selector* selector, Node* root, uint64_t seed) except -1 nogil:
    cdef Greedy* greedy = <Greedy*>selector
    cdef Py_ssize_t k
    greedy.root_impurity = 0
    for k in range(root.sample.q):
        greedy.root_impurity += outcome_squares(root.sample, root.sums, k)
    return 0


cdef int choose_greedily(
    Selector* selector, Node* node, Record* record, Split* split
) except -1 nogil:
    cdef double least = least_child(selector.controls, record.weight)
    cdef bint found = False
    cdef Py_ssize_t v
    if not describe_node(node, QUADRATIC, &selector.splitter.spread):
        return False
    split.score = LEAST_GAIN * (<Greedy*>selector).root_impurity / record.weight
    for v in range(node.sample.table.p):
        found |= find_split(&selector.splitter, node, v, least, split)
    return found
