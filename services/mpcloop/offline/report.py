"""A study as text."""

from collections.abc import Iterable, Iterator

import numpy as np

from mpcloop.offline.study import Study
from mpcloop.problem import Array
from mpcloop.problem.prediction import STEP


def report(study: Study) -> str:
    return "\n".join([*_values(study), "", *_errors(study)])


def rms(errors: Array) -> Array:
    """Return each column's root mean square over the readings that were not missing."""
    with np.errstate(all="ignore"):
        return np.sqrt(np.nansum(errors**2, axis=0) / (~np.isnan(errors)).sum(axis=0))


def _values(study: Study) -> Iterator[str]:
    found, schema = study.identified, study.model.schema
    labels = schema.theta.labels
    if predictor := study.model.predictor:
        loss = "least squares" if predictor.quantile is None else "a quantile loss"
        yield f"Fitted a predictor of shape {predictor.shape} by {loss}; -o writes it."
        yield "Its errors are those over the horizon. The others are the twin's one-step model's."
    elif not len(found.free):
        yield "The model holds no learnables, so nothing was fitted."
    shown = [i for i in found.free if not (predictor and labels[i].startswith(STEP))]
    if not shown:
        return
    groups = [group for group in found.unidentified if np.isin(group, shown).any()]
    width = max(len(labels[i]) for i in shown)
    yield f"Fitted to {found.count:,} transitions:"
    yield _row("", width, ["value", "std. error", "initial"])
    for i, error in zip(shown, found.standard_errors[np.isin(found.free, shown)], strict=True):
        notes = {
            "not identified": any(i in group for group in groups),
            "at a bound": np.isclose(
                [schema.theta_lower[i], schema.theta_upper[i]], found.theta[i], 0, error / 100
            ).any(),
        }
        cells = f"{found.theta[i]:.5g}", f"{error:.2g}", f"{schema.theta_initial[i]:.5g}"
        yield "  ".join([_row(labels[i], width, cells), *filter(notes.get, notes)])
    for group in groups:
        names = ", ".join(labels[i] for i in group)
        if len(group) == 1:
            yield f"These data say little about {names}, so its value rests on the guess."
        else:
            yield f"These data cannot tell {names} apart. Fix one, or log another kind of run."


def _errors(study: Study) -> Iterator[str]:
    columns = {
        "one step": study.one_step,
        "horizon": study.horizon,
        "free run": study.free_run,
        "unfitted": study.unfitted,
    }
    width = max(map(len, study.labels))
    yield f"RMS error on {len(study.held_out):,} held-out transitions:"
    yield _row("", width, columns)
    for label, *errors in zip(study.labels, *map(rms, columns.values()), strict=True):
        yield _row(label, width, [f"{error:.3g}" for error in errors])


def _row(label: str, width: int, cells: Iterable[str]) -> str:
    return f"  {label:{width}}" + "".join(f"{cell:>13}" for cell in cells)
