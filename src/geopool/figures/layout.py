"""Which dimension goes where in a figure, and what every kind of figure shares."""

import math
import textwrap
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from geopool.analysis.cells import listing
from geopool.analysis.groups import Groups
from geopool.drawing import Figure, is_numeric, literal
from geopool.errors import InputError, unknown
from geopool.tables.printing import label

MAX_CELLS = 20_000_000
MAX_PANELS = 48
MAX_LINES = 24

MOST_DRAWN = 4000
"""More cells or marks than this are drawn as an image, and not one by one."""

NARROWEST = 1.75
"""The least width that a panel is given unasked, with its labels, in inches."""

FEW_LINES = 6
"""With more values than this on both axes, a heat map is easier to read than lines."""

LOG_RATIO = 30
"""Positive values that differ by more than this factor get a logarithmic scale."""

SLANTED: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
"""How names are set along an axis that has no room for them side by side."""


@dataclass(frozen=True)
class Arrangement:
    """The role of each dimension, and the user's choices of looks."""

    x: Hashable | None
    y: Hashable | None
    """The vertical axis of a heat map."""
    hue: Hashable | None
    """What tells a panel's lines apart."""
    panels: Mapping[Hashable, int]
    columns: int
    shared: bool
    """Whether all panels have one scale of values."""
    width: float
    log: bool | None
    title: str
    note: bool
    """Whether to say, below the panels, what their marks mean."""
    label: Callable[[Hashable], str]
    """What to call a key or a measure."""

    @property
    def count(self) -> int:
        """The number of panels."""
        return math.prod(self.panels.values())

    @property
    def rows(self) -> int:
        """The rows of panels."""
        return math.ceil(self.count / self.columns)

    def split(self, cells: xr.Dataset) -> Iterator[tuple[str, xr.Dataset]]:
        """Each panel's title and cells."""
        for place in np.ndindex(*self.panels.values()):
            panel = cells.isel(dict(zip(self.panels, place, strict=True)))
            words = [f"{self.label(dim)} = {label(panel[dim].values)}" for dim in self.panels]
            room = 11 * (self.width - 1) / self.columns
            lines = (
                [", ".join(words)] if len(", ".join(words)) < room and self.columns < 3 else words
            )
            yield (
                literal("\n".join(textwrap.fill(x, max(int(1.2 * room), 14)) for x in lines)),
                panel,
            )

    def logarithmic(self, values: np.ndarray) -> bool:
        """Whether these values get a logarithmic scale."""
        values = values[np.isfinite(values)]
        if self.log and (values <= 0).any():
            raise InputError(f"log=true needs values above 0, but one is {values.min():g}")
        wide = values.size > 0 and 0 < values.min() * LOG_RATIO < values.max()
        return wide if self.log is None else self.log


def wrapped(title: str, width: float) -> str:
    """A user's title, in lines that fit a figure of so many inches."""
    return literal("\n".join(textwrap.fill(x, int(12.5 * width)) for x in title.splitlines()))


def roles(options: Mapping[str, Any], known: Sequence[Hashable]) -> list[Any]:
    """What the user has named as x, y and hue."""
    _, y, hue = named = [options[role] for role in ("x", "y", "hue")]
    for name in filter(None, named):
        if name not in known:
            raise unknown("dimension", name, map(str, known))
        if named.count(name) > 1:
            raise InputError(f"{name} can be only one of x, y and hue")
    if y and hue:
        raise InputError("y makes a heat map and hue makes lines: give only one of them")
    return named


def arrange(
    data: xr.DataArray, groups: Groups, options: Mapping[str, Any], axes: bool = True
) -> Arrangement:
    """A layout that follows the options that are set. A scatter plot has no dimension as `axes`."""
    dims, by = [d for d in data.dims if data.sizes[d] > 1], groups.by
    x, y, hue = named = roles(options, data.dims)
    if not axes and (x or y):
        raise InputError("two measures are the axes of their figure: leave out x and y")

    spare = [dim for dim in toward_x(data, groups) if dim not in named]
    if not axes:
        rivals = [dim for dim in spare if dim not in by and data.sizes[dim] <= MAX_LINES]
        hue = hue or next((d for d in rivals if len(rivals) > 1 or not is_numeric(data[d])), None)
        spare = [dim for dim in by if dim in spare]
    else:
        x = x or (spare.pop() if spare else None)
        if x is None and (y or hue):
            raise InputError(f"{y or hue} is the only dimension left: give it as x")
        if spare and not (y or hue):
            second = spare.pop()
            unordered = not is_numeric(data[x]) and not is_numeric(data[second])
            many = data.sizes[second] > FEW_LINES or (unordered and data.sizes[second] > 2)
            y, hue = (second, None) if many else (None, second)
    if hue and data.sizes[hue] > MAX_LINES:
        raise InputError(f"hue={hue} has {data.sizes[hue]:,} values, but the limit is {MAX_LINES}")

    panels = {dim: data.sizes[dim] for dim in dims if dim in spare}
    refuse_many(data, panels)
    return with_panels(panels, options, x=x, y=y, hue=hue, shared=not set(panels) & set(by))


def toward_x(data: xr.DataArray, groups: Groups) -> list[Hashable]:
    """The dimensions that vary, ending with the one that best suits the x axis.

    That is the measure's own numeric one, such as time. Before it come the dimensions whose cells
    compete, and the long numeric ones.
    """
    dims, own = [dim for dim in data.dims if data.sizes[dim] > 1], groups.measure.own_dims
    time = next((dim for dim in own if dim in dims and is_numeric(data[dim])), None)
    return sorted(
        dims, key=lambda x: (x == time, x not in groups.by, is_numeric(data[x]), data.sizes[x])
    )


def refuse_many(data: xr.DataArray | xr.Dataset, panels: Mapping[Hashable, int]) -> None:
    """Refuse more panels than a figure can hold."""
    if (count := math.prod(panels.values())) > MAX_PANELS:
        choices = " or ".join(f"{dim}={listing(data[dim].values, 6)}" for dim in panels)
        raise InputError(
            f"that is {count:,} panels, but the limit is {MAX_PANELS}: pick from {choices}"
        )


def with_panels(
    panels: Mapping[Hashable, int], options: Mapping[str, Any], *, shared: bool, **chosen: Any
) -> Arrangement:
    """These panels and `chosen` roles, with the looks that the user has set."""
    fitting = int(options["width"] / NARROWEST)
    columns = options["columns"] or min(_columns([*panels.values()], bool(chosen["y"])), fitting)
    return Arrangement(
        **chosen,
        panels=panels,
        columns=min(columns, math.prod(panels.values())),
        shared=shared if options["shared"] is None else options["shared"],
        width=options["width"],
        log=options["log"],
        title=options["title"] or "",
        note=options["note"],
        label=options["label"],
    )


def in_order(cells: xr.Dataset, layout: Arrangement) -> xr.Dataset:
    """The cells with their numeric axes rising."""
    dims = [dim for dim in (layout.x, layout.y, layout.hue) if dim and is_numeric(cells[dim])]
    jumbled = [dim for dim in dims if (np.diff(cells[dim].values) < 0).any()]
    return cells.sortby(jumbled) if jumbled else cells


def panel_grid(layout: Arrangement, **sharing: Any) -> tuple[Figure, list[Axes]]:
    """A figure whose panels make room for their own labels."""
    height = min(0.7 * layout.width / layout.columns, 3.2) * layout.rows + 0.9
    figure = Figure(figsize=(layout.width, height), layout="constrained")
    grid = figure.subplots(layout.rows, layout.columns, squeeze=False, **sharing).ravel()
    for spare in grid[layout.count :]:
        spare.remove()
    for lowest in grid[: layout.count][-layout.columns :]:
        lowest.xaxis.set_tick_params(labelbottom=True)
    if layout.title:
        figure.suptitle(wrapped(layout.title, layout.width))
    return figure, list(grid[: layout.count])


def label_edges(panels: list[Axes], layout: Arrangement, x: str, y: str) -> None:
    """Name the axes along the bottom and the left of a grid."""
    for axes in panels[-layout.columns :]:
        axes.set_xlabel(literal(x))
    for axes in panels[:: layout.columns]:
        axes.set_ylabel(literal(y))


def add_key(figure: Figure, layout: Arrangement, entries: Mapping[str, Artist], note: str) -> None:
    """A legend at the right of the panels, and a note below them."""
    if entries:
        names, title = (
            map(literal, entries),
            literal(textwrap.fill(layout.label(layout.hue or ""), 16)),
        )
        figure.legend(entries.values(), names, title=title, loc="outside right center")
    if layout.note and (note := note.strip()):
        lines = (textwrap.fill(line, int(17 * layout.width)) for line in note.splitlines())
        figure.supxlabel(literal("\n".join(lines)), fontsize=7)


def _columns(sizes: list[int], heat_maps: bool) -> int:
    if len(sizes) > 1 and sizes[-1] <= 4:
        return sizes[-1]
    count = math.prod(sizes)
    return 2 if count == 4 or (heat_maps and count <= 8 and count != 3) else 3 if count <= 12 else 4
