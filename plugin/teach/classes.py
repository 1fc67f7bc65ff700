"""The classes that can be painted: the starting model's, and those that the user adds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from qgis.gui import QgsColorDialog
from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor, QIcon, QPainter, QPixmap
from qgis.PyQt.QtWidgets import QListWidget, QListWidgetItem

from ..resources import tr

SWATCH = 18


@dataclass(frozen=True)
class MapClass:
    value: int
    name: str
    colour: str


ROAD_CLASSES = [MapClass(1, "road", "#ffb000"), MapClass(0, "not road", "#3d5afe")]
NEW_COLOURS = ("#d500f9", "#00e5ff", "#ffea00", "#ff6d00", "#651fff", "#ff4081", "#76ff03", "#8d6e63")


def key(name: str) -> str:
    return " ".join(name.split()).casefold()


def carried_over(classes: Sequence[MapClass], old: Sequence[MapClass], new: Sequence[MapClass]) -> list[MapClass]:
    """`classes` began as the `old` model's. Returns the `new` model's, with the user's names, colours and additions."""
    now = {each.value: each for each in classes}
    edited = {each.name: now.pop(each.value, each) for each in old}
    kept = [replace(edited.get(each.name, each), value=each.value) for each in new]
    for each in now.values():
        if key(each.name) not in {key(other.name) for other in kept}:
            kept.append(replace(each, value=max(each.value, _next_value(kept))))
    return kept


def _next_value(classes: Sequence[MapClass]) -> int:
    return max((each.value for each in classes), default=0) + 1


class ClassList(QListWidget):
    changed = pyqtSignal()
    renamed = pyqtSignal(str, str)
    refused = pyqtSignal(str)

    def __init__(self) -> None:
        super().__init__()
        self.classes: list[MapClass] = []
        self.itemChanged.connect(self._take_name)

    @property
    def current(self) -> MapClass:
        return self.classes[max(self.currentRow(), 0)]

    def show_classes(self, classes: Sequence[MapClass]) -> None:
        row, self.classes = max(min(self.currentRow(), len(classes) - 1), 0), list(classes)
        self.blockSignals(True)
        # Items are reused, as one of them may be in the middle of its own signal.
        while self.count() > len(classes):
            self.takeItem(self.count() - 1)
        for number, each in enumerate(classes):
            item = self.item(number) or QListWidgetItem(self)
            item.setText(each.name)
            item.setIcon(_swatch(QColor(each.colour), number + 1))
            editable = Qt.ItemFlag.NoItemFlags if classes == ROAD_CLASSES else Qt.ItemFlag.ItemIsEditable
            item.setFlags(Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable | editable)
        self.setCurrentRow(row)
        self.blockSignals(False)

    def add(self) -> None:
        value, taken = _next_value(self.classes), {each.colour for each in self.classes}
        colour = next((each for each in NEW_COLOURS if each not in taken), QColor.fromHsv(value * 137 % 360, 200, 230))
        self._change([*self.classes, MapClass(value, tr("class {number}").format(number=value), QColor(colour).name())])
        self.setCurrentRow(len(self.classes) - 1)
        self.rename()

    def remove(self) -> None:
        self._change([each for each in self.classes if each != self.current])

    def rename(self) -> None:
        self.editItem(self.currentItem())

    def choose_colour(self) -> None:
        colour = QgsColorDialog.getColor(QColor(self.current.colour), self, self.current.name)
        if colour.isValid():
            self.recolour(colour)

    def recolour(self, colour: QColor) -> None:
        self._replace(self.current, replace(self.current, colour=colour.name()))

    def _take_name(self, item: QListWidgetItem) -> None:
        old, name = self.classes[self.row(item)], " ".join(item.text().split())
        if not name or any(key(each.name) == key(name) for each in self.classes if each != old):
            self.show_classes(self.classes)
            self.refused.emit(tr("Each class needs a name of its own."))
        elif name != old.name:
            self.renamed.emit(old.name, name)
            self._replace(old, replace(old, name=name))

    def _replace(self, old: MapClass, new: MapClass) -> None:
        self._change([new if each == old else each for each in self.classes])

    def _change(self, classes: Sequence[MapClass]) -> None:
        self.show_classes(classes)
        self.changed.emit()


def _swatch(colour: QColor, number: int) -> QIcon:
    """The colour, with the key that chooses it."""
    picture = QPixmap(SWATCH, SWATCH)
    picture.fill(colour)
    painter = QPainter(picture)
    painter.setPen(QColor("black" if colour.lightness() > 125 else "white"))
    painter.drawText(picture.rect(), Qt.AlignmentFlag.AlignCenter, str(number) * (number <= 9))
    painter.end()
    icon = QIcon(picture)
    icon.addPixmap(picture, QIcon.Mode.Selected)
    return icon
