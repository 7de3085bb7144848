import io
import itertools
import re

import numpy as np

from ctreemi._core import kernels


def test_padding_is_found_wherever_it_stands():
    zeros, spaces = re.compile(rb'[,"\r\n ]0\d[\d,"\r\n ]'), re.compile(rb"[,\r\n] ")
    short = (bytes(text) for n in range(6) for text in itertools.product(b'07,/ "', repeat=n))
    rng = np.random.default_rng(0)
    long = (bytes(rng.choice(list(b'09,/ "\r\n:.xxxx'), 90).tolist()) for _ in range(300))
    for text in itertools.chain(short, long):
        lines = b"\n" + text + b"\n"
        expected = bool(zeros.search(lines)), bool(spaces.search(lines))
        assert kernels.cell_padding(memoryview(text), ord(","), ord('"')) == expected, text


def test_simple_numbers():
    cells = ["".join(cell) for n in range(6) for cell in itertools.product("09.-\uff15", repeat=n)]
    others = [cell for cell in cells if not re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", cell)]
    assert kernels.without_simple_numbers(cells) == others


def short_texts(characters):
    return ["".join(text) for n in range(5) for text in itertools.product(characters, repeat=n)]


def test_lines_and_their_stripped_cells():
    texts = short_texts("a\r\n \x0c\x1c\u2003")
    for text in texts:
        assert list(kernels.lines_of(text)) == io.StringIO(text, newline="").readlines()
    assert kernels.stripped(texts) == [text.strip() for text in texts]


def test_uneven_zeros():
    cells = ["", "10", "1.", "1.0", "1.5", "1.50", "1.25", "1.250", "V1.5x", "1e-10"]
    uneven = {("1.0", "1.50"), ("1.5", "1.50")}
    uneven |= {(cell, "1.250") for cell in ("10", "1.0", "1.5", "1.50", "1.25")}
    for pair in itertools.product(cells, repeat=2):
        assert kernels.has_uneven_zeros(pair) == (pair in uneven or pair[::-1] in uneven)


def test_a_large_value_is_found_wherever_it_stands():
    values = np.resize([np.nan, 7.9, -7.9], 37)
    assert not kernels.reaches_size(values, 8)
    for k, large in itertools.product(range(37), (8, -8, np.inf)):
        assert kernels.reaches_size(np.where(np.arange(37) == k, large, values), 8)
