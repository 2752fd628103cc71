from tests.cli.conftest import _in_scratch_folder, small_blocks

__all__ = ["_in_scratch_folder", "small_blocks"]
