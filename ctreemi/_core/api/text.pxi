# The two looks at a text file that would take longer in Python than pandas takes to parse it.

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
