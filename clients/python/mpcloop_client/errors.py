"""Why a call failed. The service raises the same classes, and each has one gRPC status."""

import grpc


class ClientError(Exception):
    """A call to the service failed. The other errors derive from this one."""

    code = grpc.StatusCode.INTERNAL


class InvalidInput(ClientError, ValueError):
    """A value is unusable, and nothing was stored. The message starts with `field`."""

    code = grpc.StatusCode.INVALID_ARGUMENT

    @property
    def field(self) -> str:
        return str(self).partition(": ")[0]


class UnknownProblem(ClientError, ValueError):
    """The service has no problem of that name."""

    code = grpc.StatusCode.NOT_FOUND


class InterfaceChanged(ClientError):
    """The problem no longer has the inputs and actions that it had when the plant connected."""

    code = grpc.StatusCode.FAILED_PRECONDITION


class Denied(ClientError, PermissionError):
    """The token is missing or wrong."""

    code = grpc.StatusCode.UNAUTHENTICATED


class Overloaded(ClientError):
    """The replica is at one of its limits, or the message is too large."""

    code = grpc.StatusCode.RESOURCE_EXHAUSTED


class Unavailable(ClientError, ConnectionError):
    """No replica could answer. The same call may succeed later."""

    code = grpc.StatusCode.UNAVAILABLE


class Late(Unavailable):
    code = grpc.StatusCode.DEADLINE_EXCEEDED


_KINDS = (InvalidInput, UnknownProblem, InterfaceChanged, Denied, Overloaded, Late, ClientError)
_BY_CODE = {kind.code: kind for kind in _KINDS}


def translate(code: grpc.StatusCode, details: str, address: str) -> ClientError:
    """Say why a call ended. A stream ends well only when its server stops."""
    if kind := _BY_CODE.get(code):
        return kind(details)
    if code is grpc.StatusCode.OK:
        return Unavailable(f"the solver at {address} is stopping")
    return Unavailable(f"no solver answers at {address}: {details}")
