"""As much of the Hugging Face hub as huggingface_hub needs to fetch a data set or push a model."""

import base64
import hashlib
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "c0ffee" * 6 + "1234"
TOKEN = "hf_" + "secret" * 5


class Hub(ThreadingHTTPServer):
    """It has one data set, of `shards`, and one model, of `pushed`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.shards, self.pushed, self.fetched = {}, {}, []
        self.private = None


class Handler(BaseHTTPRequestHandler):
    def reply(self, body, status=200, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(data)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(data if self.command != "HEAD" else b"")

    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        if self.headers.get("Authorization") != f"Bearer {TOKEN}":
            self.reply({"error": f"no entry for {self.headers.get('Authorization')}"}, 403)
        elif "/resolve/" in path:
            name = path.partition(f"{COMMIT}/")[2]
            hub.fetched += [name] if self.command == "GET" else []
            tag = hashlib.sha1(hub.shards[name]).hexdigest()
            self.reply(hub.shards[name], ETag=f'"{tag}"', X_Repo_Commit=COMMIT)
        elif "/tree/" in path:
            sizes = {name: len(data) for name, data in hub.shards.items()}
            self.reply([{"type": "file", "path": k, "size": v, "oid": k} for k, v in sizes.items()])
        else:
            files = [{"rfilename": name} for name in hub.pushed]
            self.reply({"id": "me/it", "sha": COMMIT, "private": hub.private, "siblings": files})

    do_HEAD = do_GET

    def do_POST(self):
        hub, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if "/repos/create" in self.path:
            asked = json.loads(body)
            if hub.private is None:
                hub.private = bool(asked.get("private")) or asked.get("visibility") == "private"
            self.reply({"url": f"{hub.url}/me/it"})
        elif "/preupload/" in self.path:
            whole = {"uploadMode": "regular", "shouldIgnore": False}
            self.reply({"files": [file | whole for file in json.loads(body)["files"]]})
        elif "/commit/" in self.path:
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    hub.pushed[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            self.reply({"commitUrl": f"{hub.url}/me/it/commit/{COMMIT}", "commitOid": COMMIT})
        else:
            self.reply({})

    def log_message(self, *arguments):
        pass
