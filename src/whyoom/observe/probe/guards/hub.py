"""Changes to the Hugging Face Hub succeed and do nothing. One that is not known here fails in the job."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_COMMITS = ("create_commit", "upload_file", "upload_folder", "delete_file", "delete_files", "delete_folder")
# Of the methods that return nothing.
_CHANGING_VERBS = {"batch", "copy", "create", "delete", "move", "permanently", "preupload", "super", "update", "upload"}
_NO_COMMIT = "0" * 40

_pretended: set[str] = set()  # repositories that the job believes it has made


def _stand_in_for_changes(module: Any) -> None:
    def create_repo(api: Any, repo_id: str, *arguments: object, **keywords: Any) -> object:
        url = module.RepoUrl(_url_of(api, repo_id, keywords.get("repo_type")), api.endpoint)
        _pretended.update((repo_id, url.repo_id))
        return url

    def commit(api: Any, *arguments: Any, **keywords: Any) -> object:
        repo_id = keywords.get("repo_id") or next((each for each in arguments if type(each) is str), "repository")
        made = _commit_to(api, repo_id, keywords.get("repo_type"), keywords)
        return api.run_as_future(lambda: made) if keywords.get("run_as_future") else made

    def nothing(api: Any, *arguments: object, **keywords: object) -> None:
        pass

    stand_ins: dict[str, Callable[..., object]] = {"create_repo": create_repo, **dict.fromkeys(_COMMITS, commit)}
    for name, method in vars(module.HfApi).items():
        returned = getattr(method, "__annotations__", {}).get("return")
        if name.partition("_")[0] in _CHANGING_VERBS and returned in (None, "None"):
            stand_ins[name] = nothing
    for name, stand_in in stand_ins.items():
        if hasattr(module.HfApi, name):
            setattr(module.HfApi, name, stand_in)
            setattr(module, name, getattr(module.api, name))


def _url_of(api: Any, repo_id: str, repo_type: str | None) -> str:
    kind = "" if repo_type in (None, "model") else f"{repo_type}s/"
    owner = "" if "/" in repo_id else "trial/"
    return f"{api.endpoint}/{kind}{owner}{repo_id}"


def _commit_to(api: Any, repo_id: str, repo_type: str | None, keywords: dict[str, Any]) -> object:
    info, url = sys.modules["huggingface_hub.hf_api"].CommitInfo, _url_of(api, repo_id, repo_type)
    fields = {
        "commit_url": f"{url}/commit/{_NO_COMMIT}",
        "commit_message": keywords.get("commit_message") or "",
        "commit_description": keywords.get("commit_description") or "",
        "oid": _NO_COMMIT,
        "pr_url": f"{url}/discussions/1" if keywords.get("create_pr") else None,
        "_endpoint": api.endpoint,
    }
    return info(**{name: value for name, value in fields.items() if name in info.__dataclass_fields__})


def _stand_in_for_cards(module: Any) -> None:
    """Before a push, libraries read the card of the repository that they have made, and have the Hub check theirs."""
    download = module.hf_hub_download

    def download_card(repo_id: str, *arguments: object, **keywords: object) -> object:
        errors = sys.modules["huggingface_hub.utils"]
        try:
            return download(repo_id, *arguments, **keywords)
        except errors.RepositoryNotFoundError:
            if repo_id not in _pretended:
                raise
            raise errors.LocalEntryNotFoundError(f"{repo_id} has no card yet") from None

    module.hf_hub_download = download_card
    module.RepoCard.validate = lambda card, repo_type=None: None


def _stand_in_for_pushes(module: Any) -> None:
    """The datasets library reads back what it has pushed, so the whole of its push is left out."""

    def push_to_hub(dataset: object, repo_id: str, *arguments: object, **keywords: Any) -> object:
        return _commit_to(sys.modules["huggingface_hub.hf_api"].api, repo_id, "dataset", keywords)

    for name in ("Dataset", "DatasetDict", "IterableDataset", "IterableDatasetDict"):
        if hasattr(getattr(module, name, None), "push_to_hub"):  # the job may have a module of this name
            getattr(module, name).push_to_hub = push_to_hub


CHANGES: dict[str, Callable[[Any], None]] = {
    "huggingface_hub.hf_api": _stand_in_for_changes,
    "huggingface_hub.repocard": _stand_in_for_cards,
    "datasets": _stand_in_for_pushes,
}
