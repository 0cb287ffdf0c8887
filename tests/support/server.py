import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class LoopbackServer:
    """Serves `handle(method, path, body, headers)`, which returns a status, JSON or bytes, and perhaps headers."""

    def __init__(self, port=0):
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
                status, reply, *extra = owner.handle(self.command, self.path.partition("?")[0], body, self.headers)
                content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
                self.send_response(status)
                headers = {"Content-Type": "application/json", "Content-Length": len(content), "retry-after-ms": 1}
                for name, value in (headers | owner.headers | dict(*extra)).items():
                    self.send_header(name, str(value))
                self.end_headers()
                if self.command != "HEAD":
                    self.wfile.write(content)

            do_GET = do_HEAD = do_POST = do_DELETE = respond

            def log_message(self, *_):
                pass

        self.headers = {}
        self.server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        self.server.handle_error = lambda *_: None
        self.server.socket.listen(64)
        self.address = f"http://127.0.0.1:{self.server.server_port}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()
