"""The words on a finished figure's axes: a user's in place of its own, and all made to fit."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from matplotlib.axis import Axis

from geopool.drawing import COLOUR_BAR, Figure, literal, text_width
from geopool.errors import InputError
from geopool.keys import Key, list_of, text

_PLACES = {"xlabel": "x axis", "ylabel": "y axis", "barlabel": "colour bar"}

KEYS = tuple(
    Key(name, None, list_of(text), f"the {place}'s label; a list if panels differ", "setting")
    for name, place in _PLACES.items()
)


def relabel(figure: Figure, options: Mapping[str, Any]) -> None:
    """Put each label that a user gave in place of one of the figure's, in reading order."""
    found: dict[str, dict[str, list[Axis]]] = {name: defaultdict(list) for name in _PLACES}
    for name, axis in _labelled(figure):
        found[name][axis.get_label_text()].append(axis)
    for name, own in found.items():
        given = options[name]
        if given is not None and not own:
            raise InputError(f"this figure has no labelled {_PLACES[name]}: leave out {name}")
        if given is not None and len(given) != len(own):
            raise InputError(f"{name} needs one label for each of: {'; '.join(own)}")
        for words, axes in zip(map(literal, given) if given else own, own.values(), strict=True):
            for axis in axes:
                _fit(axis, words, figure)


def _labelled(figure: Figure) -> Iterator[tuple[str, Axis]]:
    """Each axis that has a label, with the key that sets it."""
    panels = [each for panel in figure.axes for each in (panel, *panel.child_axes)]
    for panel in panels:
        for name, axis in (("xlabel", panel.xaxis), ("ylabel", panel.yaxis)):
            if axis.get_label_text():
                yield "barlabel" if panel.get_label() == COLOUR_BAR else name, axis


def _fit(axis: Axis, words: str, figure: Figure) -> None:
    """Wrap a label to its panel. Where no layout engine would make room for that, shrink it."""
    along, panel = int(axis is axis.axes.yaxis), axis.axes.bbox
    length = text_width(words, axis.label.get_fontproperties())
    if figure.get_layout_engine():
        room = panel.size[along] / figure.dpi
        if length > room:
            words = textwrap.fill(
                words, max(int(len(words) * room / length), 14), break_long_words=False
            )
    else:
        middle = panel.p0[along] + axis.label.get_position()[along] * panel.size[along]
        room = 1.8 * min(middle, figure.bbox.size[along] - middle) / figure.dpi
        axis.label.set_fontsize(float(axis.label.get_fontsize()) * min(room / (length or 1), 1))
    axis.set_label_text(words)
