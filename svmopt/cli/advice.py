"""Reword the library's advice, which names Python arguments, in command-line options."""

from svmopt.errors import Message, Remedy, message_of

WORDING = {
    Remedy.ABLE_SOLVER: "Use {option} {solvers}.",
    Remedy.BALANCE: "Try --class-weight balanced, a --kernel, or other features.",
    Remedy.CHOOSE_PAIR: "Choose one, as in --classes {first} {second}.",
    Remedy.FEWER_FOLDS: "Use --cv {folds}, or add rows of it.",
    Remedy.IN_MEMORY: "Give DATA as one file, with no --scheduler.",
    Remedy.KERNEL: "Try a --kernel.",
    Remedy.LARGER_NU: "Try a larger --nu, or a --kernel.",
    Remedy.MORE_TIME: "Raise --time-limit.",
    Remedy.NARROWER_TUBE: "Try a smaller --epsilon or a larger --nu, or a --kernel.",
    Remedy.NATIVE_SOLVER: "Use {option} native, which works in blocks, or fewer rows.",
    Remedy.OFF_THE_ORIGIN: "The origin lies among the samples: try --kernel rbf.",
    Remedy.POSITIVE_C: "At -C 0 errors cost nothing. Use a positive -C.",
    Remedy.SMALLER_L1: "Try a smaller L1 in --penalty, or a larger -C.",
    Remedy.SMALLER_C: "Use a smaller C, or -C inf for a hard margin.",
    Remedy.TRAINING_COSTS: (
        "Pass svm-train's -c as -C. If it had -w, give DATA as a table with a --weight column."
    ),
    Remedy.TRAINING_DATA: "Pass the data that its training read.",
    Remedy.TRAINING_OPTION: "Pass {trainer}'s {flag}, by default {dashes}{name} {default}.",
}


def advice(error: BaseException | str, command: str = "fit") -> str:
    """Return the text of an error or a warning, with the way out in the options of `command`."""
    message = message_of(error)
    if not isinstance(message, Message):
        return message
    option = "--solvers" if command == "compare" else "--solver"
    dashes = "-" if message.facts.get("name") == "C" else "--"
    way_out = WORDING[message.remedy].format(option=option, dashes=dashes, **message.facts)
    return f"{message.cause} {way_out}"
