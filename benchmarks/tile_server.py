"""A tile service on this machine, as slow to answer as a near one on the internet."""

import io
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import rasterio
from PIL import Image
from rasterio.plot import reshape_as_image
from rasterio.windows import Window, subdivide

LATENCY_SECONDS = 0.03
ZOOM_17_PIXEL = 40_075_016.686 / 256 / 2**17


@contextmanager
def serving_tiles(image: Path) -> Iterator[str]:
    """Yields the address. Each tile is some square of `image`."""
    tiles = []
    with rasterio.open(image) as source:
        for window in subdivide(Window(0, 0, 2560, 2560), 256, 256):
            Image.fromarray(reshape_as_image(source.read(window=window))).save(jpeg := io.BytesIO(), "JPEG", quality=85)
            tiles.append(jpeg.getvalue())

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_GET(self) -> None:
            tile = tiles[zlib.crc32(self.path.encode()) % len(tiles)]
            time.sleep(LATENCY_SECONDS)
            self.send_response_only(200)
            self.send_header("Content-Type", "image/jpeg")
            self.send_header("Content-Length", str(len(tile)))
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(tile)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{{z}}/{{x}}/{{y}}.jpg"
        server.shutdown()
