"""The part of GitHub's REST API that the bot uses, on 127.0.0.1, with GitHub's limits and scripted faults."""

import itertools
import json
import re
import subprocess
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

REPOSITORY = "example/project"
TOKEN = "token-of-the-fake"
ACTIONS_BOT = {"login": "github-actions[bot]", "type": "Bot"}
PREFIX = "/api/v3"  # as on GitHub Enterprise Server
MAX_BODY = 65_536


@dataclass
class Fault:
    """Answer the next `method` request in this way. With `lands`, it takes effect first. Status 0 hangs up."""

    method: str
    status: int
    message: str = "Server Error"
    headers: dict = field(default_factory=dict)
    lands: bool = False


class Refused(Exception):
    pass


class FakeGitHub:
    def __init__(self):
        self.pulls, self.comments, self.requests, self.faults = {}, [], [], []
        self.user = ACTIONS_BOT
        self.read_only = False
        self.remote = None  # the bare repository that holds the branches
        self._ids = itertools.count(1000)
        self._server = HTTPServer(("127.0.0.1", 0), _Handler)
        self._server.github = self
        self.server_url = f"http://127.0.0.1:{self._server.server_port}"
        self.api_url = self.server_url + PREFIX
        self._repository_url = f"{self.api_url}/repos/{REPOSITORY}"

    def __enter__(self):
        threading.Thread(
            target=self._server.serve_forever, args=(0.005,), daemon=True
        ).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add_pull(
        self,
        number,
        sha,
        branch="feature",
        source="visitor/project",
        base="main",
        **fields,
    ):
        self.pulls[number] = {
            "number": number,
            "state": "open",
            "merged_at": None,
            "body": None,
            "url": f"{self._repository_url}/pulls/{number}",
            "issue_url": f"{self._repository_url}/issues/{number}",
            "html_url": f"{self.server_url}/{REPOSITORY}/pull/{number}",
            "head": {"sha": sha, "ref": branch, "repo": {"full_name": source}},
            "base": {"ref": base},
            **fields,
        }
        return self.pulls[number]

    def add_comment(self, number, body, user):
        key = next(self._ids)
        url, page = (
            f"{self._repository_url}/issues/comments/{key}",
            f"{self.pulls[number]['html_url']}#comment-{key}",
        )
        self.comments.append(
            {
                "id": key,
                "issue": number,
                "body": body,
                "user": user,
                "url": url,
                "html_url": page,
            }
        )
        return self.comments[-1]

    def writes(self):
        return [
            request["method"] for request in self.requests if request["method"] != "GET"
        ]

    def answer(self, method, path, query, body, authorization):
        self.requests.append(
            {
                "method": method,
                "path": path,
                "query": query,
                "body": body,
                "authorization": authorization,
            }
        )
        fault = next((fault for fault in self.faults if fault.method == method), None)
        if fault:
            self.faults.remove(fault)
            if fault.lands:
                self._route(method, path, query, body)
            return fault.status, {"message": fault.message}, fault.headers
        try:
            if authorization not in (f"token {TOKEN}", f"Bearer {TOKEN}"):
                raise Refused(401, "Bad credentials")
            result = self._route(method, path, query, body)
        except Refused as refusal:
            return refusal.args[0], {"message": refusal.args[1]}, {}
        if isinstance(result, list):
            return self._page(result, path, query)
        return {"POST": 201, "DELETE": 204}.get(method, 200), result, {}

    def _route(self, method, path, query, body):
        if (method != "GET" and self.read_only) or (
            path == f"{PREFIX}/user" and self.user["type"] == "Bot"
        ):
            raise Refused(403, "Resource not accessible by integration")
        if body and (
            len(body.get("body", "")) > MAX_BODY
            or body.get("body") == ""
            or len(body.get("title", "")) > 256
        ):
            raise Refused(422, "Validation Failed")
        if path == f"{PREFIX}/user":
            return self.user
        pulls, comments = (
            self.pulls,
            {comment["id"]: comment for comment in self.comments},
        )
        parts = path.removeprefix(f"{PREFIX}/repos/{REPOSITORY}").split("/")[1:]
        match (
            method,
            *(int(part) if re.fullmatch("[0-9]+", part) else part for part in parts),
        ):
            case ("GET",):
                owner = {"login": REPOSITORY.partition("/")[0]}
                return {
                    "url": self._repository_url,
                    "full_name": REPOSITORY,
                    "default_branch": "main",
                    "owner": owner,
                }
            case "GET", "pulls":
                return self._list_pulls(query)
            case "POST", "pulls":
                return self._open_pull(body)
            case "GET" | "PATCH", "pulls", number if number in pulls:
                pulls[number].update(body or {})
                return pulls[number]
            case "GET", "issues", number, "comments" if number in pulls:
                return [
                    comment for comment in self.comments if comment["issue"] == number
                ]
            case "POST", "issues", number, "comments" if number in pulls:
                return self.add_comment(number, body["body"], self.user)
            case "PATCH", "issues", "comments", key if key in comments:
                comments[key].update(body)
                return comments[key]
            case "DELETE", "issues", "comments", key if key in comments:
                return self.comments.remove(comments[key])
        raise Refused(404, "Not Found")

    def _list_pulls(self, query):
        def wanted(pull):
            head = f"{pull['head']['repo']['full_name'].partition('/')[0]}:{pull['head']['ref']}"
            return (
                query.get("state", "open") in ("all", pull["state"])
                and query.get("head", head) == head
                and query.get("base", pull["base"]["ref"]) == pull["base"]["ref"]
            )

        return list(filter(wanted, self.pulls.values()))

    def _open_pull(self, body):
        command = ["git", "rev-parse", "-q", "--verify", f"refs/heads/{body['head']}"]
        sha = subprocess.run(
            command, cwd=self.remote, capture_output=True, text=True
        ).stdout.strip()
        if not sha or self._list_pulls(
            {
                "head": f"{REPOSITORY.partition('/')[0]}:{body['head']}",
                "base": body["base"],
            }
        ):
            raise Refused(422, "Validation Failed")
        number = next(self._ids)
        return self.add_pull(
            number,
            sha,
            body["head"],
            REPOSITORY,
            body["base"],
            title=body["title"],
            body=body["body"],
        )

    def _page(self, items, path, query):
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        following = f'<{self.server_url}{path}?{urlencode({**query, "page": page + 1})}>; rel="next"'
        return (
            200,
            items[(page - 1) * size : page * size],
            {"Link": following} if page * size < len(items) else {},
        )


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        url = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        authorization = ", ".join(self.headers.get_all("Authorization", []))
        status, result, headers = self.server.github.answer(
            self.command,
            url.path,
            dict(parse_qsl(url.query)),
            json.loads(sent) if sent else None,
            authorization,
        )
        if not status:
            return
        content = b"" if result is None else json.dumps(result).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_DELETE = _serve

    def log_message(self, *_):
        pass
