import base64
import hashlib
import json
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import pytest
from huggingface_hub import constants

from .server import LoopbackServer


@dataclass
class Repository:
    private: bool = True
    # Each commit's files, oldest first.
    commits: dict = field(default_factory=lambda: {"0" * 40: {}})

    @property
    def head(self):
        return list(self.commits)[-1]

    @property
    def files(self):
        return self.commits[self.head]

    def commit(self, files):
        self.commits[hashlib.sha1(repr((self.head, files)).encode()).hexdigest()] = files
        return self.head


def _missing(what):
    return 404, {"error": "not found"}, {"X-Error-Code": f"{what}NotFound"}


def _blob_id(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class HubStandIn(LoopbackServer):
    """The routes that creating, inspecting, committing to and downloading from a repository use."""

    def __init__(self):
        super().__init__()
        self.repos, self.downloads = {}, []

    def publish(self, name, folder):
        """Commit every file of a folder, as somebody else might have. Returns the commit."""
        paths = filter(Path.is_file, folder.rglob("*"))
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        return self.repos.setdefault(name, Repository()).commit(files)

    def handle(self, method, path, body, headers):
        match unquote(path).split("/")[1:]:
            case ["api", "repos", "create"]:
                return self.create(json.loads(body))
            case ["api", "validate-yaml"]:
                return 200, {}
            case ["api", _, owner, name, *rest] | [owner, name, *rest] if f"{owner}/{name}" in self.repos:
                return self.repository(f"{owner}/{name}", *rest or ["revision", "main"], body=body, method=method)
        return _missing("Repo")

    def create(self, request):
        name = f"{request['organization']}/{request['name']}"
        url = f"{self.address}/{'datasets/' * (request.get('type') == 'dataset')}{name}"
        if name in self.repos:
            return 409, {"error": "exists", "url": url}
        self.repos[name] = Repository(request.get("visibility") == "private")
        return 200, {"url": url}

    def repository(self, name, action, revision="main", *path, body, method):
        repo, path = self.repos[name], "/".join(path)
        commit = repo.head if revision == "main" else revision
        if (files := repo.commits.get(commit)) is None:
            return _missing("Revision")
        match action:
            case "revision":
                siblings = [{"rfilename": file} for file in files]
                return 200, {"id": name, "private": repo.private, "sha": commit, "siblings": siblings}
            case "tree":
                listed = {file: content for file, content in files.items() if file.startswith(path)}
                return 200, [{"type": "file", "path": f, "size": len(c), "oid": _blob_id(c)} for f, c in listed.items()]
            case "resolve" if path in files:
                self.downloads += [(name, path)] * (method == "GET")
                return 200, files[path], {"X-Repo-Commit": commit, "ETag": f'"{_blob_id(files[path])}"'}
            case "preupload":
                regular = {"uploadMode": "regular", "shouldIgnore": False}
                return 200, {"files": [file | regular for file in json.loads(body)["files"]]}
            case "commit":
                commit = repo.commit(_changed(files, map(json.loads, body.splitlines())))
                return 200, {"commitUrl": f"{self.address}/{name}/commit/{commit}", "commitOid": commit}
        return _missing("Entry")


def _changed(files, changes):
    files = dict(files)
    for change in changes:
        if change["key"] == "file":
            files[change["value"]["path"]] = base64.b64decode(change["value"]["content"])
        elif change["key"] == "deletedFile":
            del files[change["value"]["path"]]
    return files


@contextmanager
def serving_hub(cache):
    """Point this process, and those that it starts, at a stand-in.

    `cache` becomes the Hub's cache. It starts with the pretrained models that are on this machine, and nothing else.
    """
    cache.mkdir(parents=True, exist_ok=True)
    for model in Path(constants.HF_HUB_CACHE).glob("models--*"):
        (cache / model.name).symlink_to(model)
    with HubStandIn() as hub, pytest.MonkeyPatch.context() as patch:
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.address)
        settings = {"HF_HUB_CACHE": str(cache), "HF_HUB_DISABLE_XET": True, "HF_HUB_OFFLINE": False}
        settings["HF_TOKEN_PATH"] = str(cache / "no-token")
        for name, value in (settings | {"ENDPOINT": hub.address, "HUGGINGFACE_CO_URL_TEMPLATE": template}).items():
            patch.setattr(constants, name, value)
        for name, value in (settings | {"HF_ENDPOINT": hub.address, "HF_TOKEN": "hf_test"}).items():
            patch.setenv(name, str(value))
        yield hub
