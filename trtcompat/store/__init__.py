"""What is kept on disk: the cache, and run directories."""
