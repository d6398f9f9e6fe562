"""`mpcloop train`."""

import sys
import time
from contextlib import closing
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

import click

from mpcloop.cli import options
from mpcloop.cli.learner import objective

if TYPE_CHECKING:
    from mpcloop.cli.environment import Environment, Episode
    from mpcloop.loop import Loop
    from mpcloop_client.plant import Plant

THETA, WORSE, CURVE = "theta.json", "worse.json", "curve.png"
SCORING_SEEDS = 10**9  # far from those of training


@click.command()
@click.argument("file")
@options.option("--env", required=True, metavar="ID", help="A Gymnasium id, or MODULE:ID.")
@options.option("--episodes", type=click.IntRange(1), default=20, help="A round follows each.")
@options.option(
    "--episode-steps",
    type=click.IntRange(1),
    show_default="the environment's own limit, or 1000",
    help="Cut episodes short after so many steps.",
)
@objective
@options.option("--seed", type=click.IntRange(0), default=0, help="For environment and learner.")
@options.option(
    "--score",
    type=click.IntRange(0),
    default=10,
    help="Episodes on which the first and the last θ are compared, without exploration.",
)
@options.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    show_default="train-DATE-TIME",
    help=f"The folder for {THETA} and {CURVE}.",
)
def command(
    file: str,
    env: str,
    episodes: int,
    episode_steps: int | None,
    method: str,
    discount: float | None,
    seed: int,
    score: int,
    out: Path | None,
) -> None:
    """Learn on a Gymnasium environment, and write θ and a learning curve.

    Besides `problem`, FILE may define observe(observation) to give the state, act(action) to give
    the environment's action, forecast(observation, info), and `constants`. Ctrl-C stops early and
    keeps what was learned.
    """
    options.use_one_thread()
    try:
        from mpcloop.cli import curve
        from mpcloop.cli.environment import Environment
    except ModuleNotFoundError as error:
        advice = "pip install '.[gym]'"
        raise click.ClickException(f"train needs {error.name}: {advice}") from None
    from mpcloop.cli import theta_file
    from mpcloop.cli.loading import load_names, problem_in
    from mpcloop.loop import Loop

    names = load_names(file)
    problem = problem_in(names, file)
    schema = problem.build().schema
    constants = names.get("constants") if schema.constants.size else None
    with (
        closing(Environment(env, schema, names, episode_steps)) as environment,
        Loop(problem, method, seed, discount=discount) as loop,
    ):
        out = _free_folder(out or Path(time.strftime("train-%Y%m%d-%H%M%S")))
        plant = loop.plant(constants=constants)
        history, finished = _train(environment, loop, plant, episodes, seed)
        head = loop.group().head()
        (out / THETA).write_text(theta_file.dumps(schema, head.candidate or head.stable), "utf-8")
        levels = {}
        if score and finished:
            # Nothing was learned in the other group, so it still has the file's θ.
            for label, group in (("first θ", "untrained"), ("learned θ", "default")):
                frozen = loop.plant("scoring", group, constants, explore=False)
                runs = [environment.run(frozen, SCORING_SEEDS + i) for i in range(score)]
                levels[label] = fmean(run.total_reward for run in runs)
                click.echo(f"Mean return of the {label} over {score} episodes: {levels[label]:.4g}")
            if levels["learned θ"] < levels["first θ"]:
                (out / THETA).replace(out / WORSE)
                (out / THETA).write_text(theta_file.dumps(schema, loop.group().version(0)), "utf-8")
                click.echo(f"So {THETA} keeps the first θ, and the learned one is in {WORSE}.")
    curve.draw(out / CURVE, f"{schema.name} on {env}, by {method}", history, levels)
    click.echo(f"Wrote {out / THETA} and {out / CURVE}")


def _train(
    environment: "Environment", loop: "Loop", plant: "Plant", count: int, seed: int
) -> tuple[list["Episode"], bool]:
    """Return the episodes, and whether all were run."""
    from mpcloop.learner.supervision import on_trial

    history: list[Episode] = []
    message = "no episode was finished"

    def latest(_: object) -> str:
        return f"return {history[-1].total_reward:.4g}, θ {history[-1].version}" if history else ""

    try:
        with click.progressbar(
            range(count), label="Training", show_pos=True, item_show_func=latest, file=sys.stderr
        ) as bar:
            for number in bar:
                history.append(environment.run(plant, seed * 10**5 + number))
                message = loop.learn()
    except KeyboardInterrupt:
        click.echo("Stopped early.", err=True)
    if on_trial(loop.group().head()):
        loop.group().rollback(reason="training is over, and so is the trial")
        loop.refresh()
    steps, fallbacks = sum(e.steps for e in history), sum(e.fallbacks for e in history)
    click.echo(f"{len(history)} episodes, {steps} steps. The last round: {message}")
    if fallbacks:
        click.echo(f"The MPC had no solution in {fallbacks} steps; see `mpcloop check`.", err=True)
    return history, len(history) == count


def _free_folder(folder: Path) -> Path:
    """Fail before training rather than after it, and never replace an earlier run's results."""
    for name in (THETA, WORSE, CURVE):
        if (folder / name).exists():
            raise click.ClickException(f"{folder / name} exists; choose another --out")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / THETA).touch()
        (folder / THETA).unlink()
    except OSError as error:
        raise click.ClickException(f"cannot write to {folder}: {error.strerror}") from None
    return folder
