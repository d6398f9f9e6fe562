"""An assessment as one HTML page that needs no other file, and runs no script."""

import base64
import io
from collections.abc import Iterable, Iterator
from html import escape
from importlib.resources import files

from matplotlib.figure import Figure

from mpcloop.assessment import plots, words
from mpcloop.assessment.findings import CURRENT, FITTED, NOMINAL, TUNED, Assessment, Optimum

MEANINGS = {
    NOMINAL: "as in the problem file",
    FITTED: "the model fitted, and nothing tuned",
    CURRENT: "in force now",
    TUNED: "tuned on the twin",
}


def to_html(found: Assessment) -> str:
    """Return the whole report as one page."""
    title = escape(f"Assessment of {found.schema.name}")
    style = files(__package__).joinpath("report.css").read_text(encoding="utf-8")
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{style}</style>
<main>
<h1>{title}</h1>
{"".join(_sections(found))}
</main>
</html>
"""


def _sections(found: Assessment) -> Iterator[str]:
    verdict, *answers = words.summary(found)
    items = "".join(f"<li>{escape(answer)}</li>" for answer in answers)
    yield f'<section><p class="verdict">{escape(verdict)}</p><ul>{items}</ul></section>\n'
    yield _costs(found)
    if found.limits:
        yield _limits(found)
    yield _section(
        "Cost against horizon",
        _text(f"With the {found.in_force} θ. {words.horizon(found)}"),
        _image(plots.horizons(found), "Closed-loop cost for each horizon"),
    )
    if found.optimum:
        yield _optimum(found, found.optimum)
        yield _section(
            "Is the model good for control?",
            _text(
                "If E[V*(s⁺) | s, a] − V*(f(s, a)) is the same everywhere, an MPC with the model f "
                "and the terminal cost V* is optimal. So a spread of zero is enough for an "
                "optimal policy, but is not needed for one: the gap above is what counts."
            ),
            _text(words.spread(found.optimum)),
            _image(plots.spread(found, found.optimum), "The spread, and the most likely model"),
        )


def _costs(found: Assessment) -> str:
    discount, (count, length) = found.schema.discount, found.runs
    kind = "the mean over the steps" if discount == 1 else f"a sum discounted by {discount:g}"
    rows = [
        (f"{name}: {MEANINGS[name]}", words.with_error(cost), words.with_error(found.gains[name]))
        for name, cost in found.costs.items()
    ]
    return _section(
        "Closed-loop cost",
        _text(
            f"A cost is {kind}, from {found.starts}. Each θ met the same {count:,} runs of "
            f"{length} steps, on a twin of the plant made from {found.source}. Error bars are 95% "
            "intervals. The tuned θ is scored on the twin that tuned it, so a plant may gain less."
        ),
        _image(plots.costs(found), "Closed-loop cost of each θ"),
        _table(("θ", "cost", f"saving on the {found.in_force} θ"), rows),
    )


def _limits(found: Assessment) -> str:
    rows = [
        (name, *(f"{words.percent(a.active)} / {words.percent(a.broken)}" for a in shares.values()))
        for name, shares in found.limits.items()
    ]
    return _section(
        "Limits",
        _text(
            "The share of steps on which a limit is active / broken. It is active when the MPC "
            "plans the step to end on it or past it, and broken when the plant is past it."
        ),
        _table(("limit", *found.costs), rows),
    )


def _optimum(found: Assessment, optimum: Optimum) -> str:
    best, size = optimum.cost, " × ".join(map(str, optimum.grid.shape))
    places = len(words.number(best.value).partition(".")[2])
    rows = [(k, words.number(c), f"{c - best.value:z.{places}f}") for k, c in optimum.costs.items()]
    labels = found.schema.states.labels
    others = ", with the other states at their medians" * (len(labels) > 1)
    return _section(
        "The optimum, and the gap to it",
        _text(
            f"By dynamic programming on the twin, over a grid of {size} points, no controller "
            f"costs less than {words.number(best.value)}. A grid half as fine changes that by "
            f"{best.error:.2g}. The plots show each policy π and its true cost-to-go V{others}."
        ),
        _table(("θ", "cost on the grid", "gap"), rows),
        *(
            _image(plots.policies(found, optimum, i), f"Policies and values along {label}")
            for i, label in enumerate(labels)
        ),
    )


def _section(title: str, *parts: str) -> str:
    return f"<section><h2>{title}</h2>\n" + "\n".join(parts) + "</section>\n"


def _text(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _table(head: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    def line(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return f"<table>{line('th', head)}{''.join(line('td', row) for row in rows)}</table>"


def _image(figure: Figure, meaning: str) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    data = base64.b64encode(buffer.getvalue()).decode()
    return f'<img alt="{escape(meaning)}" src="data:image/svg+xml;base64,{data}">'
