"""How a replica is reached, and by whom. Settings that cannot work or are unsafe are refused."""

import ipaddress
import socket
import ssl
from dataclasses import dataclass, field, replace
from hmac import compare_digest
from pathlib import Path
from typing import NamedTuple

from mpcloop.problem import InputError
from mpcloop.solver import quotas
from mpcloop_client.errors import Denied

SHORTEST_TOKEN = 8


class Address(NamedTuple):
    host: str  # an IP address
    port: int

    @classmethod
    def parse(cls, text: str, flag: str) -> "Address":
        host, _, port = text.rpartition(":")
        if not (port.isdecimal() and int(port) < 2**16):
            raise InputError(flag, f"expected HOST:PORT, got {text!r}")
        try:
            found = socket.getaddrinfo(host.strip("[]") or "127.0.0.1", 0, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            raise InputError(flag, f"unknown host {host!r}") from None
        return cls(str(min(found)[4][0]), int(port))  # IPv4 first

    @property
    def local(self) -> bool:
        return ipaddress.ip_address(self.host).is_loopback

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def bind(self, flag: str, shared: bool = False) -> socket.socket:
        """Take the port. Unless it is `shared` among workers, fail if anything listens there."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        bound = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if shared:
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        try:
            bound.bind(self)
        except OSError as error:
            bound.close()
            raise InputError(flag, f"cannot listen on {self}: {error.strerror}") from None
        return bound


@dataclass(frozen=True)
class Tokens:
    """A plant's token may control and read. An operator's may also change θ and learning."""

    plant: str | None = field(default=None, repr=False)
    operator: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for flag, token in (("--plant-token", self.plant), ("--operator-token", self.operator)):
            if token is None:
                continue
            if len(token) < SHORTEST_TOKEN or not all("!" <= c <= "~" for c in token):
                expected = f"{SHORTEST_TOKEN} or more ASCII characters, with no spaces"
                raise InputError(flag, f"expected {expected}")
        if self.plant and self.plant == self.operator:
            raise InputError("--plant-token", "is the operator's token, so plants could change θ")

    def __bool__(self) -> bool:
        return bool(self.plant or self.operator)

    def admit(self, authorization: str | None) -> bool:
        """Return whether the caller is an operator, or raise `Denied`."""
        if not self:
            return True
        scheme, _, given = (authorization or "").partition(" ")
        if scheme.lower() == "bearer":
            for token, operator in ((self.operator, True), (self.plant, False)):
                if token and compare_digest(given.encode(errors="replace"), token.encode()):
                    return operator
        raise Denied("a valid token is needed, as `authorization: Bearer TOKEN`")


@dataclass(frozen=True)
class Settings:
    grpc: Address
    http: Address
    tokens: Tokens = Tokens()
    tls_cert: Path | None = None
    tls_key: Path | None = None
    max_streams: int = quotas.STREAMS
    shared: bool = False  # other workers listen on the same ports

    def __post_init__(self) -> None:
        for flag, address in (("--grpc", self.grpc), ("--http", self.http)):
            if not (self.tokens or address.local):
                advice = "set MPCLOOP_PLANT_TOKEN and MPCLOOP_OPERATOR_TOKEN first"
                raise InputError(flag, f"other machines could reach {address}; {advice}")
        if self.grpc == self.http and self.grpc.port:
            raise InputError("--http", "needs another port than --grpc")
        if bool(self.tls_cert) != bool(self.tls_key):
            raise InputError("--tls-cert", "and --tls-key go together")
        if self.tls_cert:
            try:
                context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
                context.load_cert_chain(self.tls_cert, self.tls_key, password="")
            except OSError as error:
                expected = "expected a PEM certificate and its unencrypted key"
                raise InputError("--tls-cert", f"{expected} ({error})") from None

    @property
    def exposed(self) -> bool:
        return not (self.grpc.local and self.http.local)

    def claimed(self) -> "Settings":
        """Check that both ports are free, and pick one in place of port 0."""
        with self.grpc.bind("--grpc") as grpc, self.http.bind("--http") as http:
            return replace(
                self,
                grpc=self.grpc._replace(port=grpc.getsockname()[1]),
                http=self.http._replace(port=http.getsockname()[1]),
            )
