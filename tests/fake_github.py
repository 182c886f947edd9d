"""The part of GitHub's REST API that the bot uses, on 127.0.0.1.

It has GitHub's limits, and answers with the faults that a test scripts.
"""

import itertools
import json
import subprocess
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl, urlencode, urlsplit

Json = dict[str, Any]

OWNER = "example"
REPOSITORY = f"{OWNER}/project"
TOKEN = "token-of-the-fake"
ACTIONS_BOT = {"login": "github-actions[bot]", "type": "Bot"}
PREFIX = "/api/v3"  # as on GitHub Enterprise Server
HANG_UP = 0  # in place of a status

# GitHub's documented limits.
MAX_BODY = 65_536
MAX_TITLE = 256
DEFAULT_PAGE = 30
MAX_PAGE = 100

# Each test waits this long for its server to stop.
_POLL_SECONDS = 0.005
_SUCCESS = {"GET": 200, "PATCH": 200, "POST": 201, "DELETE": 204}


@dataclass
class Fault:
    """Answer the next `method` request in this way."""

    method: str
    status: int
    message: str = "Server Error"
    headers: Json = field(default_factory=dict)
    lands: bool = False  # the request takes effect all the same


class Request(NamedTuple):
    """What a client sent."""

    method: str
    path: str
    query: dict[str, str]
    body: Any
    authorization: str


class Answer(NamedTuple):
    """What the fake sends back."""

    status: int
    content: Any
    headers: Json


class Refused(Exception):
    """GitHub would answer with an error."""

    def __init__(self, status: int, message: str) -> None:
        self.answer = Answer(status, {"message": message}, {})


class FakeGitHub:
    """One repository. It serves requests inside a `with` block."""

    def __init__(self) -> None:
        self.pulls: dict[int, Json] = {}
        self.comments: list[Json] = []
        self.requests: list[Request] = []
        self.faults: list[Fault] = []
        self.user = ACTIONS_BOT
        self.read_only = False
        self.remote = Path()  # the bare repository that holds the branches
        self._ids = itertools.count(1000)
        self._server = _Server(self)
        self.server_url = f"http://127.0.0.1:{self._server.server_port}"
        self.api_url = self.server_url + PREFIX
        self._repository_url = f"{self.api_url}/repos/{REPOSITORY}"

    def __enter__(self) -> Self:
        serve = self._server.serve_forever
        threading.Thread(target=serve, args=(_POLL_SECONDS,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def add_pull(
        self,
        number: int,
        sha: str,
        branch: str = "feature",
        source: str = "visitor/project",
        base: str = "main",
        **fields: object,
    ) -> Json:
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

    def add_comment(self, number: int, body: str, user: dict[str, str]) -> Json:
        key = next(self._ids)
        comment = {
            "id": key,
            "issue": number,
            "body": body,
            "user": user,
            "url": f"{self._repository_url}/issues/comments/{key}",
            "html_url": f"{self.pulls[number]['html_url']}#comment-{key}",
        }
        self.comments.append(comment)
        return comment

    def writes(self) -> list[str]:
        """The methods of the requests that would change something."""
        return [each.method for each in self.requests if each.method != "GET"]

    def answer(self, request: Request) -> Answer:
        self.requests.append(request)
        for fault in self.faults:
            if fault.method == request.method:
                self.faults.remove(fault)
                if fault.lands:
                    self._route(request)
                return Answer(fault.status, {"message": fault.message}, fault.headers)
        try:
            self._check_permission(request)
            _check_sizes(request.body or {})
            content = self._route(request)
        except Refused as refusal:
            return refusal.answer
        if isinstance(content, list):
            return self._page(content, request)
        return Answer(_SUCCESS[request.method], content, {})

    def _check_permission(self, request: Request) -> None:
        if request.authorization not in (f"token {TOKEN}", f"Bearer {TOKEN}"):
            raise Refused(401, "Bad credentials")
        may_not_write = self.read_only and request.method != "GET"
        has_no_user = self.user["type"] == "Bot" and request.path == f"{PREFIX}/user"
        if may_not_write or has_no_user:
            raise Refused(403, "Resource not accessible by integration")

    def _route(self, request: Request) -> object:
        if request.path == f"{PREFIX}/user":
            return self.user
        pulls = {str(number): pull for number, pull in self.pulls.items()}
        comments = {str(comment["id"]): comment for comment in self.comments}
        path = request.path.removeprefix(f"{PREFIX}/repos/{REPOSITORY}")
        match [request.method, *path.split("/")[1:]]:
            case ["GET"]:
                return {
                    "url": self._repository_url,
                    "full_name": REPOSITORY,
                    "default_branch": "main",
                    "owner": {"login": OWNER},
                }
            case ["GET", "pulls"]:
                return self._list_pulls(request.query)
            case ["POST", "pulls"]:
                return self._open_pull(request.body)
            case ["GET" | "PATCH", "pulls", number] if number in pulls:
                pulls[number].update(request.body or {})
                return pulls[number]
            case ["GET", "issues", number, "comments"] if number in pulls:
                return [each for each in self.comments if each["issue"] == int(number)]
            case ["POST", "issues", number, "comments"] if number in pulls:
                return self.add_comment(int(number), request.body["body"], self.user)
            case ["PATCH", "issues", "comments", key] if key in comments:
                comments[key].update(request.body)
                return comments[key]
            case ["DELETE", "issues", "comments", key] if key in comments:
                self.comments.remove(comments[key])
                return None
        raise Refused(404, "Not Found")

    def _list_pulls(self, query: dict[str, str]) -> list[Json]:
        return [pull for pull in self.pulls.values() if _is_asked_for(pull, query)]

    def _open_pull(self, body: Json) -> Json:
        branch, base = body["head"], body["base"]
        command = ["git", "rev-parse", "-q", "--verify", f"refs/heads/{branch}"]
        found = subprocess.run(command, cwd=self.remote, capture_output=True, text=True)
        already_open = self._list_pulls({"head": f"{OWNER}:{branch}", "base": base})
        if found.returncode or already_open:
            raise Refused(422, "Validation Failed")
        sha = found.stdout.strip()
        text = {"title": body["title"], "body": body["body"]}
        return self.add_pull(next(self._ids), sha, branch, REPOSITORY, base, **text)

    def _page(self, items: list[Json], request: Request) -> Answer:
        size = min(int(request.query.get("per_page", DEFAULT_PAGE)), MAX_PAGE)
        page = int(request.query.get("page", 1))
        end = page * size
        headers = {}
        if end < len(items):
            query = urlencode({**request.query, "page": page + 1})
            headers["Link"] = f'<{self.server_url}{request.path}?{query}>; rel="next"'
        return Answer(200, items[end - size : end], headers)


def _check_sizes(body: Json) -> None:
    is_too_long = len(body.get("body", "")) > MAX_BODY
    if is_too_long or body.get("body") == "" or len(body.get("title", "")) > MAX_TITLE:
        raise Refused(422, "Validation Failed")


def _is_asked_for(pull: Json, query: dict[str, str]) -> bool:
    owner, _, _ = pull["head"]["repo"]["full_name"].partition("/")
    head = f"{owner}:{pull['head']['ref']}"
    base = pull["base"]["ref"]
    return (
        query.get("state", "open") in ("all", pull["state"])
        and query.get("head", head) == head
        and query.get("base", base) == base
    )


class _Server(HTTPServer):
    def __init__(self, github: FakeGitHub) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.github = github


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def _serve(self) -> None:
        answer = self.server.github.answer(self._read_request())
        if answer.status == HANG_UP:
            return
        content = b""
        if answer.content is not None:
            content = json.dumps(answer.content).encode()
        self.send_response(answer.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        for name, value in answer.headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_DELETE = _serve

    def _read_request(self) -> Request:
        url = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        return Request(
            method=self.command,
            path=url.path,
            query=dict(parse_qsl(url.query)),
            body=json.loads(sent or "null"),
            authorization=", ".join(self.headers.get_all("Authorization", [])),
        )

    def log_message(self, format: str, *args: object) -> None:
        """Say nothing: the tests read the bot's log from the same stream."""
