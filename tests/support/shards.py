"""A pytest plugin that obeys GoogleTest's variables for running one shard of the tests."""

import os
import zlib


def pytest_collection_modifyitems(items):
    """A test's name picks its shard, so new tests move no others."""
    count = int(os.environ.get("GTEST_TOTAL_SHARDS", 1))
    shard = int(os.environ.get("GTEST_SHARD_INDEX", 0))
    items[:] = [item for item in items if zlib.crc32(item.nodeid.encode()) % count == shard]
