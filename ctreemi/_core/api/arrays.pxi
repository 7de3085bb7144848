# Between NumPy arrays and pointers.

cdef inline cnp.ndarray contiguous(object array, int type_number):
    """NumPy takes as long to find that nothing need be done as a small kernel takes to run."""
    if cnp.PyArray_CheckExact(array) and cnp.PyArray_TYPE(array) == type_number:
        if cnp.PyArray_ISCARRAY_RO(array):
            return array
    return cnp.PyArray_FROM_OTF(array, type_number, cnp.NPY_ARRAY_IN_ARRAY)


cdef void* borrow(
    Workspace workspace, object array, int type_number, Py_ssize_t size
) except? NULL:
    """Point at `size` contiguous values, which stay valid as long as the workspace."""
    cdef cnp.ndarray held = contiguous(array, type_number)
    if cnp.PyArray_SIZE(held) != size:
        raise ValueError(f"Expected {size} values, and got {cnp.PyArray_SIZE(held)}.")
    workspace.arrays.append(held)
    return cnp.PyArray_DATA(held)


cdef inline const double* borrow_doubles(
    Workspace workspace, object array, Py_ssize_t size
) except? NULL:
    return <const double*>borrow(workspace, array, cnp.NPY_FLOAT64, size)


cdef const void* borrow_records(Workspace workspace, cnp.ndarray array, object dtype) except? NULL:
    if array.ndim != 1 or (array.descr is not dtype and array.descr != dtype):
        raise ValueError(f"Expected a one-dimensional array of {dtype}.")
    cdef cnp.ndarray held = cnp.PyArray_FROM_OF(array, cnp.NPY_ARRAY_IN_ARRAY)
    workspace.arrays.append(held)
    return cnp.PyArray_DATA(held)


cdef extern from "numpy/arrayobject.h":
    cnp.ndarray PyArray_NewFromDescr(
        type subtype, cnp.dtype stolen, int ndim, const cnp.npy_intp* shape, void* strides,
        void* memory, int flags, void* parent,
    )


cdef cnp.ndarray new_array(cnp.dtype dtype, int ndim, cnp.npy_intp* shape, void* memory=NULL):
    """An empty one, or one over some memory."""
    cdef int flags = 0 if memory == NULL else cnp.NPY_ARRAY_CARRAY
    Py_INCREF(dtype)
    return PyArray_NewFromDescr(cnp.ndarray, dtype, ndim, shape, NULL, memory, flags, NULL)


cdef cnp.ndarray export(const void* memory, cnp.npy_intp count, cnp.dtype dtype):
    cdef cnp.ndarray array = new_array(dtype, 1, &count)
    if count:
        memcpy(cnp.PyArray_DATA(array), memory, cnp.PyArray_NBYTES(array))
    return array


cdef cnp.ndarray export_for_good(void** memory, cnp.npy_intp count, cnp.dtype dtype):
    """Unless the memory is mostly empty, the array takes it from its arena, and leaves NULL."""
    if 2 * <size_t>(count * dtype.itemsize) <= capacity_of(memory[0]):
        return export(memory[0], count, dtype)
    cdef Workspace owner = Workspace()
    cdef cnp.ndarray array = new_array(dtype, 1, &count, memory[0])
    cnp.set_array_base(array, owner)
    hand_over(memory[0], &owner.arena)
    memory[0] = NULL
    return array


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
