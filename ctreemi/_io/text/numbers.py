"""Numbers as people write them: with either decimal mark, thousands marks and a unit's sign."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_DIGITS = {
    ".": re.compile(
        r"((\d+|[1-9]\d{0,2}((,\d{2,3})*,\d{3}|( \d{3})+|('\d{3})+))(\.\d*)?|\.\d+)([eE][-+]?\d+)?"
    ),
    ",": re.compile(r"((\d+|[1-9]\d{0,2}((\.\d{3})+|( \d{3})+))(,\d*)?|,\d+)([eE][-+]?\d+)?"),
}
_PRINTED = re.compile(
    r"(?P<sign>[-+]?)(?P<before>[$€£¥]?) ?(?P<inner_sign>-?)"
    r"(?P<digits>[\d.,][\d.,' ]*?(?:[eE][-+]?\d+)?|[Ii]nf) ?(?P<after>[$€£¥%]?)"
)
_ACCOUNTING = re.compile(r"([$€£¥]?) ?\((.+)\)|(.+)-")
_TYPOGRAPHY = str.maketrans("\u2212\u2019\xa0\u202f\u2009", "-'   ")
_TYPOGRAPHY |= {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # full-width forms
_CHOICES = re.compile(r"[1-9]\d?(,[1-9]\d?)*")
PLAIN_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
ZERO_PADDED = re.compile(r"0\d+([.,]\d+)?")


class Printed(NamedTuple):
    """A number whose decimal mark may still be open."""

    sign: str
    digits: str
    unit: str
    marks: tuple[str, ...]  # the decimal marks under which the digits are a number

    def value(self, mark: str) -> int | float:
        thousands = "," if mark == "." else "."
        digits = self.digits.replace(thousands, "").replace(" ", "").replace("'", "")
        if digits.isdecimal():
            return int(self.sign + digits)
        return float(self.sign + digits.replace(",", "."))


def printed_number(text: str) -> Printed | None:
    if not text.isascii():
        text = text.translate(_TYPOGRAPHY)
    # Accountants write (1.50) or 1.50- for a debt. A bare (1) or 65- is more often a label.
    debt = text.endswith((")", "-")) and _ACCOUNTING.fullmatch(text)
    if debt and re.search("[.,$€£¥%]", text):
        text = "-" + "".join(debt.groups(""))
    if not (found := _PRINTED.fullmatch(text)):
        return None
    sign, digits = found["sign"] + found["inner_sign"], found["digits"]
    marks = tuple(mark for mark in ".," if _DIGITS[mark].fullmatch(digits) or digits.isalpha())
    if not marks or len(sign) > 1:
        return None
    return Printed(sign, digits, found["before"] + found["after"], marks)


def printed_numbers(texts: Iterable[str]) -> list[Printed] | None:
    """None, as soon as one text is no number."""
    numbers = []
    for text in texts:
        if (number := printed_number(text)) is None:
            return None
        numbers.append(number)
    return numbers


def fitting_marks(numbers: Iterable[Printed]) -> set[str]:
    return {".", ","}.intersection(*{number.marks for number in numbers})


def have_one_unit(numbers: Sequence[Printed]) -> bool:
    """A bare 5 beside $5 is the same money, but a bare 0.05 beside 5% may be the same share."""
    units = {number.unit for number in numbers if number.unit or number.digits != "0"}
    return len(units) <= 1 or (len(units - {""}) == 1 and "%" not in units)


def could_be_choices(texts: Iterable[str]) -> bool:
    """Whether each text is a rising list, as of the boxes ticked in a questionnaire: 1,3."""
    return all(
        _CHOICES.fullmatch(text) and (ticks := [*map(int, text.split(","))]) == sorted(set(ticks))
        for text in texts
    )
