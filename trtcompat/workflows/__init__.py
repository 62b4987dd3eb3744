"""The commands as functions: plan the work, have it done, and publish the run."""
