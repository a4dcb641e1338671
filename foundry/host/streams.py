"""Copying a child's pipe to its output file."""

import trio

from foundry.system.process.output_file import OutputFile

# Where a stray process escapes its keeper (macOS), it holds the pipe open, and EOF never comes.
DRAIN_S = 2.0


async def pump(stream: trio.abc.ReceiveStream, output: OutputFile) -> None:
    async for chunk in stream:
        output.write(bytes(chunk))
