"""Doing the work: supervised workers, the tasks they serve, and executors for one machine or many."""
