"""All that endprompt asks of the Hugging Face hub."""

from typing import Any

from huggingface_hub import HfApi, hf_hub_download, snapshot_download


def download_model(repo: str, revision: str, patterns: list[str]) -> str:
    return str(snapshot_download(repo, revision=revision, allow_patterns=patterns))


def list_dataset(repo: str, revision: str) -> dict[str, Any]:
    api = HfApi()
    commit = api.dataset_info(repo, revision=revision).sha
    tree = api.list_repo_tree(repo, recursive=True, revision=commit, repo_type="dataset")
    return {"commit": commit, "files": {x.path: x.size for x in tree if hasattr(x, "size")}}


def download_shard(repo: str, commit: str, name: str, cache: str) -> None:
    hf_hub_download(repo, name, repo_type="dataset", revision=commit, cache_dir=cache)


def claim_repository(name: str) -> str:
    """Creates a private repository, or takes a private one that has no model yet."""
    api = HfApi()
    repo = str(api.create_repo(name, private=True, exist_ok=True).repo_id)
    found = api.model_info(repo)
    if found.private is False:
        raise ValueError("it exists, and is public")
    if any(file.rfilename == "config.json" for file in found.siblings or []):
        raise ValueError("it already holds a model")
    return repo


def upload(repo: str, folder: str) -> None:
    HfApi().upload_folder(repo_id=repo, folder_path=folder, commit_message="Extend with endprompt")
