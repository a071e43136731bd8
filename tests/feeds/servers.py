"""Small servers on loopback: a gateway in front of the real registry, and an OAuth server."""

import base64
import http.server
import ssl
import subprocess
import threading
import time
import urllib.error
import urllib.parse
import urllib.request

import orjson


class Server:
    """Calls `answer(request)` for a status and a body."""

    def __init__(self, tls=None):
        outer = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def respond(self):
                status, body = outer.answer(self)
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_POST = respond  # noqa: N815

            def log_message(self, *_): ...

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # a client that has stopped waiting
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self._server.server_port}"
        self.calls = []

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class Gateway(Server):
    """Passes calls on unless it is told to stall, or given an answer for some paths."""

    def __init__(self, target, login=None, tls=None):
        super().__init__(tls)
        self._target, self._login = target, login
        self.open = threading.Event()
        self.open.set()
        self.answers, self.aliases = {}, {}

    def answer(self, request):
        self.calls.append(request.path)
        self.open.wait(120)
        if self._login and request.headers["Authorization"] != basic(self._login):
            return 401, b"{}"
        for start, answer in self.answers.items():
            if request.path.startswith(start):
                return answer
        try:
            path = self.aliases.get(request.path, request.path)
            with urllib.request.urlopen(self._target + path) as reply:
                return reply.status, reply.read()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read()


class TokenServer(Server):
    """Grants client credentials with unsigned JWTs, which Kafka's stock validator checks."""

    def __init__(self, login, life=3600):
        super().__init__()
        self._login, self.life, self.away = login, life, False

    def answer(self, request):
        form = urllib.parse.parse_qs(request.rfile.read(int(request.headers["Content-Length"])))
        self.calls.append(form)
        if self.away:
            return 503, b""
        granted = form[b"grant_type"] == [b"client_credentials"]
        if not granted or request.headers["Authorization"] != basic(self._login):
            return 401, b'{"error": "invalid_client"}'
        scope = form.get(b"scope", [b""])[0].decode()
        claims = {"sub": "service", "scope": scope, "exp": time.time() + self.life}
        parts = (base64.urlsafe_b64encode(orjson.dumps(each)) for each in ({"alg": "none"}, claims))
        token = ".".join(part.decode().rstrip("=") for part in parts) + "."
        return 200, orjson.dumps({"access_token": token, "expires_in": self.life})


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


def mutual_tls(folder):
    """A server's context that asks for a certificate, and one PEM file that serves for all."""
    key, certificate, both = folder / "key.pem", folder / "cert.pem", folder / "both.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    both.write_text(certificate.read_text() + key.read_text())
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(both)
    context.verify_mode = ssl.CERT_REQUIRED
    return context, both
