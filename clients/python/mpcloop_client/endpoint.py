"""Where a replica is, and how to open a channel to it."""

from dataclasses import dataclass, field
from typing import Any

import grpc

MAX_MESSAGE = 64 * 2**20

OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE),
    # Channels would otherwise share one connection, and so one worker and one back-off.
    ("grpc.use_local_subchannel_pool", 1),
    # Pings keep a slow plant's connection open through firewalls, and notice a dead one.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    # With no call there are no pings, so hang up before a firewall or the service does.
    ("grpc.client_idle_timeout_ms", 60_000),
    # Retrying is ours: gRPC's own would keep a copy of what a stream has sent.
    ("grpc.enable_retries", 0),
    # An office's web proxy, named in the environment, is no way to a controller.
    ("grpc.enable_http_proxy", 0),
)


@dataclass(frozen=True)
class Endpoint:
    address: str
    credentials: grpc.ChannelCredentials | None
    token: str | None = field(repr=False)

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (("authorization", f"Bearer {self.token}"),) if self.token else ()

    def channel(self, api: Any = grpc) -> Any:
        """Open a channel with `grpc` or with `grpc.aio`."""
        if self.credentials:
            return api.secure_channel(self.address, self.credentials, OPTIONS)
        return api.insecure_channel(self.address, OPTIONS)
