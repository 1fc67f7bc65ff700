"""A file over HTTP on loopback, in ranges, with no date or tag."""

import http.server
import multiprocessing
from contextlib import contextmanager


@contextmanager
def serving(path):
    """Gives the port."""

    class Ranges(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.partition("?")[0] != f"/{path.name}":
                return self.send_error(404)
            content = path.read_bytes()
            first, last = map(int, self.headers.get("Range", f"bytes=0-{len(content)}")[6:].split("-"))
            part = content[first : last + 1]
            self.send_response(206 if "Range" in self.headers else 200)
            self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(content)}")
            self.send_header("Content-Length", str(len(part)))
            self.end_headers()
            return self.wfile.write(part if self.command == "GET" else b"")

        do_HEAD = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as server:
        # Not a thread: rasterio may hold the GIL while it waits for an answer.
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
        process.start()
        try:
            yield server.server_port
        finally:
            process.kill()
