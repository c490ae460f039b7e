"""From frames with labels of their own to a film in which each cell keeps one label."""

from typing import Any

import numpy as np
import pandas as pd
from skimage.util import map_array

from evoseg_fiji.core.model import Array, Stack
from evoseg_fiji.core.progress import OnProgress, Progress, silent
from evoseg_fiji.core.regions import ball_diameter
from evoseg_fiji.tissue.tracking.lineage import Lineage
from evoseg_fiji.tissue.tracking.matching import Snapshot
from evoseg_fiji.tissue.tracking.model import FrameStore, LazyFrames, Tracked


def link_frames(frames: FrameStore, progress: OnProgress = silent) -> Tracked:
    """Follow the cells through all stored frames. The result's labels are read from the store."""
    lineage, first = Lineage(), frames[0]
    size = min(typical_width(frame.labels) for frame in (first, frames[len(frames) - 1]))
    names: list[dict[int, int]] = []
    cells, contacts, records = [], [], []
    for number in range(len(frames)):
        progress(Progress("Linking frames", number + 1, len(frames)))
        frame = frames[number]
        present = frame.cells[frame.cells["voxels"].fillna(0) > 0]
        areas = frame.contacts.iloc[:, :3].to_numpy(object)
        snapshot = Snapshot.of(frame.labels, size)
        names.append(lineage.add(snapshot, present["label"].to_numpy(int), areas))
        cells.append(_renamed(present, number, names[-1]))
        contacts.append(_renamed(frame.contacts, number, names[-1]))
        records.append(frame.record)

    def read(number: int) -> Array:
        old, new = np.array([(0, 0), *names[number].items()], np.int32).T.copy()
        return np.asarray(map_array(frames[number].labels.data.astype(np.int32), old, new))

    tracks, events = lineage.tracks(), lineage.events()
    record: dict[str, Any] = {
        "sample": first.labels.name,
        "frames": len(frames),
        "z_scale": first.labels.z_scale,
        "pixel_size": first.labels.pixel_size,
        "tracks": len(tracks),
        "events": events["event"].value_counts().to_dict(),
        "by_frame": records,
    }
    labels = LazyFrames((len(frames), *first.labels.data.shape), read)
    all_cells, all_contacts = (pd.concat(t, ignore_index=True) for t in (cells, contacts))
    return Tracked(labels, tracks, all_cells, all_contacts, events, record)


def typical_width(labels: Stack) -> float:
    """The diameter of the cell that holds the median voxel, in xy pixels."""
    sample = labels.data[:, ::2, ::2]
    counts = np.sort(np.unique(sample[sample > 0], return_counts=True)[1])
    median = counts[np.searchsorted(counts.cumsum(), counts.sum() / 2)] if len(counts) else 1
    return ball_diameter(4 * median * labels.z_scale)


def _renamed(table: pd.DataFrame, frame: int, names: dict[int, int]) -> pd.DataFrame:
    def rename_all(labels: str) -> str:
        return " ".join(map(str, sorted(names[int(label)] for label in labels.split())))

    table = table.drop(columns="double_of", errors="ignore")
    for column in table.columns:
        if column in ("label", "neighbour"):
            table[column] = table[column].map(names).astype(np.int64)
        elif column.endswith("neighbour_labels"):
            table[column] = table[column].map(rename_all, na_action="ignore")
    table.insert(0, "frame", frame)
    return table.sort_values("label", kind="stable")
