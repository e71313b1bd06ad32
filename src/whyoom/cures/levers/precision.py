"""Lower precision for each model that computes in float32. It changes the results, and what it saves is traced."""

from collections.abc import Iterator

from whyoom.cures.estimate.course import Course
from whyoom.record.plan import Precision


def changes(course: Course, has_bfloat16: bool, with_weights: bool) -> Iterator[Precision]:
    """Training in float16 would need a GradScaler."""
    kernels = [kernel for stretch in course.stretches for kernel in stretch.window.kernels]
    in_half = sum(kernel.operations for kernel in kernels if kernel.precision == "half")
    if in_half > sum(kernel.operations for kernel in kernels) / 2 and not with_weights:
        return
    for module in course.modules:
        trains = any(call.traced.has_graph for call in module.calls)
        is_wide = any(
            course.job.modules[each].has_wide_weights for inner in course.within(module) for each in inner.numbers
        )
        if module.depths.start == 0 and is_wide and (has_bfloat16 or not trains):
            yield Precision(
                module.model, module.in_a_plan, dtype="bfloat16" if has_bfloat16 else "float16", weights=with_weights
            )
