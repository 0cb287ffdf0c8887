import base64
import json

from .server import LoopbackServer


class HubStandIn(LoopbackServer):
    """The routes that creating, inspecting and committing to a repository use."""

    def __init__(self):
        super().__init__()
        self.repos = {}

    def handle(self, method, path, body, headers):
        self.headers = {}
        match method, path.split("/")[2:]:
            case "POST", ["repos", "create"]:
                request = json.loads(body)
                name = f"{request['organization']}/{request['name']}"
                url = f"{self.address}/{'datasets/' * (request.get('type') == 'dataset')}{name}"
                if name in self.repos:
                    return 409, {"error": "exists", "url": url}
                self.repos[name] = {"private": request.get("visibility") == "private", "files": {}}
                return 200, {"url": url}
            case "POST", ["validate-yaml"]:
                return 200, {}
            case _, [_, owner, name, *rest] if f"{owner}/{name}" in self.repos:
                return 200, self.repository(f"{owner}/{name}", rest[:1], body)
        self.headers = {"X-Error-Code": "RepoNotFound"}
        return 404, {"error": "not found"}

    def repository(self, name, action, body):
        files = self.repos[name]["files"]
        if action == ["preupload"]:
            return {
                "files": [
                    {**file, "uploadMode": "regular", "shouldIgnore": False} for file in json.loads(body)["files"]
                ]
            }
        if action == ["tree"]:
            return [{"type": "file", "path": path, "size": len(content), "oid": "0"} for path, content in files.items()]
        if action == ["commit"]:
            for change in map(json.loads, body.splitlines()):
                if change["key"] == "file":
                    files[change["value"]["path"]] = base64.b64decode(change["value"]["content"])
                elif change["key"] == "deletedFile":
                    del files[change["value"]["path"]]
            return {"commitUrl": f"{self.address}/{name}/commit/{'0' * 40}", "commitOid": "0" * 40}
        return {"id": name, "private": self.repos[name]["private"]}

    def download(self, name, folder):
        for path, content in self.repos[name]["files"].items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
        return folder
