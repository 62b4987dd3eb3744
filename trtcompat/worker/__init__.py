"""The process that runs inside an environment and observes. protocol.py describes its jobs."""
