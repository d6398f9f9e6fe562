"""REST views of the store, Prometheus metrics, logs and the dashboard."""

from typing import TYPE_CHECKING, Any

from mpcloop.monitor.logs import configure_logging
from mpcloop.monitor.meter import Meter

if TYPE_CHECKING:
    from mpcloop.monitor.routes import router

__all__ = ["Meter", "configure_logging", "router"]


def __getattr__(name: str) -> Any:
    """Import FastAPI only for those who serve HTTP."""
    if name != "router":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from mpcloop.monitor.routes import router

    return router
