"""What the user is told about a result."""

from typing import Any

import pandas as pd


def count_statuses(cells: pd.DataFrame) -> dict[str, int]:
    """How many rows of the table of cells have each status."""
    return {s: int((cells["status"] == s).sum()) for s in ("ok", "doubtful", "lost", "double")}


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
    if record.get("cell_size"):
        lines.append("Run it on evidence.tif, which is the image that the surfels saw.")
    if record.get("blur_zyx"):  # results of format 1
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
