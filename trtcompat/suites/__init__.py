"""The snapshot, allocator and debug-listener suites: `pytest --pyargs trtcompat.suites`."""
