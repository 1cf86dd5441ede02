"""A stand-in for an OpenAI-compatible server, which replays known answers."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-very-secret"


def reply_of(text, spans):
    return json.dumps({"entities": [{"text": text[s[0] : s[1]], "label": s[2]} for s in spans]})


class StandInLLM(ThreadingHTTPServer):
    """`spans` has each text's answer. `fault` may give a status and a message or a body."""

    def __init__(self, spans):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.spans, self.fault, self.requests, self.answered = spans, lambda _: None, [], []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.settings = {"llm_url": self.url, "llm_model": "replay", "llm_api_key": KEY}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        self.server.requests.append(
            body | {"headers": dict(self.headers.items()), "path": self.path}
        )
        if fault := self.server.fault(body):
            status, given = fault
            answer = given if isinstance(given, dict) else {"error": {"message": given}}
        else:
            self.server.answered.append(text := body["messages"][-1]["content"])
            message = {"content": reply_of(text, self.server.spans.get(text, ()))}
            usage = {"prompt_tokens": 100, "completion_tokens": 10}
            status, answer = 200, {"choices": [{"message": message}], "usage": usage}
        content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST  # with a `fault`, it stands in for any other server too

    def log_message(self, *_):
        pass
