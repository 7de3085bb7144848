"""What we teach rdata about R's codes reaches no one else who uses it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from rdata.parser import RObjectType

from ctreemi._io.r.objects import _LACKING_CODES, _lacking_codes


@pytest.mark.parametrize(("code", "name"), _LACKING_CODES.items())
def test_codes_are_lent_to_one_thread_while_it_reads(code, name):
    with _lacking_codes(RObjectType), ThreadPoolExecutor(1) as other:
        assert RObjectType(code) is RObjectType[name]
        assert isinstance(other.submit(RObjectType, code).exception(), ValueError)
    with pytest.raises(ValueError, match="not a valid"):
        RObjectType(code)
