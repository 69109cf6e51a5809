"""Evaluating JavaScript in node, or in headless Chromium with WebGPU on the CPU."""

import functools
import json
import os
import queue
import signal
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

FLAGS = """--headless --no-sandbox --no-proxy-server --no-first-run --disable-background-networking
    --disable-component-update --enable-unsafe-webgpu --use-webgpu-adapter=swiftshader
    --enable-unsafe-swiftshader"""

# It evaluates each script that it is sent, as the body of an async function.
CONSOLE = b"""<script type="module">
for (let answer = {}; ; ) {
    const response = await fetch("/", { method: "POST", body: JSON.stringify(answer) });
    const script = await response.text();
    answer = await new (async () => {}).constructor(script)().then(
        (value) => ({ value }), (error) => ({ error: String(error) }));
}
</script>"""
NODE_CONSOLE = """
globalThis.load = (name) => import(require("url").pathToFileURL(name));
require("readline").createInterface(process.stdin).on("line", (line) =>
    new (async () => {}).constructor(JSON.parse(line))()
        .then((value) => ({ value }), (error) => ({ error: String(error) }))
        .then((answer) => console.log(JSON.stringify(answer))));
"""


class BrowserError(Exception):
    pass


def value_of(answer):
    if "error" in answer:
        raise BrowserError(answer["error"])
    return answer.get("value")


@contextmanager
def node(folder):
    """As `browser`. A script imports one of the folder's modules by `load(name)`."""
    (folder / "package.json").write_text('{"type": "module"}')
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["node", "-e", NODE_CONSOLE], cwd=folder, **pipes) as process:

        def evaluate(script):
            print(json.dumps(script), file=process.stdin, flush=True)
            return value_of(json.loads(process.stdout.readline()))

        yield evaluate


@contextmanager
def browser(folder):
    """Gives a function from a script to what it returns. The folder's files are at the root."""
    scripts, answers = queue.Queue(), queue.Queue()

    class Handler(SimpleHTTPRequestHandler):
        def reply(self, body):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self):
            self.reply(CONSOLE) if self.path == "/" else super().do_GET()

        def do_POST(self):
            answers.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.reply(scripts.get().encode())

        def log_message(self, *_):
            pass

    def evaluate(script):
        scripts.put(script)
        return value_of(answers.get(timeout=600))

    server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        address = f"http://127.0.0.1:{server.server_port}/"
        command = ["chromium", *FLAGS.split(), f"--user-data-dir={profile}", address]
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True)
        try:
            answers.get(timeout=120)
            yield evaluate
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            server.shutdown()
