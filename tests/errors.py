"""Telling the errors that the package promises from those that merely escape it."""

import contextlib
import dis
import traceback


class Refusal(Exception):
    """A ValueError or TypeError that the package raised on purpose, with a sentence of its own."""


@contextlib.contextmanager
def refusals():
    """Raise our own errors as `Refusal`, and let any other through."""
    try:
        yield
    except (ValueError, TypeError) as error:
        if _is_raised_by_us(error) and str(error).endswith((".", "?")):
            raise Refusal(str(error)) from error
        raise


def _is_raised_by_us(error):
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    if not last.tb_frame.f_globals.get("__name__", "").startswith("ctreemi."):
        return False
    if traceback.extract_tb(last)[0].filename.endswith((".pyx", ".pxi")):
        return True  # a kernel has no bytecode to look at
    return dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
