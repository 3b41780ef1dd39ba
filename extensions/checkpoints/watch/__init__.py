"""What the kernel reports about files, where it does: on Linux, for local file systems."""
