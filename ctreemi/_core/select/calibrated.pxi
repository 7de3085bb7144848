# The calibrated choice of a split. docs/calibration.md gives the rule and its reasons.

cdef enum:
    MOST_FINALISTS = 3


# A cut can explain more than a line and a bend do, but hardly this many times more.
cdef double RIVAL_RATIO = 2
# The screen is wider than the test: its level to this power. It is wider still where the holes
# can mask an effect, and there are enough rows to unmask it.
cdef double SCREEN_POWER = 0.75
cdef double MASKED_SCREEN_POWER = 0.35
cdef double FEWEST_TO_UNMASK = 200
cdef double WINSOR_LIMIT = 3  # in standard deviations


cdef struct Notes:
    # NaN where a variable was ruled out, or another had won, before they were needed.
    double p_observed  # adjusted
    double p_pooled  # not adjusted
    double fmi


cdef struct Finalist:
    Aim aim
    bint has_cut
    Split split
    int32_t* route  # the split's own copy
    double share  # of the variance that its cut explains


cdef struct Contest:
    # The candidates of one node.
    Test* tests  # with p-values that are not yet adjusted
    Notes* notes
    double* strengths  # in the screen
    uint8_t* waiting  # passed the screen, and not yet tested in full
    double n_tested  # to adjust for
    const Record* record
    const Node* node


cdef struct Calibrated:
    Selector selector
    Evidence evidence
    Lineage lineage
    int32_t* first_child  # of each record that has been split
    Membership* membership  # of the node at hand
    Locale locale
    ScoreCutter* cutter  # NULL if cuts are searched on the stack
    Guard guard
    Finalist finalists[MOST_FINALISTS]
    # Where h comes from. The first gathers the locale, takes the screen's scores as scratch, and
    # counts them. The second tests a candidate in full. The third precedes each pooled test.
    Py_ssize_t (*share_scores)(Calibrated* own, SharedScores* shared) except -1 nogil
    int (*test)(Calibrated* own, Py_ssize_t v, Outlook* outlook, Finding* finding) except -1 nogil
    int (*ready_guard)(Calibrated* own, const Contest* contest) except -1 nogil


cdef Selector* new_calibrated(
    const Sample* sample, const Controls* controls, Fitted* fitted, const Background* background
) except NULL nogil:
    cdef Calibrated* own = <Calibrated*>new_selector(sizeof(Calibrated), sample, controls, fitted)
    init_evidence(&own.evidence, sample, controls, background)
    init_calibrated(own, sample, controls)
    own.share_scores, own.test = share_outcome_scores, test_outcome_candidate
    own.ready_guard = ready_outcome_guard
    return &own.selector


cdef int init_calibrated(
    Calibrated* own, const Sample* sample, const Controls* controls
) except -1 nogil:
    """It has its evidence."""
    cdef bint in_clusters = own.evidence.sampling.clusters != NULL
    if in_clusters and controls.blocks != NULL:
        with gil:
            raise ValueError("A sample cannot have both clusters and blocks.")
    init_guard(&own.guard, &own.evidence, controls.n_blocks)
    own.locale.reach = WINSOR_LIMIT
    if in_clusters or can_cut_on_scores(sample, controls):
        own.cutter = new_score_cutter(sample, controls, own.evidence.width)
    own.selector.enter, own.selector.choose = enter_calibrated, choose_calibrated
    own.selector.follow = follow_calibrated
    own.selector.n_notes = sizeof(Notes) // sizeof(double)
    return 0


cdef Py_ssize_t share_outcome_scores(Calibrated* own, SharedScores* shared) except -1 nogil:
    gather_locale(&own.locale, &own.evidence, own.membership, softness_for(own.membership))
    if own.evidence.blocks != NULL:
        return 0  # the quick test would take a predictor's spread between blocks for noise
    take_shared_scores(&own.locale, shared)
    return own.evidence.n_outcomes


cdef int test_outcome_candidate(
    Calibrated* own, Py_ssize_t v, Outlook* outlook, Finding* finding
) except -1 nogil:
    return test_candidate(&own.locale, v, outlook, finding)


cdef int ready_outcome_guard(Calibrated* own, const Contest* contest) except -1 nogil:
    own.guard.limits = own.locale.limits
    return 0


cdef int enter_calibrated(Selector* selector, Node* node, Record* record) except -1 nogil:
    cdef Calibrated* own = <Calibrated*>selector
    cdef const Evidence* evidence = &own.evidence
    cdef Py_ssize_t number = record - selector.fitted.records
    cdef int32_t which = number - own.first_child[record.parent] if number else 0
    own.membership = enter_lineage(&own.lineage, evidence, selector.fitted, number, which)
    record.observed = count_whole_rows(evidence, own.membership)
    return 0


cdef Py_ssize_t count_whole_rows(
    const Evidence* evidence, const Membership* membership
) noexcept nogil:
    """The sure rows that have every outcome."""
    cdef Py_ssize_t count = 0, i, c
    cdef bint whole
    cdef double y
    if evidence.n_outcomes == 1:
        return membership.n_sure
    for i in range(membership.n_sure):
        whole = True
        for c in range(evidence.n_outcomes):
            y = evidence.outcomes[c].values[membership.rows[i]]
            whole &= y == y
        count += whole
    return count


cdef int follow_calibrated(Selector* selector, Py_ssize_t number, Py_ssize_t first) except -1 nogil:
    cdef Calibrated* own = <Calibrated*>selector
    own.first_child = reserve_ints(own.evidence.arena, own.first_child, first)
    own.first_child[number] = first
    return keep_for_children(&own.lineage, own.evidence.arena, selector.fitted, number)


cdef int choose_calibrated(
    Selector* selector, Node* node, Record* record, Split* split
) except -1 nogil:
    cdef Calibrated* own = <Calibrated*>selector
    cdef Py_ssize_t p = node.sample.table.p, v
    cdef Contest contest
    contest.tests, contest.record = add_tests(selector.fitted, record, p), record
    contest.node = node
    contest.notes = <Notes*>selector.fitted.notes + record.tests * p
    if own.membership.n_sure < 3:
        return False
    contest.waiting = take_candidates(selector, node.sample)
    contest.strengths = take_doubles(node.sample.arena, p)
    screen_candidates(own, &contest)
    cdef bint found = try_candidates(own, &contest, node, split)
    for v in range(p):
        contest.notes[v].p_observed = sidak(contest.tests[v].p_value, contest.n_tested)
        contest.tests[v].p_value = contest.notes[v].p_observed
        if contest.notes[v].p_pooled > contest.tests[v].p_value:
            contest.tests[v].p_value = contest.notes[v].p_pooled
    give_back(node.sample.arena, contest.waiting)
    return found


cdef int screen_candidates(Calibrated* own, Contest* contest) except -1 nogil:
    cdef const Controls* controls = own.selector.controls
    cdef Py_ssize_t p = own.evidence.p, v
    cdef Finding finding
    cdef SharedScores* shared = <SharedScores*>take(
        own.evidence.arena, own.evidence.n_outcomes * sizeof(SharedScores)
    )
    cdef Outlook outlook
    cdef Py_ssize_t n_shared = own.share_scores(own, shared)
    if not n_shared:
        take_outlook(&own.locale, &outlook)
    for v in range(p):
        if not contest.waiting[v]:
            continue
        if n_shared:
            screen_candidate(&own.locale, shared, n_shared, v, &finding)
        else:
            own.test(own, v, &outlook, &finding)
        contest.tests[v], contest.strengths[v] = finding.test, finding.strength
    give_back(own.evidence.arena, shared)
    note_work(own.evidence.arena, own.locale.n * p * (4 + total_width(&own.evidence)))
    contest.n_tested = max(count_tested(contest.tests, p), 1) if controls.adjust else 1
    cdef double power = SCREEN_POWER
    if own.membership.n_sure >= FEWEST_TO_UNMASK and holes_can_mask(&own.locale):
        power = MASKED_SCREEN_POWER
    cdef double widest = (controls.alpha / contest.n_tested) ** power
    for v in range(p):
        contest.waiting[v] = contest.tests[v].p_value < widest
    return 0


cdef int try_candidates(
    Calibrated* own, Contest* contest, Node* node, Split* split
) except -1 nogil:
    """Take the best finalist that passes the pooled test and has a cut, or else find more."""
    cdef const Controls* controls = own.selector.controls
    cdef Py_ssize_t count = 0, tries = controls.splittry
    cdef Finalist* best
    cdef Notes* notes
    cdef bint has_cut, in_clusters = own.locale.clusters.of_row != NULL
    pooled_test = test_pooled_in_clusters if in_clusters else test_pooled
    while tries:
        best = pop_best(own.finalists, count)
        if best == NULL:
            count = find_finalists(own, contest)
            if not count:
                break
            continue
        notes = contest.notes + best.split.variable
        own.ready_guard(own, contest)
        pooled_test(&own.guard, node, best.split.variable, &best.aim, &notes.p_pooled, &notes.fmi)
        if notes.p_pooled < controls.alpha:
            # The stack's own best cut would ignore the weights and the clusters.
            has_cut = (best.has_cut or not in_clusters) and settle_cut(
                &own.selector, node, contest.record.weight, best, split
            )
            if has_cut and not only_repairs(
                &own.evidence, own.membership, own.selector.fitted, contest.record, split
            ):
                return True
            tries -= 1
    return False


cdef Py_ssize_t find_finalists(Calibrated* own, Contest* contest) except -1 nogil:
    """Test the strongest candidates in full until one has passed, and then its rivals."""
    cdef Arena* arena = own.evidence.arena
    cdef Py_ssize_t p = own.evidence.p, count = 0, v
    cdef uint8_t* rivals = <uint8_t*>memcpy(take(arena, p), contest.waiting, p)
    cdef double least = -INFINITY
    cdef Finding finding
    cdef Outlook outlook
    take_outlook(&own.locale, &outlook)
    while count < MOST_FINALISTS:
        v = pop_strongest(contest.tests, p, rivals)
        if v < 0:
            break
        if contest.strengths[v] < least:
            continue
        contest.waiting[v] = False
        own.test(own, v, &outlook, &finding)
        if finding.test.df > 0:
            contest.tests[v] = finding.test
        else:
            contest.tests[v].p_value = 1
        if sidak(contest.tests[v].p_value, contest.n_tested) < own.selector.controls.alpha:
            least = max(least, min(finding.strength, contest.strengths[v]) / RIVAL_RATIO)
            own.finalists[count].share = finding.strength
            prepare_finalist(own, v, contest, &outlook, &own.finalists[count])
            count += 1
    give_back(arena, rivals)
    return count


cdef int prepare_finalist(
    Calibrated* own, Py_ssize_t v, const Contest* contest, const Outlook* outlook,
    Finalist* finalist,
) except -1 nogil:
    cdef Py_ssize_t levels = own.evidence.predictors[v].levels
    cdef double copies = own.evidence.outcomes[0].m, weight = contest.record.weight
    cdef double least = least_child(own.selector.controls, weight)
    take_aim(&own.locale, v, outlook, &finalist.aim)
    finalist.split.variable, finalist.has_cut = v, False
    if own.cutter == NULL:
        return 0
    cdef bint in_clusters = own.locale.clusters.of_row != NULL
    cdef double n_rows = own.locale.n if in_clusters else weight / copies
    if in_clusters:
        finalist.has_cut = cut_in_clusters(
            own.cutter, &own.locale, v, outlook, contest.node, weight, least, &finalist.split
        )
    else:
        finalist.has_cut = cut_on_scores(
            own.cutter, &own.locale, v, outlook, n_rows, least / copies, &finalist.split
        )
    # Once the clusters' effects are out, variances between and within them do not compare, and the
    # share stays that of its test. Under survey weights nothing is taken out.
    if finalist.has_cut and (not in_clusters or own.evidence.sampling.weights != NULL):
        finalist.share = share_explained(own.cutter, &own.locale, outlook, n_rows, &finalist.split)
    if finalist.has_cut and levels:
        finalist.route = reserve_ints(own.evidence.arena, finalist.route, levels)
        memcpy(finalist.route, finalist.split.rule.route, levels * sizeof(int32_t))
        finalist.split.rule.route = finalist.route
    return 0


cdef Finalist* pop_best(Finalist* finalists, Py_ssize_t count) noexcept nogil:
    cdef Finalist* best = NULL
    cdef Py_ssize_t k
    for k in range(count):
        if finalists[k].share > (-INFINITY if best == NULL else best.share + TIE):
            best = finalists + k
    if best != NULL:
        best.share = -INFINITY
    return best


cdef int settle_cut(
    Selector* selector, Node* node, double weight, const Finalist* finalist, Split* split
) except -1 nogil:
    """Take the finalist's cut if it is admissible on the stack, and else the stack's best."""
    cdef Py_ssize_t v = finalist.split.variable
    if finalist.has_cut and is_admissible_in(
        node, &finalist.split, least_child(selector.controls, weight)
    ):
        split[0] = finalist.split
        weigh_on_stack(node, split)
        if split.rule.route != NULL and is_present(weight - split.covered, weight):
            # The scores know no level that the node has only in rows with an imputed value.
            centre_outcome(node.sample, node)
            centre_variable(node.sample, node, v)
            place_stray_levels(&selector.splitter, node, split, finalist.route)
            weigh_on_stack(node, split)
        return True
    centre_outcome(node.sample, node)
    centre_variable(node.sample, node, v)
    return split_on(selector, node, v, weight, split)
