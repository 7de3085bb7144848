"""A damaged file gives what was saved or a clear error. An edited one works or is refused."""

import contextlib
import copy
import io
import json
import random
import zipfile

import numpy as np
import pytest
from errors import Refusal, refusals
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import mixed_table, with_holes

import ctreemi

TABLE = with_holes(mixed_table(0, 200))
IMPUTED = ctreemi.impute(TABLE, 2, 2, seed=1)
THINGS = {
    "imputations": IMPUTED,
    "calibrated": ctreemi.ctree_mi("y ~ .", IMPUTED),
    "stacked": ctreemi.ctree_stacked("y ~ .", IMPUTED, verbose=False),
    "surrogates": ctreemi.ctree("y ~ .", TABLE, maxsurrogate=2, missing="random", seed=1),
    "multiway": ctreemi.ctree("y ~ .", TABLE, multiway=True, missing="distribute"),
}
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=60)
ODD_NUMBERS = [-(2**31), -2, -1, 0, 1, 2, 3, 64, 10**4, 2**31 - 1]


@pytest.fixture(scope="module", params=THINGS)
def saved(request, tmp_path_factory):
    """What was saved, its bytes, and a path to write changed ones to."""
    thing, path = THINGS[request.param], tmp_path_factory.mktemp("damaged") / "saved.ctreemi"
    thing.save(path, **({} if thing is IMPUTED else {"with_rows": True}))
    return thing, path.read_bytes(), path


def uses(thing):
    if isinstance(thing, ctreemi.Tree):
        return [
            lambda: thing.predict(TABLE).tolist(),
            lambda: thing.predict_quantiles(TABLE).to_csv(),
            lambda: thing.tests.to_csv(),
            lambda: str(thing.prune(2)),
            lambda: str(thing),
        ]
    return [
        lambda: thing[-1].to_csv(),
        lambda: str(ctreemi.ctree_mi("y ~ .", thing)),
        lambda: ctreemi.impute_new(thing, TABLE[:9], outcome="y")[0].to_csv(),
    ]


def load_or_refuse(path):
    try:
        return ctreemi.load(path)
    except ValueError as error:
        assert "is not a readable ctreemi file" in str(error)
        return None


@SEEDED
@given(st.randoms(use_true_random=True), st.sampled_from(["flip", "zeros", "drop", "repeat"]))
def test_damaged_bytes(saved, rng, damage):
    thing, whole, path = saved
    start = rng.randrange(len(whole))
    stop = start + (1 if damage == "flip" else rng.choice([1, 8, 512, len(whole)]))
    part = whole[start:stop]
    changed = {
        "flip": bytes([part[0] ^ 1 << rng.randrange(8)]),
        "zeros": bytes(len(part)),
        "drop": b"",
        "repeat": 2 * part,
    }
    path.write_bytes(whole[:start] + changed[damage] + whole[stop:])
    if (loaded := load_or_refuse(path)) is not None:
        assert [use() for use in uses(loaded)] == [use() for use in uses(thing)]


def test_a_shortened_array_is_noticed(tmp_path):
    """NumPy reads no further than the shape says, which leaves the checksum unread."""
    ctreemi.impute({"x": [np.nan, *range(9999)]}, 1).save(path := tmp_path / "saved.ctreemi")
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name))
    path.write_bytes(path.read_bytes().replace(b"(10000,)", b"( 1000,)"))
    with pytest.raises(ValueError, match="array0 is damaged"):
        ctreemi.load(path)


def edited_array(array, rng):
    if not array.size or rng.random() < 0.2:
        return rng.choice([array[:0], array[1:], np.append(array, array), array[None]])
    field = array[rng.choice(array.dtype.names)] if array.dtype.names else array
    choices = ODD_NUMBERS + [np.nan, np.inf, 0.5, 1e300] * (field.dtype.kind == "f")
    field.flat[rng.randrange(field.size)] = np.array(rng.choice(choices)).astype(field.dtype)
    return array


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def write_edited(whole, path, rng):
    arrays = dict(np.load(io.BytesIO(whole)))
    if rng.random() < 0.5:
        manifest = json.loads(arrays["manifest"].tobytes())
        holder, key = rng.choice(list(places(manifest)))
        holder[key] = rng.choice([*ODD_NUMBERS, None, "x", [], {}, 0.5])
        arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    else:
        name = rng.choice(sorted(arrays))
        arrays[name] = edited_array(arrays[name], rng)
    with path.open("wb") as file:
        np.savez(file, **arrays)


@pytest.mark.filterwarnings("ignore")
def test_edited_contents(saved):
    _, whole, path = saved
    stray = []
    for seed in range(100):
        write_edited(whole, path, random.Random(seed))
        loaded = load_or_refuse(path)
        for use in () if loaded is None else uses(loaded):
            try:
                with contextlib.suppress(Refusal), refusals():
                    use()
            except Exception as error:
                stray.append(f"seed {seed}: {error!r}")
    assert not stray, "\n".join(stray)


@pytest.mark.filterwarnings("ignore::ctreemi.ReadingWarning")
def test_a_code_past_the_levels_never_reaches_pandas():
    """pandas does not check the codes that it looks up, so printing this table would crash."""
    columns = [
        column._replace(variable=column.variable._replace(levels=()))
        if column.variable.name == "o"
        else column
        for column in IMPUTED.columns
    ]
    edited = copy.copy(IMPUTED)
    edited.columns = tuple(columns)
    with pytest.raises(ValueError, match="'o' holds a code that is not one of its levels"):
        list(ctreemi.impute_new(edited, TABLE[:9], outcome="y"))


def with_first(array, value, field=None):
    edited = array.copy()
    (edited if field is None else edited[field]).flat[0] = value
    return edited


@pytest.mark.parametrize(
    ("part", "field", "value", "blamed"),
    [
        ("routes", None, 2, "splits"),
        ("nodes", "depth", 1, "nodes"),
        ("nodes", "tests", -1, "tests"),
        ("nodes", "members_start", 1, "rows"),
        ("members", "row", -1, "rows"),
        ("members", "mask", 4, "rows"),
    ],
)
def test_an_index_out_of_range_is_refused(part, field, value, blamed, tmp_path):
    """Most of these would give a wrong result, and no error."""
    tree = ctreemi.ctree("y ~ g", {"g": list("abc") * 20, "y": [0.0, 1.0, 0.1] * 20})
    edited = with_first(getattr(tree.structure, part), value, field)
    structure = tree.structure._replace(**{part: edited})
    summaries = [one.completed(tree.info.leaf_rows(tree.structure)) for one in tree.summaries]
    ctreemi.Tree(structure, tree.info, summaries).save(path := tmp_path / "t.ctreemi", True)
    with pytest.raises(ValueError, match=f"not a readable ctreemi file: .* its {blamed}$"):
        ctreemi.load(path)
