"""The dashboard's kernel manager: one kernel per page, a session limit, and culling."""

import asyncio
import time
from typing import Any

from jupyter_server.services.kernels.kernelmanager import AsyncMappingKernelManager
from traitlets import Int

PAGE_LOAD_TIMEOUT_S = 180
"""Time in seconds that a page has to connect to its kernel. Loading takes 100 s at 1 Mbit/s."""

MAX_CONCURRENT_STARTS = 6
"""Maximum number of kernels starting at once. With more, CPU contention makes voila time out."""


class SessionKernelManager(AsyncMappingKernelManager):
    """Shuts down a kernel once its page has been disconnected for `cull_idle_timeout` seconds.

    Jupyter measures idle time from the kernel's last message. That would cull a preheated kernel
    just as its page loads, and never cull one that keeps sending frames with no page connected.
    """

    max_visitors = Int().tag(config=True)

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.startup_semaphore = asyncio.Semaphore(MAX_CONCURRENT_STARTS)
        self._reserved_count = 0
        self._last_seen_times: dict[str, float] = {}

    async def reserve_slot(self) -> bool:
        """Reserve a session slot and return whether that succeeded; if so, call `assign_slot` next.

        At `max_visitors` sessions, the one that has been disconnected longest is evicted.
        """
        self._reserved_count += 1
        if self._reserved_count + len(self._last_seen_times) <= self.max_visitors:
            return True
        disconnected_ids = [
            kernel_id
            for kernel_id in self._last_seen_times
            if self._get_disconnected_seconds(kernel_id) > 0
        ]
        if disconnected_ids:
            await self.shutdown_kernel(max(disconnected_ids, key=self._get_disconnected_seconds))
        else:
            self._reserved_count -= 1
        return bool(disconnected_ids)

    def assign_slot(self, kernel_id: str | None) -> None:
        """Assign the reserved slot to `kernel_id`, or release it if that kernel does not exist."""
        self._reserved_count -= 1
        if kernel_id and kernel_id in self:
            self._last_seen_times[kernel_id] = time.monotonic() + PAGE_LOAD_TIMEOUT_S

    async def shutdown_kernel(self, kernel_id: str, *args: Any, **kwargs: Any) -> None:  # type: ignore[override]
        self._last_seen_times.pop(kernel_id, None)  # Release the slot before the slow shutdown.
        await super().shutdown_kernel(kernel_id, *args, **kwargs)

    async def cull_kernel_if_idle(self, kernel_id: str) -> None:
        if (
            kernel_id in self._last_seen_times
            and self._get_disconnected_seconds(kernel_id) >= self.cull_idle_timeout
        ):
            await self.shutdown_kernel(kernel_id)

    def start_watching_activity(self, kernel_id: str) -> None:
        """Skip Jupyter's activity tracking, which deserialises every message a second time."""
        # A page cannot connect in the state "starting", which only that tracking would change.
        self.get_kernel(kernel_id).execution_state = "idle"  # type: ignore[attr-defined]

    def notify_disconnect(self, kernel_id: str) -> None:
        super().notify_disconnect(kernel_id)
        if kernel_id in self._last_seen_times:
            self._last_seen_times[kernel_id] = time.monotonic()

    def remove_kernel(self, kernel_id: str) -> Any:
        self._last_seen_times.pop(kernel_id, None)  # The kernel may have crashed.
        return super().remove_kernel(kernel_id)

    def _get_disconnected_seconds(self, kernel_id: str) -> float:
        if self.kernel_model(kernel_id)["connections"] > 0:
            return 0
        return time.monotonic() - self._last_seen_times[kernel_id]
