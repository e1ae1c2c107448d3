"""Turns an error during training into a message that names the cause and the fix."""

from rigscope.workloads.train.devices import is_out_of_memory
from rigscope.workloads.train.settings import TrainSettings


class LossNotFiniteError(Exception):
    def __init__(self, step: int) -> None:
        super().__init__(f"The loss was not finite at step {step}.")


def explain_error(error: Exception, settings: TrainSettings) -> str:
    if isinstance(error, LossNotFiniteError):
        if settings.precision == "fp32":
            return f"{error} Try another --seed. If that fails too, the hardware may be faulty."
        return f"{error} Try --precision fp32 or bf16."
    if is_out_of_memory(error):
        return (
            f"Out of memory on {settings.device}. Lower --batch-size, --sequence-length or --size."
        )
    cause = str(error).strip().partition("\n")[0][:300].rstrip(".")
    fix = "Try without --compile." if settings.compile else "Try another --precision or --device."
    return f"torch failed: {cause}. {fix}"
