"""The side of a cluster that runs on a worker."""
