"""The learning curve that `mpcloop train` draws."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mpcloop.cli.environment import Episode


def draw(path: Path, title: str, episodes: list[Episode], levels: dict[str, float]) -> None:
    """Plot each episode's return, with the mean returns of the frozen θs as `levels`."""
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    returns = [episode.total_reward for episode in episodes]
    axes.plot(range(1, len(returns) + 1), returns, "o-", markersize=4, label="while learning")
    new = [i for i in range(1, len(episodes)) if episodes[i].version != episodes[i - 1].version]
    if new:
        marked = [i + 1 for i in new], [returns[i] for i in new]
        axes.plot(*marked, "o", color="C1", markersize=9, fillstyle="none", label="a new θ")
    for (label, level), colour in zip(levels.items(), ("C3", "C2"), strict=False):
        axes.axhline(
            level, color=colour, linestyle="--", linewidth=1, label=f"{label}: {level:.4g}"
        )
    axes.set(xlabel="episode", ylabel="return (higher is better)")
    axes.set_title(title, parse_math=False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=120)
