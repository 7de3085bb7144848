# Between NumPy arrays and pointers.

cdef void* borrow(
    Workspace workspace, object array, int type_number, Py_ssize_t size
) except? NULL:
    """Point at `size` contiguous values, which stay valid as long as the workspace."""
    cdef cnp.ndarray held = cnp.PyArray_FROM_OTF(array, type_number, cnp.NPY_ARRAY_IN_ARRAY)
    if cnp.PyArray_SIZE(held) != size:
        raise ValueError(f"Expected {size} values, and got {cnp.PyArray_SIZE(held)}.")
    workspace.arrays.append(held)
    return cnp.PyArray_DATA(held)


cdef inline const double* borrow_doubles(
    Workspace workspace, object array, Py_ssize_t size
) except? NULL:
    return <const double*>borrow(workspace, array, cnp.NPY_FLOAT64, size)


cdef const void* borrow_records(Workspace workspace, cnp.ndarray array, object dtype) except? NULL:
    if array.ndim != 1 or array.dtype != dtype:
        raise ValueError(f"Expected a one-dimensional array of {dtype}.")
    cdef cnp.ndarray held = cnp.PyArray_FROM_OF(array, cnp.NPY_ARRAY_IN_ARRAY)
    workspace.arrays.append(held)
    return cnp.PyArray_DATA(held)


cdef cnp.ndarray export(const void* memory, Py_ssize_t count, object dtype):
    cdef cnp.ndarray array = np.empty(count, dtype)
    if count:
        memcpy(cnp.PyArray_DATA(array), memory, cnp.PyArray_NBYTES(array))
    return array


cdef cnp.ndarray export_for_good(void** memory, Py_ssize_t count, cnp.dtype dtype):
    """Unless the memory is mostly empty, the array takes it from its arena, and leaves NULL."""
    cdef cnp.npy_intp size = count * dtype.itemsize
    if 2 * <size_t>size <= capacity_of(memory[0]):
        return export(memory[0], count, dtype)
    cdef Workspace owner = Workspace()
    cdef cnp.ndarray raw = cnp.PyArray_SimpleNewFromData(1, &size, cnp.NPY_UINT8, memory[0])
    cnp.set_array_base(raw, owner)
    hand_over(memory[0], &owner.arena)
    memory[0] = NULL
    return raw.view(dtype)


cdef const int32_t* borrow_codes(
    Workspace workspace, object array, Py_ssize_t size, Py_ssize_t limit
) except? NULL:
    cdef const int32_t* codes = <const int32_t*>borrow(workspace, array, cnp.NPY_INT32, size)
    cdef Py_ssize_t i
    for i in range(size):
        if not 0 <= codes[i] < limit:
            raise ValueError(f"The code {codes[i]} is not below {limit}.")
    return codes


cdef const Py_ssize_t* borrow_positions(
    Workspace workspace, object positions, Py_ssize_t p
) except? NULL:
    cdef Py_ssize_t count = len(positions), i
    cdef Py_ssize_t* found = <Py_ssize_t*>borrow(workspace, positions, cnp.NPY_INTP, count)
    for i in range(count):
        if not 0 <= found[i] < p:
            raise ValueError(f"The position {found[i]} is not below {p}.")
    return found
