"""The panel's keys. While one of its tools is in use, they come before QGIS's own shortcuts."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from qgis.PyQt.QtCore import QEvent, QObject, Qt
from qgis.PyQt.QtGui import QKeyEvent, QKeySequence

_CONTROL, _SHIFT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier


class Keys(QObject):
    """An event filter. As shortcuts, these would clash with QGIS's, and then neither would fire."""

    def __init__(self, actions: Mapping[str, Callable[[], object]], active: Callable[[], bool]) -> None:
        super().__init__()
        self.actions, self.active = actions, active

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() not in (QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress) or not self.active():
            return False
        action = self.actions.get(_name(event))
        if action is None:
            return False
        event.accept()
        if event.type() == QEvent.Type.KeyPress:
            action()
        return True


def _name(event: QKeyEvent) -> str:
    """By the character where there is one, as many layouts need Shift or AltGr for digits and brackets."""
    if event.modifiers() & _CONTROL and not event.modifiers() & Qt.KeyboardModifier.AltModifier:
        return "Ctrl+" + "Shift+" * bool(event.modifiers() & _SHIFT) + QKeySequence(event.key()).toString()
    alone_with_alt = event.modifiers() == Qt.KeyboardModifier.AltModifier and event.text().isalpha()
    return "" if alone_with_alt else event.text().upper()
