"""A study as a picture: each held-out signal against the model's runs, and the actions below."""

from pathlib import Path

import numpy as np

from mpcloop.offline.report import rms
from mpcloop.offline.study import Study
from mpcloop.problem import InputError

MOST_PANELS = 8
MOST_STEPS = 2_000


def save_plot(study: Study, path: str | Path) -> None:
    from matplotlib import rc_context  # it takes half a second to import
    from matplotlib.figure import Figure

    data, labels = study.held_out[:MOST_STEPS], study.labels[:MOST_PANELS]
    breaks = np.flatnonzero(data.run_length == 0)[1:]
    step = np.insert(np.arange(len(data), dtype=float), breaks, np.nan)

    def line(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return step, np.insert(values[: len(data)], breaks, np.nan)

    with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.grid": True}):
        figure = Figure((10, 2.4 * len(labels) + 2), layout="constrained")
        *panels, below = figure.subplots(
            len(labels) + 1, sharex=True, height_ratios=[2] * len(labels) + [1]
        )
        for i, (panel, label) in enumerate(zip(panels, labels, strict=True)):
            observed = study.observed[:, i]
            panel.plot(*line(observed), ".", color="0.45", markersize=3, label="logged")
            panel.set_ylim(panel.get_ylim())  # a run that blows up must not flatten the rest
            for name, errors in (("free run", study.free_run), ("horizon", study.horizon)):
                legend = f"{name}, RMS {rms(errors)[i]:.3g}"
                panel.plot(*line(observed - errors[:, i]), linewidth=1.2, label=legend)
            panel.set_ylabel(label)
            panel.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)
        for label, action in zip(study.model.schema.actions.labels, data.action.T, strict=True):
            below.step(*line(action), where="post", linewidth=1, label=label)
        below.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=8, frameon=False)
        below.set(xlabel="held-out step", ylabel="action")
        figure.suptitle(f"{study.model.schema.name}: the fitted model on held-out data")
        try:
            figure.savefig(path, dpi=110)
        except (OSError, ValueError) as error:
            raise InputError(str(path), f"cannot be written: {error}") from None
