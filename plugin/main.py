"""What QGIS loads: the provider, and a toolbar button and menu where there is a window."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from qgis.core import QgsApplication
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QAction, QDialog, QMenu, QPushButton, QToolButton

from . import client
from .algorithms.groups import groups
from .install import environment
from .labelling import Labelling
from .provider import Provider
from .resources import icon, tr
from .settings_dialog import SettingsDialog
from .teach.panel import Panel


class LandGraphPlugin:
    def __init__(self, iface: Any) -> None:
        self.iface = iface
        self.provider: Provider | None = None
        self.teach_panel: Panel | None = None
        self.undo: list[Callable[[], object]] = []

    def initProcessing(self) -> None:
        if self.provider is None:
            self.provider = Provider()
            QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        self.initProcessing()
        # Slots are bound methods, and their widgets are kept here: PyQt crashes on a slot that was collected.
        menu = self.menu = QMenu("LandGraph", self.iface.mainWindow())
        menu.setIcon(icon("landgraph"))
        self.labelling = Labelling(self.iface)
        self.teach_action = menu.addAction(icon("teach"), tr("Teach on the map"))
        self.teach_action.setData("teach")
        menu.addSeparator()
        for group in groups():
            for name in group.algorithms:
                algorithm = QgsApplication.processingRegistry().algorithmById(f"landgraph:{name}")
                if algorithm and name != "setup":  # Settings has that
                    menu.addAction(icon(name), f"{algorithm.displayName()}…").setData(name)
                if name == "sample":
                    menu.addAction(icon(name), tr("Label sample points")).setData("label")
            menu.addSeparator()
        menu.addAction(icon("setup"), tr("Settings…"))
        menu.triggered.connect(self.open)
        entry = self.iface.rasterMenu().addMenu(menu)

        button = self.button = QToolButton()
        button.setMenu(menu)
        button.setIcon(icon("landgraph"))
        button.setToolTip(tr("LandGraph: map the land cover of the active layer"))
        button.clicked.connect(self.open_land_cover)
        button.setPopupMode(QToolButton.ToolButtonPopupMode.MenuButtonPopup)
        self.undo = [
            partial(self.iface.rasterMenu().removeAction, entry),
            partial(self.iface.removeToolBarIcon, self.iface.addToolBarWidget(button)),
            menu.deleteLater,
            self.labelling.unload,
            self.close_teach_panel,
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
        text = tr("Its engine has to be set up once before the first map.")
        self.offer, self.offer_button = (
            self.iface.messageBar().createMessage("LandGraph", text),
            QPushButton(tr("Set up now")),
        )
        self.offer_button.clicked.connect(self.accept_offer)
        self.offer.layout().addWidget(self.offer_button)
        self.iface.messageBar().pushWidget(self.offer, duration=0)

    def accept_offer(self) -> None:
        self.iface.messageBar().popWidget()
        self.run_setup()

    def run_setup(self) -> None:
        import processing  # QGIS's Processing plugin may load after this one

        self.setup_dialog = processing.createAlgorithmDialog("landgraph:setup", {})
        if isinstance(self.setup_dialog, QDialog):
            self.setup_dialog.show()
            self.setup_dialog.runButton().click()
        else:  # from QGIS 4.2 it is a docked widget, with no stable interface
            self.setup_dialog.close()
            processing.execAlgorithmDialog("landgraph:setup", {})

    def open(self, action: QAction) -> None:
        if action.data() == "label":
            self.labelling.open()
        elif action.data() == "teach":
            self.open_teach_panel()
        elif action.data():
            self.open_algorithm(action.data())
        else:
            SettingsDialog(self.run_setup, self.iface.mainWindow()).exec()

    def open_teach_panel(self) -> None:
        if environment.problem():
            self.offer_setup()
            return
        if self.teach_panel is None:
            self.teach_panel = Panel(self.iface)
            self.iface.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, self.teach_panel)
        self.teach_panel.setUserVisible(True)
        self.teach_panel.begin()

    def close_teach_panel(self) -> None:
        if self.teach_panel is not None:
            self.teach_panel.unload()
            self.teach_panel.deleteLater()
            self.teach_panel = None

    def open_land_cover(self) -> None:
        self.open_algorithm("landcover")

    def open_algorithm(self, name: str) -> None:
        import processing

        if environment.problem():
            self.offer_setup()
        else:
            processing.execAlgorithmDialog(f"landgraph:{name}", {})
