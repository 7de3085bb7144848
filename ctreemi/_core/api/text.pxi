# The looks at a text file that would take longer in Python than pandas takes to parse it.

from cpython.pyport cimport PY_SSIZE_T_MAX


cdef enum:
    STARTS_WITH_ZERO = 1
    STARTS_WITH_SPACE = 2


# Each test is a byte, since the compiler does not vectorise a mix of bytes and truth values.
cdef inline uint8_t byte_is(uint8_t byte, uint8_t other) noexcept nogil:
    return 255 if byte == other else 0


cdef inline uint8_t is_digit_byte(uint8_t byte) noexcept nogil:
    return 255 if <uint8_t>(byte - 48) < 10 else 0


cdef inline uint8_t ends_a_cell(uint8_t byte, uint8_t separator) noexcept nogil:
    return byte_is(byte, separator) | byte_is(byte, c"\n") | byte_is(byte, c"\r")


cdef inline uint8_t borders_a_number(uint8_t byte, uint8_t separator, uint8_t quote) noexcept nogil:
    return ends_a_cell(byte, separator) | byte_is(byte, quote) | byte_is(byte, c" ")


cdef uint8_t find_cell_starts(
    const uint8_t* text, Py_ssize_t size, uint8_t separator, uint8_t quote
) noexcept nogil:
    """Of the cells that begin anywhere but in the first byte or the last two."""
    cdef uint8_t zero = 0, space = 0
    cdef Py_ssize_t i
    for i in range(1, size - 2):
        space |= ends_a_cell(text[i - 1], separator) & byte_is(text[i], c" ")
        zero |= (
            borders_a_number(text[i - 1], separator, quote)
            & byte_is(text[i], c"0")
            & is_digit_byte(text[i + 1])
            & (is_digit_byte(text[i + 2]) | borders_a_number(text[i + 2], separator, quote))
        )
    return zero & STARTS_WITH_ZERO | space & STARTS_WITH_SPACE


def cell_padding(const uint8_t[::1] text not None, uint8_t separator, uint8_t quote):
    """Whether some cell is like 07 or begins like 007, and whether some begins with a space.

    A date such as 07/04/2024 is not padded with zeros.
    """
    cdef Py_ssize_t size = text.shape[0]
    cdef uint8_t found = 0
    cdef bytes end
    if size:
        with nogil:
            found = find_cell_starts(&text[0], size, separator, quote)
    # The two ends again, as if other lines lay beyond them.
    if size < 4:
        ends = [b"\n" + bytes(text) + b"\n\n"]
    else:
        ends = [b"\n" + bytes(text[:3]), bytes(text[size - 3:]) + b"\n\n"]
    for end in ends:
        found |= find_cell_starts(end, len(end), separator, quote)
    return bool(found & STARTS_WITH_ZERO), bool(found & STARTS_WITH_SPACE)


def lines_of(str text not None):
    """With their ends, and one by one. str.splitlines would also split at a form feed."""
    cdef Py_ssize_t start = 0, stop, size = len(text)
    while start < size:
        stop = end_of_line(text, start, size)
        yield text[start:stop]
        start = stop


cdef Py_ssize_t end_of_line(str text, Py_ssize_t start, Py_ssize_t size) noexcept:
    cdef Py_ssize_t i
    cdef Py_UCS4 character
    for i in range(start, size):
        character = text[i]
        if character == "\n" or (character == "\r" and (i + 1 == size or text[i + 1] != "\n")):
            return i + 1
    return size


def stripped(list cells not None):
    return [cell.strip() if has_outer_space(<str?>cell) else cell for cell in cells]


cdef inline bint has_outer_space(str cell) noexcept:
    cdef Py_ssize_t size = len(cell)
    return size > 0 and ((<Py_UCS4>cell[0]).isspace() or (<Py_UCS4>cell[size - 1]).isspace())


cdef bint is_simple_number(str cell) noexcept:
    cdef Py_ssize_t digits = 0, position = 0
    cdef bint has_point = False
    cdef Py_UCS4 character
    for character in cell:
        if "0" <= character <= "9":
            digits += 1
        elif character == "." and digits and not has_point:
            has_point, digits = True, 0
        elif character != "-" or position:
            return False
        position += 1
    return digits > 0


def without_simple_numbers(cells):
    """The cells that are not like 12 or -0.5, and so need a closer look."""
    return [cell for cell in cells if not is_simple_number(<str?>cell)]


def has_uneven_zeros(cells):
    """Whether one number ends like 250.10 and another has fewer decimals, as among codes; or like
    42.000 beside a whole number, as among thousands.
    """
    cdef Py_ssize_t decimals, fewest = PY_SSIZE_T_MAX, most_padded = 0
    cdef bint has_whole = False
    cdef str cell
    for cell in cells:
        if decimals := count_decimals(<str?>cell):
            fewest = min(fewest, decimals)
            if cell[len(cell) - 1] == "0":
                most_padded = max(most_padded, decimals)
        elif not has_whole:
            has_whole = cell.removeprefix("-").isdecimal()
    return fewest < most_padded or (has_whole and most_padded == 3)


cdef Py_ssize_t count_decimals(str cell) noexcept:
    """The digits after a point with which the cell ends."""
    cdef Py_ssize_t i, size = len(cell)
    cdef Py_UCS4 character
    for i in range(size - 1, -1, -1):
        character = cell[i]
        if not "0" <= character <= "9":
            return size - 1 - i if character == "." else 0
    return 0


def reaches_size(const double[::1] values not None, double size):
    """Whether some value is that far from zero."""
    cdef Py_ssize_t i, count = 0
    for i in range(values.shape[0]):
        count += fabs(values[i]) >= size
    return count > 0
