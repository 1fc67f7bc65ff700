"""These tests run in QGIS's Python, on the plugin as its zip unpacks, with the real engine."""

import gc
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from qgis.core import QgsApplication, QgsMapLayer, QgsProject
from qgis.PyQt import sip

from scripts.package import build

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def profile(tmp_path_factory):
    """A clean QGIS profile with the zip unpacked into it."""
    folder = tmp_path_factory.mktemp("qgis é") / "profiles" / "default"
    with zipfile.ZipFile(build(tmp_path_factory.mktemp("dist"))) as archive:
        archive.extractall(folder / "python" / "plugins")
    return folder


@pytest.fixture(scope="session", autouse=True)
def plugin(profile, qgis_app, qgis_processing, qgis_iface):
    from qgis.analysis import QgsNativeAlgorithms

    if not QgsApplication.processingRegistry().providerById("native"):
        QgsApplication.processingRegistry().addProvider(QgsNativeAlgorithms())
    # Processing takes pytest-qgis's stand-in window for a real one. With none, it still loads results.
    import processing.gui.Postprocessing

    processing.gui.Postprocessing.iface = None
    sys.path.insert(0, str(profile / "python" / "plugins"))
    import landgraph
    from landgraph.plugin import settings

    # pytest-qgis keeps its profile from run to run.
    shutil.rmtree(settings.profile_folder(), ignore_errors=True)
    loaded = landgraph.classFactory(qgis_iface)
    loaded.initProcessing()
    yield loaded
    loaded.unload()
    # QGIS never frees an algorithm's exception, nor so the test's own layers, which would crash it on exit.
    for each in gc.get_objects():
        if isinstance(each, QgsMapLayer) and not sip.isdeleted(each) and sip.ispyowned(each):
            sip.delete(each)


@pytest.fixture(autouse=True)
def empty_project():
    yield
    QgsProject.instance().clear()


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    """384 m of drawn village, with its north-west corner at (500000, 5000000) in EPSG:32631."""
    from landgraph.plugin.processes import environment

    path = tmp_path_factory.mktemp("scene") / "village.tif"
    draw = "import sys; from engine.drawn_scene import draw_scene; draw_scene(sys.argv[1], 384)"
    subprocess.run([os.environ["LANDGRAPH_PYTHON"], "-c", draw, path], cwd=ROOT, env=environment(), check=True)
    return str(path)
