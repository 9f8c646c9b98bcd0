"""Geometric means of ratios."""

import statistics
from collections.abc import Mapping, Sequence

from sections import Row

HEADLINE_SECTIONS = ("workloads", "ordinary")


def averaged(rows: Sequence[Row]) -> list[Row]:
    """The histogram's time is left out, since its peers use another algorithm, which is far slower."""
    return [row for row in rows if not row.name.endswith("histogram") or row.name.startswith(("sass_", "radv_"))]


def geometric_means(rows: Sequence[Row]) -> dict[str, float]:
    """For each device that has a ratio in every row."""
    rows = averaged(rows)
    devices = [device for device in rows[0].ratios if all(device in row.ratios for row in rows)] if rows else []
    return {device: statistics.geometric_mean(row.ratios[device] for row in rows) for device in devices}


def headline_rows(sections: Mapping[str, Sequence[Row]]) -> list[Row]:
    return averaged([row for title in HEADLINE_SECTIONS for row in sections.get(title, [])])
