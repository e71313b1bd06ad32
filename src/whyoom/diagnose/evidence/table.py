"""What a reading of nvidia-smi shows: who holds a card, and never what for."""

from whyoom.importers.text.smi import Card

LOPSIDED = 1.5  # times as much on one card as on another


def jobs_on(card: Card) -> dict[int, int]:
    """Bytes by pid, without a desktop's processes."""
    return {process.pid: process.size for process in card.processes or () if process.computes and process.size}


def unlisted(card: Card) -> int | None:
    """What no listed process accounts for. Under Windows their sizes are N/A, which is not zero."""
    if card.used is None or card.processes is None or any(process.size is None for process in card.processes):
        return None
    return max(0, card.used - sum(process.size or 0 for process in card.processes))


def ledger(card: Card) -> dict[str, int]:
    desktop = sum(process.size or 0 for process in card.processes or () if not process.computes)
    others = min(card.used or 0, desktop)
    sizes = {"other_processes": others, "unexplained": (card.used or 0) - others}
    return {owner: size for owner, size in sizes.items() if size}
