"""Whether a call may resume the study in a folder."""

import sys
from importlib.metadata import version
from typing import Any

from ctreemi.simulation._identity import identify
from ctreemi.simulation._replicates import Experiment
from ctreemi.simulation._store import Store

_MOST_NAMED = 8


def claim(store: Store, experiment: Experiment, factors: list[str], assume_unchanged: bool) -> None:
    """Record the design in a new folder, or check that it is the one recorded."""
    identity = identify(experiment.functions())
    layout = {
        "seed": experiment.seed,
        "factors": sorted(factors),
        "analyse": sorted(map(str, experiment.methods)),
    }
    code = {
        "release": version("ctreemi"),
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "functions": identity.digests,
        "functions after": identity.digests,
    }
    stored = store.begin(layout | code)
    if stored is None:
        return
    refusal = f"{store.folder} holds a study with a different design"
    # Release 0.2.0 stored a mapping from the methods' names.
    stored["analyse"] = sorted(stored["analyse"])
    for name, value in layout.items():
        if stored[name] != value:
            raise ValueError(f"{refusal}: its {name} was {stored[name]}. Choose another folder.")
    if assume_unchanged:
        store.record(code)
        return
    advice = "Choose another folder, or pass assume_unchanged=True if the results are not affected."
    if identity.unknown:
        raise ValueError(
            f"Cannot tell whether the study in {store.folder} has the same functions, because of "
            f"{_some(identity.unknown)}. {advice}"
        )
    if change := _change(stored, code):
        raise ValueError(f"{refusal}: {change}. {advice}")


def record_end(store: Store, experiment: Experiment) -> None:
    """What a run did to its own functions' state, such as filling a cache, is no change."""
    store.record({"functions after": identify(experiment.functions()).digests})


def _change(stored: dict[str, Any], code: dict[str, Any]) -> str | None:
    if "functions" not in stored:
        return f"release {stored['release']} recorded too little to compare its functions"
    for name, program in [("release", "ctreemi"), ("python", "Python")]:
        if stored[name] != code[name]:
            return f"it ran on {program} {stored[name]}"
    now = code["functions"]
    if now in (stored["functions"], stored["functions after"]):
        return None
    differences = (
        [name for name in now | then if now.get(name) != then.get(name)]
        for then in (stored["functions"], stored["functions after"])
    )
    return f"{_some(min(differences, key=len))} changed"


def _some(names: list[str]) -> str:
    rest = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + rest
