"""Keeps a trial from reaching the hub or Trainer's trackers."""

from __future__ import annotations

from typing import Any

from ..changes.batch import set_trainer_arguments
from ..changes.outside import Outside

_WRITES = ("create_commit", "upload_file", "upload_folder", "upload_large_folder", "preupload_lfs_files")
_CHANGES_OF_REPOSITORIES = ("create_branch", "create_tag", "delete_repo", "move_repo", "update_repo_settings")


def switch_off_uploads(outside: Outside) -> None:
    def hook_hub(module: Any) -> None:
        def create_repo(*args: Any, **kwargs: Any) -> Any:
            name = kwargs.get("repo_id") or next(each for each in args if isinstance(each, str))
            return module.RepoUrl(name if "/" in name else f"trial/{name}")

        # The module's functions are methods that were bound as it was imported.
        for owner in (module.HfApi, module):
            outside.patches.replace(owner, "create_repo", create_repo)
            for name in (*_WRITES, *_CHANGES_OF_REPOSITORIES):
                outside.patches.replace(owner, name, lambda *_args, **_kwargs: None)

    outside.on_import("huggingface_hub.hf_api", hook_hub)
    set_trainer_arguments(outside, {"push_to_hub": False, "report_to": "none"})
