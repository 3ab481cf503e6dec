"""Starting and stopping the explorer's server."""

import asyncio
import os
import socket
import sys
import threading
import time
import webbrowser
from contextlib import suppress
from html import escape
from typing import Any, Self

from multiway.app.explorer.sources import Source, TableSource
from multiway.errors import InputError
from multiway.tables.table import Table, check_table

_LOOPBACK = "127.0.0.1"


def explore(
    table: Table | None = None,
    model: Any = None,
    *,
    port: int = 0,
    browser: bool = True,
    wait: bool | None = None,
) -> "Explorer":
    """Open a page for fitting models by eye, and print its address.

    Args:
        table: without one, the page offers the sample tables, a file, or typing.
        model: the model to start from, as for `fit`; by default mutual independence.
        port: by default any free one.
        browser: whether to open the page in the default browser.
        wait: whether to serve until Ctrl+C. By default a script waits, while a notebook or a
            prompt goes on and the explorer runs until it is closed.
    """
    if table is not None:
        check_table(table)
    explorer = Explorer(None if table is None else TableSource("Your table", table), model, port)
    explorer.show(browser, not _is_interactive() if wait is None else wait)
    return explorer


class Explorer:
    """A running explorer. It serves from a thread of its own, so any event loop is left alone.

    Attributes:
        url: the page's address, with the token that every request needs.
    """

    def __init__(self, source: Source | None, model: Any, port: int) -> None:
        import uvicorn

        from multiway.app.explorer.guards import Guard
        from multiway.app.explorer.routes import Routes

        self._routes = Routes(source, model)
        listener = _listen(port)
        self._origin = f"http://{_LOOPBACK}:{listener.getsockname()[1]}"
        self._guard = Guard(self._routes.app, listener.getsockname()[1])
        self.url = f"{self._origin}/{self._guard.token}/"
        # No access log, which would hold the token; and the caller's logging stays as it is.
        settings = uvicorn.Config(
            self._guard,
            log_config=None,
            log_level="error",
            access_log=False,
            lifespan="off",
            ws="none",
            loop="asyncio",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        self._server = uvicorn.Server(settings)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        while self._thread.is_alive() and not self._server.started:
            time.sleep(0.005)

    def show(self, browser: bool, wait: bool) -> None:
        """Print the address; then open it, and serve until Ctrl+C, as asked."""
        stop = "Press Ctrl+C to stop." if wait else "Its close() method stops it."
        try:
            print(f"The explorer is at {self.url}\n{stop}", flush=True)
            if browser:
                webbrowser.open(f"{self._origin}/{self._guard.ticket()}/")
            while wait and self._thread.is_alive():
                time.sleep(0.2)
        except KeyboardInterrupt:
            wait = True
        if wait:
            self.close()

    def close(self) -> None:
        """Stop the server and whatever it is computing."""
        self._server.should_exit = True
        self._routes.close()
        self._thread.join(5)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Explorer at {self.url}>" if self._thread.is_alive() else "<Explorer, closed>"

    def _repr_html_(self) -> str | None:
        if not self._thread.is_alive():
            return None
        return (
            f'<a href="{escape(self.url)}" target="_blank" rel="noreferrer">Open the explorer</a>'
        )


def _listen(port: int) -> socket.socket:
    if not isinstance(port, int) or not 0 <= port <= 65535:
        raise InputError(f"port must be a whole number from 0 to 65535, not {port!r}")
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
        raise InputError(f"cannot listen on port {port}: {reason}; choose another") from error
    # Connections inherit this; without it a short answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _is_interactive() -> bool:
    with suppress(RuntimeError):
        return asyncio.get_running_loop().is_running()
    return hasattr(sys, "ps1") or bool(sys.flags.interactive)
