"""The two things that building IR needs from the process, and that only private names can give.

This folder imports no other, so linfuse/_host.py sets them from runtime/private_apis.py.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

mlir_globals: Any
parked_at_exit: Callable[[], AbstractContextManager[None]]
