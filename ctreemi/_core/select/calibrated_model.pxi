# The calibrated choice in a model tree: its own scores, under the same contest.
#
# The grower's sample has only the model's marker as h. So the model is fitted to the stack only
# where a pooled test needs it.

cdef double SCORE_LIMIT = 10  # in standard deviations; a rare event's score lies far out


cdef struct CalibratedModel:
    Calibrated calibrated
    LocalModel local
    NodeModel* stack
    double* prognosis  # for the table's rows: the prognostic features' part of the model
    double* limits  # of each score on the stack
    bint has_scores  # whether the stack holds those of the node at hand


cdef Selector* new_calibrated_model(
    const Sample* sample, const Controls* controls, Fitted* fitted, const Specification* model,
    const Background* background,
) except NULL nogil:
    cdef Arena* arena = sample.arena
    cdef Selector* selector = new_selector(sizeof(CalibratedModel), sample, controls, fitted)
    cdef CalibratedModel* own = <CalibratedModel*>selector
    cdef Calibrated* calibrated = &own.calibrated
    init_model_evidence(&calibrated.evidence, sample, controls, background, model)
    init_calibrated(calibrated, sample, controls)
    own.local.model, own.stack = model, new_node_model(arena, model, sample.table.n)
    own.stack.weights = background.sampling.weights
    own.prognosis = reserve_doubles(arena, NULL, sample.table.n)
    own.limits = reserve_doubles(arena, NULL, 2 * model.n_tested)
    calibrated.guard.outcomes, calibrated.guard.n_outcomes = own.stack.columns, model.n_tested
    calibrated.share_scores, calibrated.test = share_model_scores, test_model_candidate
    calibrated.ready_guard = ready_model_guard
    return selector


cdef Py_ssize_t share_model_scores(Calibrated* calibrated, SharedScores* shared) except -1 nogil:
    cdef CalibratedModel* own = <CalibratedModel*>calibrated
    cdef Scores scores
    place_locale(&calibrated.locale, &calibrated.evidence, calibrated.membership, 0)
    fit_shared_model(&own.local, &calibrated.locale, &scores)
    share_one_outcome(&calibrated.locale, &scores, shared)
    own.has_scores = False
    return 1


cdef int test_model_candidate(
    Calibrated* calibrated, Py_ssize_t v, Outlook* outlook, Finding* finding
) except -1 nogil:
    return test_effect(
        &(<CalibratedModel*>calibrated).local, &calibrated.locale, v, outlook, finding
    )


cdef int ready_model_guard(Calibrated* calibrated, const Contest* contest) except -1 nogil:
    cdef CalibratedModel* own = <CalibratedModel*>calibrated
    cdef const LocalModel* local = &own.local
    cdef const Evidence* evidence = &calibrated.evidence
    cdef const Node* node = contest.node
    cdef const Entry* entry
    cdef Py_ssize_t e, k
    cdef double squares
    if own.has_scores:
        return 0
    own.stack.further_term = own.prognosis if local.n_prognostic else NULL
    for e in range(node.count):
        entry = node.entries + e
        own.prognosis[entry.row] = 0
        for k in range(local.n_prognostic):
            own.prognosis[entry.row] += local.prognostic_slopes[k] * (
                evidence.features.values[local.prognostic[k] * evidence.n + entry.row]
            )
    fill_model_scores(own.stack, node.entries, node.count)
    for k in range(local.model.n_tested):
        squares = 0
        for e in range(node.count):
            entry = node.entries + e
            squares += value_at(
                own.stack.columns + k, entry.row, entry.first + lowest_bit(entry.mask)
            ) ** 2
        own.limits[2 * k + 1] = SCORE_LIMIT * sqrt(squares / node.count)
        own.limits[2 * k] = -own.limits[2 * k + 1]
    own.has_scores, calibrated.guard.limits = True, own.limits
    return 0
