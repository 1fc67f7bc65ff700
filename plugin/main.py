"""What QGIS loads: the provider, and a toolbar button and menu where there is a window."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from qgis.core import QgsApplication
from qgis.PyQt.QtWidgets import QMenu, QPushButton, QToolButton

from . import client
from .install import environment
from .provider import Provider
from .resources import icon, tr


class LandGraphPlugin:
    def __init__(self, iface: Any) -> None:
        self.iface = iface
        self.provider: Provider | None = None
        self.undo: list[Callable[[], object]] = []

    def initProcessing(self) -> None:
        if self.provider is None:
            self.provider = Provider()
            QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        self.initProcessing()
        menu = QMenu("LandGraph", self.iface.mainWindow())
        menu.setIcon(icon("landgraph"))
        for name in ("landcover", "roads", "roadnetwork", "accuracy", "train"):
            title = QgsApplication.processingRegistry().algorithmById(f"landgraph:{name}").displayName()
            menu.addAction(icon(name), f"{title}…").triggered.connect(partial(self.open_algorithm, name))
        menu.addSeparator()
        menu.addAction(icon("setup"), tr("Settings…")).triggered.connect(self.open_settings)
        entry = self.iface.rasterMenu().addMenu(menu)

        button = QToolButton()
        button.setMenu(menu)
        button.setDefaultAction(menu.actions()[0])
        button.setPopupMode(QToolButton.ToolButtonPopupMode.MenuButtonPopup)
        self.undo = [
            partial(self.iface.rasterMenu().removeAction, entry),
            partial(self.iface.removeToolBarIcon, self.iface.addToolBarWidget(button)),
            menu.deleteLater,
        ]
        if environment.problem():
            self.offer_setup()

    def unload(self) -> None:
        for step in self.undo:
            step()
        if self.provider:
            QgsApplication.processingRegistry().removeProvider(self.provider)
        self.provider, self.undo = None, []
        client.shut_down()

    def offer_setup(self) -> None:
        bar = self.iface.messageBar()
        message = bar.createMessage("LandGraph", tr("Its engine has to be set up once before the first map."))
        button = QPushButton(tr("Set up now"))
        button.clicked.connect(lambda: (bar.popWidget(message), self.run_setup()))
        message.layout().addWidget(button)
        bar.pushWidget(message, duration=0)

    def run_setup(self) -> None:
        import processing  # QGIS's Processing plugin may load after this one

        self.setup_dialog = processing.createAlgorithmDialog("landgraph:setup", {})
        self.setup_dialog.show()
        self.setup_dialog.runButton().click()

    def open_algorithm(self, name: str, _checked: bool = False) -> None:
        import processing

        if environment.problem():
            self.offer_setup()
        else:
            processing.execAlgorithmDialog(f"landgraph:{name}", {})

    def open_settings(self) -> None:
        from .settings_dialog import SettingsDialog

        SettingsDialog(self.run_setup, self.iface.mainWindow()).exec()
