"""Every change that a plan can hold. A plan is stored: a released field keeps its name and meaning."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from whyoom.record import module_paths

FORMAT = 1
# The comments around a plan that `fit` wrote. The first lets `fit` replace it, and the last shows that it is whole.
FIRST_WORDS, LAST_WORDS = "A plan by whyoom.", "End of the plan."

Results = Literal["same", "rounding", "changed"]  # what a change does to the job's
Name = Annotated[str, Meta(min_length=1)]
Pieces = Annotated[int, Meta(ge=2, le=1 << 20)]


class Change(Struct, tag_field="lever", frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    late: bool = False  # the job makes its target only after it has called a model or taken a step

    @property
    def lever(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def target(self) -> str:
        raise NotImplementedError


class OnModules(Change, frozen=True):
    """`model` is a class. Without `modules`, the change is to the model itself."""

    model: Name
    modules: tuple[str, ...] = ()

    @property
    def patterns(self) -> list[module_paths.Pattern]:
        return [module_paths.parse(text) for text in self.modules] or [module_paths.Pattern("")]

    @property
    def paths(self) -> list[str]:
        return [path for pattern in self.patterns for path in pattern.paths]

    @property
    def target(self) -> str:
        return ", ".join(self.named_after(self.model))

    def named_after(self, name: str) -> list[str]:
        return [name + ("" if text.startswith("[") else ".") + text for text in self.modules] or [name]


class OnOptimizer(Change, frozen=True):
    optimizer: Name  # a class

    @property
    def target(self) -> str:
        return self.optimizer


class Recompute(OnModules, frozen=True, tag="recompute"):
    pass


class OffloadActivations(OnModules, frozen=True, tag="offload-activations"):
    pass


class OffloadWeights(OnModules, frozen=True, tag="offload-weights"):
    pass


class LossInPieces(OnModules, frozen=True, kw_only=True, tag="loss-in-pieces"):
    pieces: Pieces


class LogitsOnDemand(OnModules, frozen=True, tag="logits-on-demand"):
    pass


class BatchInPieces(OnModules, frozen=True, kw_only=True, tag="batch-in-pieces"):
    pieces: Pieces
    with_gradients: bool  # which of the model's calls it is for
    other_draws: bool = False  # dropout may draw other masks


class Precision(OnModules, frozen=True, kw_only=True, tag="precision"):
    dtype: Literal["bfloat16", "float16"]
    weights: bool = False  # they are kept in that type too


class Accumulate(Change, frozen=True, tag="accumulate"):
    pieces: Pieces
    other_draws: bool = False

    @property
    def target(self) -> str:
        return "Trainer"


class LeanOptimizer(OnOptimizer, frozen=True, tag="lean-optimizer"):
    method: Literal["fused", "one-tensor"]


class StepInBackward(OnOptimizer, frozen=True, tag="step-in-backward"):
    pass


class OffloadOptimizer(OnOptimizer, frozen=True, tag="offload-optimizer"):
    percent: Annotated[int, Meta(ge=1, le=100)]


class EightBitState(OnOptimizer, frozen=True, tag="8-bit-state"):
    pass


class Flag(Change, frozen=True, tag="flag"):
    words: Annotated[tuple[Name, ...], Meta(min_length=1)]

    @property
    def target(self) -> str:
        return " ".join(self.words)


class TrainerOption(Change, frozen=True, tag="trainer-option"):
    """Turns on a switch in the settings of Hugging Face's Trainer, or of one that is built on it."""

    name: Name

    @property
    def target(self) -> str:
        return self.name


class GenerateOption(Change, frozen=True, tag="generate-option"):
    """Is given to each call of Transformers' `generate`."""

    name: Literal["prefill_chunk_size", "cache_implementation"]
    value: Annotated[int, Meta(ge=1)] | Name

    @property
    def target(self) -> str:
        return f"{self.name}={self.value}"


class Quantize(Change, frozen=True, tag="quantize"):
    """Transformers loads each model through bitsandbytes."""

    bits: Literal[4, 8]

    @property
    def target(self) -> str:
        return f"{self.bits} bits"


class ZeroStage(Change, frozen=True, tag="zero-stage"):
    """In place of the one in the job's configuration of DeepSpeed."""

    stage: Annotated[int, Meta(ge=1, le=3)]

    @property
    def target(self) -> str:
        return str(self.stage)


class Donate(Change, frozen=True, tag="donate"):
    """To `jax.jit`, for the function of that name."""

    function: Name
    arguments: Annotated[tuple[Name, ...], Meta(min_length=1)]

    @property
    def target(self) -> str:
        return f"{self.function}({', '.join(self.arguments)})"


class MemoryShare(Change, frozen=True, tag="memory-share"):
    """Of each card, for JAX's pool."""

    percent: Annotated[int, Meta(ge=1, le=100)]

    @property
    def target(self) -> str:
        return f"{self.percent}%"


class Edit(Change, frozen=True, tag="edit"):
    file: Name
    line: Annotated[int, Meta(ge=1)]
    old: Annotated[tuple[str, ...], Meta(min_length=1)]
    new: tuple[str, ...]

    @property
    def target(self) -> str:
        return f"{self.file}:{self.line}"


class Remedy(Change, frozen=True, tag="remedy"):
    name: Name  # as --remedy takes it

    @property
    def target(self) -> str:
        return self.name


AnyChange = (
    Recompute
    | OffloadActivations
    | OffloadWeights
    | LossInPieces
    | BatchInPieces
    | Precision
    | Accumulate
    | LeanOptimizer
    | StepInBackward
    | OffloadOptimizer
    | EightBitState
    | Flag
    | TrainerOption
    | GenerateOption
    | Quantize
    | LogitsOnDemand
    | ZeroStage
    | Donate
    | MemoryShare
    | Edit
    | Remedy
)


def for_the_probe(changes: list[Change]) -> str:
    """JSON, with every field and every path spelled out."""
    listed = [{"lever": change.lever, **msgspec.structs.asdict(change)} for change in changes]
    for settings, change in zip(listed, changes, strict=True):
        if isinstance(change, OnModules):
            settings["paths"] = change.paths
    return msgspec.json.encode(listed).decode()
