"""The panel's widgets, with no behaviour."""

from __future__ import annotations

from qgis.core import QgsApplication, QgsMapLayerProxyModel
from qgis.gui import QgsFieldComboBox, QgsMapLayerComboBox
from qgis.PyQt.QtCore import QSize, Qt
from qgis.PyQt.QtGui import QIcon
from qgis.PyQt.QtWidgets import (
    QButtonGroup,
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QSlider,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from ..resources import icon, tr
from .classes import ClassList
from .overlay import Show


class Form(QWidget):
    def __init__(self) -> None:
        super().__init__()
        column = QVBoxLayout(self)
        column.addLayout(self._choices())

        theme = QgsApplication.getThemeIcon
        self.classes = ClassList()
        self.classes.setToolTip(tr("Keys 1 to 9 choose a class. Double-click one to rename it."))
        self.add_class = _button(tr("Add"), theme("symbologyAdd.svg"), tr("Add a class (A)"), with_text=True)
        self.rename_class = _button(tr("Rename"), QIcon(), tr("Rename the class"), with_text=True)
        self.recolour_class = _button(tr("Colour"), QIcon(), tr("Change the class's colour"), with_text=True)
        self.remove_class = _button(tr("Remove"), theme("symbologyRemove.svg"), tr("Remove the class and its strokes"))
        column.addWidget(self.classes, 1)
        column.addLayout(_row(self.add_class, self.rename_class, self.recolour_class, None, self.remove_class))

        self.brush = _button(tr("Brush"), icon("brush"), tr("Brush (B)"))
        self.polygon = _button(
            tr("Polygon"), theme("mActionCapturePolygon.svg"), tr("Polygon (P). Right-click ends it")
        )
        self.eraser = _button(tr("Eraser"), icon("eraser"), tr("Eraser (E)"))
        self.undo = _button(tr("Undo"), theme("mActionUndo.svg"), tr("Undo (Ctrl+Z)"))
        self.redo = _button(tr("Redo"), theme("mActionRedo.svg"), tr("Redo (Ctrl+Y)"))
        self.brush_size = _slider(4, 60, 16, tr("Size of the brush and the eraser ([ and ])"))
        for button in (self.brush, self.polygon, self.eraser, self.undo, self.redo):
            button.setIconSize(QSize(24, 24))
            button.setCheckable(button not in (self.undo, self.redo))
        column.addLayout(_row(self.brush, self.polygon, self.eraser, self.brush_size, self.undo, self.redo))

        self.views = QButtonGroup(self)
        for show, title in ((Show.PHOTO, tr("Photo")), (Show.MAP, tr("Map")), (Show.DOUBT, tr("Unsure"))):
            button = _button(title, QIcon(), tr("V steps through the photo, the map and where it is unsure"), True)
            button.setParent(self)
            button.setCheckable(True)
            button.setChecked(show == Show.MAP)
            self.views.addButton(button, show.value)
        self.strength = _slider(10, 100, 50, tr("Opacity of the map"))
        self.next_place = QPushButton(tr("Next unsure place (N)"))
        column.addLayout(_row(*self.views.buttons(), self.strength))
        column.addWidget(self.next_place)

        self.busy = QProgressBar()
        self.busy.setTextVisible(False)
        self.busy.setFixedHeight(4)
        self.status, self.score = _text(2), _text(3)
        self.name = QLineEdit(tr("my model"))
        self.name.setToolTip(tr("The model's name in the list of models"))
        self.save, self.map_whole = QPushButton(tr("Save model")), QPushButton(tr("Map the whole image"))
        for widget in (self.busy, self.status, self.score):
            column.addWidget(widget)
        column.addLayout(_row(self.name, self.save))
        column.addWidget(self.map_whole)

    def _choices(self) -> QFormLayout:
        self.image, self.model = QgsMapLayerComboBox(), QComboBox()
        self.image.setFilters(QgsMapLayerProxyModel.Filter.RasterLayer)
        self.strokes, self.field = QgsMapLayerComboBox(), QgsFieldComboBox()
        self.strokes.setFilters(QgsMapLayerProxyModel.Filter.PolygonLayer)
        self.strokes.setAllowEmptyLayer(True, tr("A new layer"))
        self.strokes.setToolTip(tr("Each stroke, and each use of the eraser, is saved to this layer at once"))
        form = QFormLayout()
        rows = {tr("Image"): self.image, tr("Start from"): self.model, tr("Strokes"): self.strokes}
        for title, box in {**rows, tr("Class field"): self.field}.items():
            box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
            box.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
            form.addRow(title, box)
        return form


def _button(title: str, picture: QIcon, tip: str, with_text: bool = False) -> QToolButton:
    button = QToolButton()
    button.setText(title)
    button.setIcon(picture)
    button.setToolTip(tip)
    if with_text and not picture.isNull():
        button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    return button


def _slider(least: int, most: int, value: int, tip: str) -> QSlider:
    slider = QSlider(Qt.Orientation.Horizontal)
    slider.setRange(least, most)
    slider.setValue(value)
    slider.setToolTip(tip)
    return slider


def _text(lines: int) -> QLabel:
    """With room kept for that many lines, so that the buttons do not jump."""
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setAlignment(Qt.AlignmentFlag.AlignTop)
    label.setMinimumHeight(lines * label.fontMetrics().lineSpacing())
    return label


def _row(*widgets: QWidget | None) -> QHBoxLayout:
    """None is a gap."""
    row = QHBoxLayout()
    row.setSpacing(3)
    for widget in widgets:
        if widget is None:
            row.addStretch()
        else:
            row.addWidget(widget)
    return row
