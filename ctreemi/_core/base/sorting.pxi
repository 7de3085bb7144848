# A stable sort of indices by their keys.

cdef enum:
    INSERTION_SORT_LIMIT = 16


cdef inline void insertion_sort(
    int32_t* order, Py_ssize_t count, const double* keys, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef int32_t moving
    cdef double key
    for i in range(1, count):
        moving = order[i]
        key = keys[moving * stride]
        j = i
        while j > 0 and keys[order[j - 1] * stride] > key:
            order[j] = order[j - 1]
            j -= 1
        order[j] = moving


cdef int sort_by_keys(
    Arena* arena, int32_t* order, Py_ssize_t count, const double* keys, Py_ssize_t stride
) except -1 nogil:
    """Sort `order` by keys[order[i] * stride]."""
    cdef int32_t* spare = take_ints(arena, count // 2)
    merge_sort(order, count, keys, stride, spare)
    return give_back(arena, spare)


cdef void merge_sort(
    int32_t* order, Py_ssize_t count, const double* keys, Py_ssize_t stride, int32_t* spare
) noexcept nogil:
    if count <= INSERTION_SORT_LIMIT:
        insertion_sort(order, count, keys, stride)
        return
    cdef Py_ssize_t half = count // 2, left = 0, right = half
    cdef bint from_right
    merge_sort(order, half, keys, stride, spare)
    merge_sort(order + half, count - half, keys, stride, spare)
    if keys[order[half - 1] * stride] <= keys[order[half] * stride]:
        return
    memcpy(spare, order, half * sizeof(int32_t))
    while left < half and right < count:
        from_right = keys[order[right] * stride] < keys[spare[left] * stride]
        order[left + right - half] = order[right] if from_right else spare[left]
        right += from_right
        left += not from_right
    memcpy(order + left + right - half, spare + left, (half - left) * sizeof(int32_t))
