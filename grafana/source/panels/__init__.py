"""Panel builders. They fill in what the SDK leaves out: query ids, legends and reducers."""

from grafana.source.panels.base import (
    ABSENT,
    BAD,
    DATASOURCE,
    FIGURE,
    GOOD,
    IDLE,
    QUIET,
    RUN,
    UNKNOWN,
    WARNING,
    About,
    Meanings,
    Panel,
)
from grafana.source.panels.graphs import DEVICE, curves, graph, timeline
from grafana.source.panels.tables import MOST_ROWS, Column, Share, grid, listing
from grafana.source.panels.tiles import figure, figures, verdict

__all__ = [
    "ABSENT", "BAD", "DATASOURCE", "DEVICE", "FIGURE", "GOOD", "IDLE", "MOST_ROWS", "QUIET", "RUN",
    "UNKNOWN", "WARNING", "About", "Column", "Meanings", "Panel", "Share", "curves", "figure",
    "figures", "graph", "grid", "listing", "timeline", "verdict",
]  # fmt: skip
