"""Dask's connections over Unix sockets, in a folder that only this user can open.

Whoever can connect to a Dask worker can run code on it, and a port on loopback is open to all users
of the machine. Dask wants a host and a port in an address, and the name "cuda:1" passes for them.
"""

import os
import socket
from typing import Any

from distributed.comm.core import BaseListener, CommClosedError, Connector
from distributed.comm.registry import backends
from distributed.comm.tcp import MAX_BUFFER_SIZE, TCP, TCPBackend
from tornado.ioloop import IOLoop
from tornado.iostream import IOStream
from tornado.netutil import add_accept_handler, bind_unix_socket

_SCHEME = "unix"
# The end of a connection that does not listen.
_CALLER = f"{_SCHEME}://caller:0"


def address_of(name: str) -> str:
    return f"{_SCHEME}://{name}"


def _stream(connection: socket.socket) -> IOStream:
    return IOStream(connection, max_buffer_size=MAX_BUFFER_SIZE)


class _Listener(BaseListener):
    prefix = f"{_SCHEME}://"

    def __init__(
        self, path: str, location: str, handle: Any, deserialize: bool, allow_offload: bool
    ) -> None:
        super().__init__()
        self._path, self._location, self._handle = path, location, handle
        self._deserialize, self._allow_offload = deserialize, allow_offload

    @property
    def listen_address(self) -> str:
        return self.prefix + self._location

    contact_address = listen_address

    def get_host_port(self) -> tuple[str, int]:
        host, port = self._location.split(":")
        return host, int(port)

    async def start(self) -> None:
        def accept(connection: socket.socket, _: Any) -> None:
            IOLoop.current().add_callback(self._serve, connection)

        self._stop_accepting = add_accept_handler(bind_unix_socket(self._path), accept)

    def stop(self) -> None:
        self._stop_accepting()

    async def _serve(self, connection: socket.socket) -> None:
        comm = TCP(_stream(connection), self.listen_address, _CALLER, self._deserialize)
        comm.allow_offload = self._allow_offload
        try:
            await self.on_connection(comm)
        except CommClosedError:
            return
        await self._handle(comm)


class _Sockets(TCPBackend, Connector):
    def __init__(self, folder: str) -> None:
        self._descriptor = os.open(folder, os.O_RDONLY)

    def _path(self, location: str) -> str:
        """A socket's path may have only 107 bytes, and the folder's own may have more."""
        return f"/proc/self/fd/{self._descriptor}/{location}"

    def resolve_address(self, loc: str) -> str:
        return loc

    def get_connector(self) -> Connector:
        return self

    async def connect(self, address: str, deserialize: bool = True, **_: Any) -> TCP:
        stream = await _stream(socket.socket(socket.AF_UNIX)).connect(self._path(address))
        return TCP(stream, _CALLER, address_of(address), deserialize)

    def get_listener(
        self, loc: str, handle_comm: Any, deserialize: bool, allow_offload: bool = True, **_: Any
    ) -> _Listener:
        return _Listener(self._path(loc), loc, handle_comm, deserialize, allow_offload)


def keep_sockets_in(folder: str) -> None:
    """From now on, this process can listen at `address_of(name)`, and connect to it."""
    backends[_SCHEME] = _Sockets(folder)
