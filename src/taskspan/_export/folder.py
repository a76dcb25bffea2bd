"""Moved to `taskspan._files.folder`."""

from taskspan._files.folder import TRACES, Folder, Kind, OwnFile, append, make_private_folder, own_files

__all__ = ["TRACES", "Folder", "Kind", "OwnFile", "append", "make_private_folder", "own_files"]
