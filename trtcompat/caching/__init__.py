"""Where the cache is, what it holds, who is using each part, and how it is kept within its size limit."""
