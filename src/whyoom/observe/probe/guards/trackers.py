"""Experiment trackers stay off, also where the job's own arguments overrule the sandbox's variables."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_LOCAL_STORES = ("file", "sqlite")  # the sandbox keeps what is written to them


def _disable_wandb(module: Any) -> None:
    init = module.init

    def disabled_init(*arguments: object, **keywords: object) -> object:
        return init(*arguments, **{**keywords, "mode": "disabled"})

    module.init = sys.modules["functools"].update_wrapper(disabled_init, init)


def _withhold_wandbs_service(module: Any) -> None:
    """It is a native program, whose requests cannot be told apart. A disabled run does not need it."""

    def connect_to_service(*arguments: object, **keywords: object) -> None:
        raise ConnectionRefusedError("whyoom: a trial cannot use the servers of Weights & Biases")

    module.connect_to_service = connect_to_service


def _keep_mlflow_local(registry: Any) -> None:
    if not hasattr(registry, "_get_store_with_resolved_uri"):
        return
    open_store = registry._get_store_with_resolved_uri
    scratch = "file://" + sys.modules["urllib.parse"].quote(os.path.join(os.environ["WHYOOM_TRIAL"], "mlruns"))

    def open_local_store(stores: object, uri: str, *other_uris: object) -> object:
        scheme, colon, _ = str(uri).partition(":")
        is_local = scheme in _LOCAL_STORES if colon else not scheme.startswith("databricks")
        if is_local:
            return open_store(stores, uri, *other_uris)
        return open_store(stores, scratch, *(scratch if each == uri else each for each in other_uris))

    registry._get_store_with_resolved_uri = open_local_store


CHANGES: dict[str, Callable[[Any], None]] = {
    "wandb.sdk.wandb_init": _disable_wandb,
    "wandb.sdk.lib.service.service_connection": _withhold_wandbs_service,
    "mlflow.tracking._tracking_service.registry": lambda module: _keep_mlflow_local(module.TrackingStoreRegistry),
    "mlflow.tracking._model_registry.registry": lambda module: _keep_mlflow_local(module.ModelRegistryStoreRegistry),
}
