"""What the user is told before and after a search."""

from typing import Any

import numpy as np

from evoseg_fiji.core.model import Params
from evoseg_fiji.tissue.search.problem import VIABLE_RADIUS, Problem
from evoseg_fiji.tissue.search.scoring import Score

LIMESEG_RATE = 500_000
"""Surfel steps per second of LimeSeg on two cores."""
TYPICAL_AREA = 50
"""Of a cell, in squared seed radii."""
TYPICAL_GENERATIONS = 5


def _duration(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:.0f} hours"
    return f"{seconds / 60:.0f} minutes" if seconds >= 90 else f"{max(seconds, 1):.0f} seconds"


def _limeseg_seconds(problem: Problem, searched: int) -> float:
    settings = problem.settings
    per_cell = TYPICAL_AREA * (problem.radius / problem.guess().d0) ** 2
    per_cell *= settings.steps / LIMESEG_RATE
    if None not in settings.pins:
        return per_cell * len(problem.rows)
    runs = settings.population_size * settings.most_generations
    if settings.engine == "hybrid":
        runs = 0
    elif settings.preset == "auto":
        runs = min(runs, settings.population_size * TYPICAL_GENERATIONS)
    return per_cell * (runs * searched + 3 * len(problem.rows))


def before_search(problem: Problem, searched: int) -> list[str]:
    settings, notices = problem.settings, []
    if settings.engine in ("limeseg", "hybrid"):
        notice = f"LimeSeg will take roughly {_duration(_limeseg_seconds(problem, searched))}."
        if settings.engine == "limeseg" and None in settings.pins:
            notice += " The hybrid engine is faster, and also delivers LimeSeg's own surfaces."
        notices.append(notice)
    d0, coarsest = problem.genes()[0], problem.radius / VIABLE_RADIUS
    if settings.preset == "paper" and d0.low < d0.high and d0.share(coarsest) < 0.5:
        notices.append(
            f"Most of the D_0 range, {d0.low:g} to {d0.high:g} px, is too coarse for these seeds: "
            f"above {coarsest:.2g} px they tend to vanish. Lower --paper-d0-bounds, or use the "
            "auto preset."
        )
    for row in np.flatnonzero(problem.double_of)[:10]:
        notices.append(
            f"Seed {row + 1} is in the cell of seed {problem.double_of[row]}; it is left out."
        )
    return notices


def nothing_survived(problem: Problem, params: Params, score: Score) -> str:
    if score.ending == "surfels":
        return f"D_0 {params.d0:g} needs more surfels than --max-surfels allows. Raise either."
    cause = "Check the Z scale, and that the stack is as deep as a cell and has bright membranes."
    if params.d0 > (coarsest := problem.radius / VIABLE_RADIUS):
        cause = f"Seeds of radius {problem.radius:.3g} px need a D_0 below {coarsest:.2g}."
    elif params.pressure < 0:
        cause = "A negative pressure shrinks the seeds."
    return f"No cell survived with D_0 {params.d0:g} and pressure {params.pressure:g}. {cause}"


def describe(record: dict[str, Any]) -> str:
    """The outcome of a run in a few lines, with the values for LimeSeg's own dialog."""
    params, counts = record["params"], record["cells"]
    flagged = ", ".join(f"{n} {status}" for status, n in counts.items() if n and status != "ok")
    lines = [
        f"{counts['ok'] + counts['doubtful']} cells{f' ({flagged})' if flagged else ''}; "
        f"engine {record['engine']}; evaluations: {record['evaluations']}"
        + ("." if record["complete"] else "; interrupted, so this is the best so far."),
        f"In LimeSeg's Sphere Seg (Advanced): D_0 {params['d0']:g}, F_pressure "
        f"{params['pressure']:g}, Z_scale {record['z_scale']:g}, Range in D_0 units "
        f"{params['range']:g}, {record['steps']} integration steps, with the ROIs of "
        "limeseg_seeds.zip.",
    ]
    if record["blur_zyx"]:
        z, y, x = record["blur_zyx"]
        lines.append(
            "First convert the image to 32-bit and apply Process > Filters > Gaussian Blur 3D with "
            f"sigmas x {x:g}, y {y:g}, z {z:g}."
        )
    if counts["ok"] < sum(counts.values()) / 2:
        lines.append(
            "Most seeds gave no sound cell. Check that the channel shows bright membranes, the "
            "Z scale, and that the seeds belong to this image."
        )
    if record["ending"] in ("surfels", "time"):
        limit = "--max-surfels" if record["ending"] == "surfels" else "its time limit"
        lines.append(f"The winning run was cut off by {limit}, so its cells may be unfinished.")
    if record["runs_cut_by_clock"]:
        lines.append(f"The clock cut {record['runs_cut_by_clock']} runs, so a repeat may differ.")
    if record["runs_failed"]:
        lines.append(f"{record['runs_failed']} runs failed and scored 0.")
    if match := record.get("validation"):
        lines.append(
            f"Jaccard against the truth: {match['jaccard_foreground']:.3f} (foreground), "
            f"{match['jaccard_cells']:.3f} (per cell)."
        )
    return "\n".join(lines)
