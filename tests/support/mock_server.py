"""A server on this machine that stands in for a hub or a tracker, and notes every request."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CONTENT = b"weights"


class _Handler(BaseHTTPRequestHandler):
    def _answer(self):
        self.rfile.read(int(self.headers.get("Content-Length") or 0))
        self.server.requests.append((self.command, self.path))
        is_missing = "/new" in self.path  # a repository that does not exist
        body = json.dumps([]).encode() if "paths-info" in self.path else CONTENT
        self.send_response(404 if is_missing else 200)
        if is_missing:
            self.send_header("X-Error-Code", "RepoNotFound")
        self.send_header("ETag", '"1"')
        self.send_header("X-Repo-Commit", "1" * 40)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = _answer

    def log_message(self, *arguments):
        pass


class MockServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def changes(self):
        return [each for each in self.requests if each[0] not in ("GET", "HEAD") and "paths-info" not in each[1]]

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)
