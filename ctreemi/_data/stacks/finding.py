"""Finding a stack of imputations in a table, by its content."""

import re
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from ctreemi._base.checks import ReadingWarning, in_command_line, warn
from ctreemi._data.stacks.blocks import (
    Blocks,
    blocks_by_column,
    blocks_by_position,
    grouped_rows,
    matched_by_any,
    repeats_of_last,
    sample_of,
)
from ctreemi._data.stacks.evidence import (
    ColumnEvidence,
    Hint,
    Verdict,
    blocks_agree,
    cells_of,
    column_evidence,
    hint_of,
    is_design,
    runs_are_uneven,
    weigh,
)
from ctreemi._data.stacks.index_columns import (
    PROGRAM_NAMES,
    block_markers,
    named_blocks,
    repeats_by_column,
    row_counters,
)
from ctreemi._data.stacks.keys import has_near_copies, matched_by_content
from ctreemi._data.stacks.screen import FEWEST_CASES, rows_may_repeat, value_codes
from ctreemi._data.tables import column_array, column_names

_FEWEST_WITHOUT_INDEX = 20  # cases
_MOST_ROWS_UNSAMPLED = 5_000
_MOST_CANDIDATES = 12  # balanced columns, of which a large design has hundreds
# These say nothing of what the blocks are, but are worth a look at rows in any order.
_BLOCK_NAME = re.compile(
    r"[\W_]*(k|copy|(data[\W_]?)?set|version|iter(ation)?)[\W_]*(no|nr|num|number|id)?",
    re.IGNORECASE,
)


class Stack(NamedTuple):
    blocks: Blocks
    is_certain: bool  # if not, the blocks could as well be repeated measures


def quickly_find_stack(frame: pd.DataFrame, names: Sequence[Hashable]) -> Stack | None:
    """As `find_stack`, but rows in no order are examined only if a name hints at a stack."""
    hinted = _hinted(tuple(names))
    if not hinted and not rows_may_repeat(frame):
        return None
    return _likeliest(frame, chain(_numbered_blocks(frame, hinted), _sorted_blocks(frame)))


def find_stack(frame: pd.DataFrame) -> Stack | None:
    hinted = _hinted(tuple(column_names(frame)))
    others = [position for position in range(frame.shape[1]) if position not in hinted]
    numbered = _numbered_blocks(frame, [*hinted, *others])
    return _likeliest(frame, chain(numbered, _sorted_blocks(frame)))


def refuse_or_warn(stack: Stack, names: Sequence[Hashable]) -> None:
    """Tell a caller that needs one table what it was given."""
    index = stack.blocks.label_column
    name = None if index is None else names[index]
    # A stack with no index may be meant: methodologists fit it to compare with Stack/M.
    if stack.is_certain and name is not None:
        raise ValueError(
            f"This table stacks several imputations ({_in_words(stack, name)}), whose rows are not "
            "independent. Read it with Imputations.from_long, and fit it with ctree_mi."
        )
    if in_command_line.get():
        remedy = "number them in a column named Imputation_"
    else:
        remedy = "read them with Imputations.from_long, and fit them with ctree_mi"
    _warn_of_blocks(
        stack,
        name,
        f"It is taken as {stack.blocks.rows.size:,} independent rows. If the blocks are "
        f"imputations, {remedy}.",
    )


def warn_if_unnumbered(stack: Stack) -> None:
    """Tell a caller that takes it as imputations, if not even their number was given."""
    if stack.blocks.label_column is None:
        remedy = "number them in a column named Imputation_"
        _warn_of_blocks(stack, None, f"They are taken as imputations. To be sure, {remedy}.")


def warn_if_unnamed(stack: Stack, names: Sequence[Hashable]) -> None:
    """Likewise if the column that numbers them could as well mark two eyes, or two outcomes."""
    index = stack.blocks.label_column
    if index is not None and index not in _hinted(tuple(names)):
        remedy = "name that column Imputation_; or, if this is one table, visit"
        _warn_of_blocks(
            stack, names[index], f"They are taken as imputations. To be sure, {remedy}."
        )


def _warn_of_blocks(stack: Stack, name: Hashable | None, reading: str) -> None:
    blocks = _in_words(stack, name)
    warn(f"This table has {blocks}, which repeat most of their cells. {reading}", ReadingWarning)


def _in_words(stack: Stack, name: Hashable | None) -> str:
    count, cases = stack.blocks.rows.shape
    return f"{count:,} blocks of {cases:,} rows" + ("" if name is None else f", by column {name!r}")


@lru_cache(maxsize=64)
def _hinted(names: tuple[Hashable, ...]) -> list[int]:
    hinted = [i for i, name in enumerate(names) if hint_of([name]) is Hint.IMPUTATIONS]
    hinted += [i for i, name in enumerate(names) if _BLOCK_NAME.fullmatch(str(name))]
    return sorted(hinted, key=lambda i: str(names[i]).lower() not in PROGRAM_NAMES)


def _likeliest(frame: pd.DataFrame, candidates: Iterator[Blocks]) -> Stack | None:
    doubtful = None
    for blocks in candidates:
        verdict = _verdict(frame, blocks)
        if verdict is Verdict.STACK:
            return Stack(blocks, True)
        if verdict is Verdict.EITHER and doubtful is None:
            doubtful = Stack(blocks, False)
    return doubtful


def _numbered_blocks(frame: pd.DataFrame, candidates: list[int]) -> Iterator[Blocks]:
    if len(frame) < 2:
        return
    names, tried = column_names(frame), 0
    repeats: list[int] = []
    for index in candidates:
        if str(names[index]).lower() in PROGRAM_NAMES:
            if 1 < len(np.unique(value_codes(column_array(frame, index)))) < len(frame):
                yield named_blocks(frame, index)
            continue
        is_hinted = hint_of([names[index]]) is Hint.IMPUTATIONS
        if tried < _MOST_CANDIDATES and (blocks := blocks_by_column(frame, index)):
            tried += 1
            repeats = repeats or repeats_by_column(frame)
            match = matched_by_content if is_hinted else _matched_if_promising
            yield matched_by_any(frame, blocks, repeats) or match(frame, blocks)
        elif is_hinted:
            _refuse_unmatched_blocks(frame, index)


def _matched_if_promising(frame: pd.DataFrame, blocks: Blocks) -> Blocks:
    """A search for a key would be slow for each factor of a large experiment."""
    if len(frame) <= _MOST_ROWS_UNSAMPLED or has_near_copies(frame, blocks.rows):
        return matched_by_content(frame, blocks)
    return blocks


def _sorted_blocks(frame: pd.DataFrame) -> Iterator[Blocks]:
    layouts = list(blocks_by_position(frame)) if rows_may_repeat(frame) else []
    if layouts:
        cases, repeats = {blocks.rows.shape[1] for blocks in layouts}, repeats_by_column(frame)
        yield from _numbered_blocks(frame, [i for i, n in enumerate(repeats) if n in cases])
        yield from layouts


def _verdict(frame: pd.DataFrame, blocks: Blocks) -> Verdict:
    if blocks.label_column is None:
        return _verdict_without_index(frame, blocks)
    names, (count, cases) = column_names(frame), blocks.compared_rows.shape
    name = names[blocks.label_column]
    if str(name).lower() in PROGRAM_NAMES:
        if blocks.row_id is None and cases >= 2 * FEWEST_CASES:
            columns = _evidence(frame, blocks)
            if not blocks_agree(columns, cases) and any(one.varying > 0.5 for one in columns):
                raise unmatched(name)
        return Verdict.STACK
    long_labels = [label for label in blocks.labels[:2] if len(str(label)) > 2]
    hint = hint_of([*(names[i] for i in block_markers(frame, blocks)), *long_labels])
    verdict = Verdict.TABLE
    if blocks.rows.size <= _MOST_ROWS_UNSAMPLED or _sample_agrees(frame, blocks):
        verdict = weigh(_evidence(frame, blocks), count, cases, hint)
    if hint is Hint.IMPUTATIONS:
        if verdict is Verdict.TABLE:
            _refuse_unmatched_blocks(frame, blocks.label_column)
    elif verdict is Verdict.EITHER and not _counts_up(blocks.labels):
        return Verdict.TABLE
    return verdict


def _verdict_without_index(frame: pd.DataFrame, blocks: Blocks) -> Verdict:
    """Copies of a table and clusters of rows are common, so this asks for more."""
    count, cases = blocks.rows.shape
    is_by_case = blocks.rows[1, 0] == 1
    # Blocks that some column marks were weighed with it as their index.
    if block_markers(frame, blocks) or (is_by_case and runs_are_uneven(frame, blocks.rows)):
        return Verdict.TABLE
    columns = _evidence(frame, blocks)
    verdict = weigh(columns, count, cases, Hint.NOTHING)
    if cases < _FEWEST_WITHOUT_INDEX:
        verdict = min(verdict, Verdict.EITHER)
    if verdict is Verdict.EITHER and (is_by_case or not any(one.varying for one in columns)):
        return Verdict.TABLE
    return verdict


def _evidence(frame: pd.DataFrame, blocks: Blocks) -> list[ColumnEvidence]:
    left_out = {*block_markers(frame, blocks), *row_counters(frame)}
    kept = (position for position in range(frame.shape[1]) if position not in left_out)
    columns = {
        position: column_evidence(frame, position, blocks.compared_rows) for position in kept
    }
    if not blocks.is_matched:
        # Some of a design's cases need not be balanced.
        for position, one in columns.items():
            if not one.varying and is_design(frame, position, blocks.rows[-1]):
                columns[position] = one._replace(is_design=True)
    return list(columns.values())


def _sample_agrees(frame: pd.DataFrame, blocks: Blocks) -> bool:
    rows = sample_of(blocks.compared_rows)
    columns = (column_evidence(frame, i, rows) for i in range(frame.shape[1]))
    return any(one.agreement > 0.4 * one.room > 0 for one in columns)


def _counts_up(labels: list[Hashable]) -> bool:
    """Whether they run up from 0 or 1, as numbers or at the end of a text."""
    texts = [str(label).removesuffix(".0") for label in labels[1:]]
    return any(
        all(text.endswith(str(k)) for k, text in enumerate(texts, second)) for second in (1, 2)
    )


def _refuse_unmatched_blocks(frame: pd.DataFrame, index: int) -> None:
    """Refuse a stack that was filtered or sorted: its blocks share rows that none has twice."""
    array = column_array(frame, index)
    if not FEWEST_CASES <= repeats_of_last(array) <= 0.6 * len(frame):
        return
    by_label = grouped_rows(array)
    groups, sizes = list(by_label.values()), [len(rows) for rows in by_label.values()]
    if not _counts_up(list(by_label)) or min(sizes[-2:]) < max(0.7 * max(sizes[-2:]), FEWEST_CASES):
        return
    rows, left_out = np.concatenate(groups[-2:]), {index, *row_counters(frame)}
    kept = [i for i in range(frame.shape[1]) if i not in left_out]
    cells = pd.DataFrame(
        {i: cells_of(frame, i, rows) for i in kept if not is_design(frame, i, groups[-1])}
    )
    if cells.empty:
        return
    size = len(groups[-2])
    within = cells.iloc[:size].duplicated().sum() + cells.iloc[size:].duplicated().sum()
    between = cells.duplicated().sum() - within
    if between >= FEWEST_CASES + 3 * within and between >= min(size, len(rows) - size) / 10:
        raise unmatched(frame.columns[index])


def unmatched(name: Hashable) -> ValueError:
    return ValueError(
        f"Column {name!r} seems to number imputations, but they do not hold the same cases in the "
        "same order, and no columns identify every case. Keep every case in each, with a row id "
        "(row= in Imputations.from_long); or, if this is one table, rename that column."
    )
