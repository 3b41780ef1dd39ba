"""The `checkpoints` setting."""

from typing import Annotated

from msgspec import Meta, Struct

MB = 1024 * 1024


class CheckpointSettings(Struct, rename="camel", forbid_unknown_fields=True):
    """The limits of snapshots and of their store."""

    enabled: bool = True
    max_files: Annotated[int, Meta(ge=1)] = 250_000
    max_file_mb: Annotated[float, Meta(gt=0)] = 10
    max_new_mb: Annotated[float, Meta(gt=0)] = 1024
    """What one snapshot may add."""
    max_store_mb: Annotated[float, Meta(gt=0)] = 2048
    keep_days: Annotated[float, Meta(gt=0)] = 30
