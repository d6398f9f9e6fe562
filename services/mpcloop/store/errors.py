"""What can go wrong in a store."""


class StoreError(Exception):
    """The store cannot be used as asked, and trying again will not help."""


class StoreUnavailable(StoreError):
    """The store is unreachable, busy or full. The same call may succeed later."""


class Conflict(StoreError):
    """The head is not as the caller expected: someone else changed it first."""
