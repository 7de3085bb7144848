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
