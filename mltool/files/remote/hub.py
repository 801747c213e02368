"""A repository on the Hugging Face Hub: hf://[datasets/|spaces/]ORG/REPO[@REVISION][/PATH]."""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import quote, unquote

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.utils import build_hf_headers

from mltool.errors import ModelError, RemoteError
from mltool.files.folders import Folder
from mltool.files.local import File, LocalFolder
from mltool.files.remote.folder import AbsentError, Fetched, RemoteFolder
from mltool.files.remote.http import Client, RefusedError
from mltool.files.remote.retries import timeout
from mltool.files.sources import Source

_URL = re.compile(
    r"hf://(?:(?P<kind>model|dataset|space)s/)?(?P<id>\w[\w.-]*/\w[\w.-]*)"
    r"(?:@(?P<revision>refs/(?:pr|convert)/\w+|[^/]+))?(?:/(?P<path>.*))?",
    re.ASCII,
)
_LOGIN = "log in with `hf auth login`, or set HF_TOKEN"
_HIDING_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)


@dataclass(frozen=True)
class Repository:
    """One revision of a repository, as the user named it."""

    kind: str
    id: str
    revision: str
    url: str  # Up to the path.


def locate(url: str) -> tuple[Folder, str | None]:
    parts = _URL.fullmatch(url)
    if not parts:
        raise ModelError("a model on the hub is named as hf://ORG/REPO[@REVISION][/PATH]")
    path = (parts["path"] or "").strip("/")
    root = url.removesuffix(parts["path"] or "").removesuffix("/")
    repository = Repository(parts["kind"] or "model", parts["id"], unquote(parts["revision"] or "main"), root)
    if constants.HF_HUB_OFFLINE:
        return _cached_snapshot(repository, path)
    client = Client(max(timeout(), float(os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT", 0))), _credentials())
    client.serves_ranges = True
    commit, files = _listing(client, repository)
    if not path or any(name.startswith(f"{path}/") for name in files):
        return HubFolder(client, repository, commit, files, path), None
    parent, _, name = path.rpartition("/")
    return HubFolder(client, repository, commit, files, parent), name


class HubFolder(RemoteFolder):
    """All its files are of one commit, even if the branch moves on during the run."""

    def __init__(self, client: Client, repository: Repository, commit: str, files: list[str], path: str) -> None:
        super().__init__()
        self._client = client
        self._repository = repository
        self._commit = commit
        self._prefix = f"{path}/" if path else ""
        self._names = {name.removeprefix(self._prefix) for name in files if name.startswith(self._prefix)}
        self._cached: list[Source] = []

    def url_of(self, name: str) -> str:
        return f"{self._repository.url}/{self._prefix}{name}"

    def is_listed(self, name: str) -> bool:
        return name in self._names

    def names(self) -> list[str]:
        return sorted(name for name in self._names if "/" not in name)

    def names_below(self) -> list[str]:
        return sorted(name for name in self._names if re.fullmatch(r"[^./][^/]*/[^./][^/]*", name))

    def new_source(self, name: str) -> Source:
        if name not in self._names:
            raise AbsentError("the repository has no such file")
        cached = huggingface_hub.try_to_load_from_cache(
            self._repository.id,
            self._prefix + name,
            cache_dir=constants.HF_HUB_CACHE,
            revision=self._commit,
            repo_type=self._repository.kind,
        )
        if not isinstance(cached, str):
            return super().new_source(name)
        file = File(cached, name)
        file.close_if_many_are_open()
        self._cached.append(file)
        return file

    def has_opened(self, path: str) -> bool:
        return any(file.is_at(path) for file in self._cached)

    def fetch(self, name: str, start: int, stop: int) -> Fetched:
        section = constants.REPO_TYPES_URL_PREFIXES.get(self._repository.kind, "")
        path = quote(self._prefix + name)
        address = f"{constants.ENDPOINT}/{section}{self._repository.id}/resolve/{self._commit}/{path}"
        try:
            part = self._client.part(address, self.url_of(name), start, stop)
        except RefusedError as refusal:
            raise RemoteError(f"{self.url_of(name)}: {_why_refused(refusal, self._repository)}") from None
        return part._replace(version=self._commit)  # The hub's mirrors need not agree on an ETag.


def _credentials() -> dict[str, str]:
    headers = build_hf_headers()
    return {key: value for key, value in headers.items() if key == "authorization"}


def _listing(client: Client, repository: Repository) -> tuple[str, list[str]]:
    """The commit that the revision stands for, and all its files. Our own client asks, for its retries and errors."""
    revision = quote(repository.revision, safe="")
    address = f"{constants.ENDPOINT}/api/{repository.kind}s/{repository.id}/revision/{revision}"
    try:
        answer = json.loads(client.page(address, repository.url))
        return str(answer["sha"]), [str(file["rfilename"]) for file in answer["siblings"]]
    except RefusedError as refusal:
        raise ModelError(_why_refused(refusal, repository)) from None
    except RemoteError as error:
        raise RemoteError(f"{error}; with HF_HUB_OFFLINE=1 the hub's local cache is read instead") from None
    except (ValueError, LookupError, TypeError):
        raise ModelError("the hub's answer does not list the repository's files") from None


def _why_refused(refusal: RefusedError, repository: Repository) -> str:
    code = refusal.headers.get("X-Error-Code")
    if code == "GatedRepo":
        return f"{refusal.cause}: the repository is gated; accept its terms on the hub, and {_LOGIN}"
    if code == "RevisionNotFound":
        return f"{refusal.cause}: the repository has no revision {repository.revision}"
    if code != "EntryNotFound" and refusal.status in _HIDING_STATUSES:
        return f"{refusal.cause}: the repository does not exist, or is private; for a private one, {_LOGIN}"
    return refusal.cause


class _Snapshot(LocalFolder):
    """What the hub's local cache has of a repository."""

    def notes(self) -> list[str]:
        return ["HF_HUB_OFFLINE is set, so only what the hub's local cache has of it is read"]


def _cached_snapshot(repository: Repository, path: str) -> tuple[Folder, str | None]:
    absent = ModelError("HF_HUB_OFFLINE is set, and the hub's local cache does not have it")
    if not os.path.isdir(constants.HF_HUB_CACHE):
        raise absent
    for cached in huggingface_hub.scan_cache_dir(constants.HF_HUB_CACHE).repos:
        if (cached.repo_type, cached.repo_id) != (repository.kind, repository.id):
            continue
        for revision in cached.revisions:
            if repository.revision in (revision.commit_hash, *revision.refs):
                place = revision.snapshot_path / path
                if place.is_dir():
                    return _Snapshot(str(place)), None
                return _Snapshot(str(place.parent)), place.name
    raise absent
