"""All that Temporal knows: a batch is one workflow, and each of its tasks is one activity."""

import asyncio
import logging
from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.envconfig import ClientConfig
from temporalio.runtime import Runtime, TelemetryConfig

from foundry import FoundryError, UsageError

ACTIVITY = "foundry-task"
# Temporal lets a workflow have 2,000 activities at once.
MAX_TASKS = 1000
MAX_ATTEMPTS = 10
RPC_TIMEOUT = timedelta(seconds=10)
# With the longest wait before a retry, a lost worker's task is on offer again within 20 s.
_HEARTBEAT_TIMEOUT = timedelta(seconds=15)
_RETRIES = RetryPolicy(maximum_interval=timedelta(seconds=4), maximum_attempts=MAX_ATTEMPTS)
# Temporal insists on a limit. A run has its own, and may wait a night for its provider.
_LONGEST_RUN = timedelta(days=30)
_DEFAULT_ADDRESS = "localhost:7233"


class ServerError(FoundryError):
    """Temporal cannot be reached, or has refused."""


@dataclass
class Tasks:
    """These tasks of a batch, whose requests are in `commit`."""

    batch: str
    commit: str
    numbers: list[int]


@workflow.defn(name="foundry-batch")
class BatchWorkflow:
    @workflow.run
    async def run(self, tasks: Tasks) -> None:
        """An activity fails only if it has no result. A rejection is a result, and so is never retried."""
        activities = [
            workflow.start_activity(
                ACTIVITY,
                args=[tasks.batch, number, tasks.commit],
                activity_id=str(number),
                start_to_close_timeout=_LONGEST_RUN,
                heartbeat_timeout=_HEARTBEAT_TIMEOUT,
                retry_policy=_RETRIES,
                # A run that is stopped is still sent home.
                cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            )
            for number in tasks.numbers
        ]
        await asyncio.gather(*activities, return_exceptions=True)


async def connect() -> Client:
    """By Temporal's own settings: its TEMPORAL_ variables, and its temporal.toml."""
    # The SDK would print its errors with tracebacks. Those that matter are told in words.
    logging.getLogger("temporalio").addHandler(logging.NullHandler())
    try:
        settings = ClientConfig.load_client_connect_config()
    except (RuntimeError, ValueError, OSError) as error:
        raise UsageError(
            f"Temporal's settings cannot be read. Check the TEMPORAL_ variables.\n{error}"
        ) from None
    address = settings.setdefault("target_host", _DEFAULT_ADDRESS)
    try:
        async with asyncio.timeout(RPC_TIMEOUT.total_seconds()):
            return await Client.connect(**settings, runtime=Runtime(telemetry=TelemetryConfig(logging=None)))
    except (RuntimeError, ValueError, TimeoutError) as error:
        raise unreachable(address, str(error) or "It did not answer.") from None


def unreachable(address: str, said: str) -> ServerError:
    return ServerError(
        f"Cannot use the Temporal server at {address}. Check that it runs, and check TEMPORAL_ADDRESS, "
        f"TEMPORAL_NAMESPACE and the TLS settings.\n{said}"
    )
