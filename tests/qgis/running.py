"""Ways to run algorithms and to read what they made."""

import http.server
import threading
from contextlib import contextmanager

import numpy as np
from osgeo import gdal
from qgis.core import QgsFeature, QgsGeometry, QgsProcessingFeedback, QgsProject, QgsRectangle, QgsVectorLayer

WEST, NORTH, CRS = 500_000, 5_000_000, "EPSG:32631"
gdal.UseExceptions()


class Feedback(QgsProcessingFeedback):
    def __init__(self):
        super().__init__()
        self.lines = []

    def pushInfo(self, text):
        self.lines.append(text)

    def reportError(self, text, fatal=False):
        self.lines.append(text)

    pushWarning = pushDebugInfo = pushConsoleInfo = pushInfo


def run(algorithm, feedback=None, load=False, **parameters):
    import processing

    name = algorithm if ":" in algorithm else f"landgraph:{algorithm}"
    runner = processing.runAndLoadResults if load else processing.run
    quick = {"MODEL": "fast"} if algorithm in ("landcover", "roads") else {}
    quick |= {"START": "fast"} if algorithm == "train" else {}
    return runner(name, {"OUTPUT": "TEMPORARY_OUTPUT", **quick, **parameters}, feedback=feedback or Feedback())


def read(path):
    return np.array(gdal.Open(str(path)).ReadAsArray())


def iou(one, other):
    return ((one == 1) & (other == 1)).sum() / ((one == 1) | (other == 1)).sum()


def loaded():
    return {layer.name(): layer for layer in QgsProject.instance().mapLayers().values()}


def box(left, top, right, bottom):
    """From the scene's pixels."""
    return QgsRectangle(WEST + left, NORTH - bottom, WEST + right, NORTH - top)


def polygons(rows):
    """A layer with unsaved edits, from (geometry or rectangle, class) pairs."""
    layer = QgsVectorLayer(f"Polygon?crs={CRS}&field=kind:string", "drawn", "memory")
    layer.startEditing()
    for shape, kind in rows:
        feature = QgsFeature(layer.fields())
        feature.setGeometry(QgsGeometry.fromRect(shape) if isinstance(shape, QgsRectangle) else shape)
        feature["kind"] = kind
        layer.addFeature(feature)
    QgsProject.instance().addMapLayer(layer)
    return layer


@contextmanager
def serving(answer, tls=None):
    """A server on loopback. `answer` takes a path, and gives bytes, or None for a failure."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            content = answer(self.path)
            self.send_response(404 if content is None else 200)
            self.send_header("Content-Type", "text/xml" if (content or b"").startswith(b"<") else "image/png")
            self.send_header("Content-Length", str(len(content or b"")))
            self.end_headers()
            self.wfile.write(content if content and self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
