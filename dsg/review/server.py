"""Serves the page on this machine's loopback address."""

import socket
from contextlib import closing

import uvicorn

from modeling_dsg.errors import DsgError

from .access import HOST, Access
from .app import create_app
from .uploads import AssessorFactory, Uploads
from .workspace import Workspace


class ReviewServer:
    """Listens from the moment it is made, so `address` can be opened before `run`. Port 0 is any free one."""

    def __init__(self, workspace: Workspace, make_assessor: AssessorFactory, port: int = 0, reviewer: str = "") -> None:
        try:
            self._socket = socket.create_server((HOST, port))
        except (OSError, OverflowError):
            raise DsgError(f"Port {port} is in use or not allowed. Choose another --port, or leave it out.") from None
        self._workspace, self._uploads = workspace, Uploads(workspace, make_assessor)
        self._access = Access(create_app(workspace, self._uploads, reviewer), self._socket.getsockname()[1])
        # No log of requests: addresses hold the secret, ids and searches.
        config = uvicorn.Config(
            self._access,
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        self._server = uvicorn.Server(config)

    @property
    def address(self) -> str:
        """With a secret that works once."""
        return self._access.address

    def run(self) -> None:
        """Until Ctrl-C or `stop`."""
        with self._socket, self._workspace.publishing(), closing(self._uploads):
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True
