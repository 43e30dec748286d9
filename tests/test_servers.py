"""Servers that run in a thread of the calling process."""

import pytest

from icsl_stream.errors import IcslError
from icsl_stream.servers import running_in_thread


def test_a_server_runs_until_the_block_ends():
    async def serve(stop, on_started):
        on_started("address")
        await stop.wait()

    with running_in_thread(serve) as (address, running):
        assert address == "address"
        assert not running.done()
    assert running.result(timeout=0) is None


def test_an_error_before_the_start_is_raised_on_entry():
    async def serve(stop, on_started):
        raise IcslError("cannot listen")

    with pytest.raises(IcslError, match="cannot listen"), running_in_thread(serve):
        pytest.fail("the block ran")


def test_an_error_after_the_start_is_in_the_future():
    async def serve(stop, on_started):
        on_started(None)
        raise IcslError("the broker has gone")

    with running_in_thread(serve) as (_, running):
        assert str(running.exception(timeout=30)) == "the broker has gone"
