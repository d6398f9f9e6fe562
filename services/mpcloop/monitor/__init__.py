"""REST views of the store, Prometheus metrics, logs and the dashboard.

`routes` is not imported here, since only those who serve HTTP need FastAPI.
"""

from mpcloop.monitor.logs import configure_logging
from mpcloop.monitor.meter import Meter

__all__ = ["Meter", "configure_logging"]
