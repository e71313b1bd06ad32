"""How long work takes on a card, from its maker's data sheet. It serves to rank plans, and is no measurement."""

from typing import NamedTuple

from whyoom.record.trace import Kernel

# Good kernels reach about these shares of the sheet's figures.
SHARE_OF_THE_CARD, SHARE_OF_THE_LINK = 0.7, 0.8
LAUNCH_SECONDS = 5e-6  # no kernel takes less
PCIE_3, PCIE_4, PCIE_5 = 15.8, 31.5, 63.0  # with 16 lanes, one way


class DataSheet(NamedTuple):
    """Dense TFLOP/s with sums in float32, and then GB/s."""

    single: float
    tf32: float
    half: float
    memory: float
    link: float

    def seconds(self, kernel: Kernel) -> float:
        rate = {"half": self.half, "tf32": self.tf32}.get(kernel.precision, self.single) * 1e12 * SHARE_OF_THE_CARD
        return max(kernel.operations / rate, self.on_the_card(kernel.traffic), LAUNCH_SECONDS)

    def on_the_card(self, size: float) -> float:
        return size / (self.memory * 1e9 * SHARE_OF_THE_CARD)

    def over_the_link(self, size: float) -> float:
        return size / (self.link * 1e9 * SHARE_OF_THE_LINK)


DATA_SHEETS = {
    "rtx-4060": DataSheet(15.1, 15.1, 30.2, 272, PCIE_4 / 2),
    "gtx-1080": DataSheet(8.9, 8.9, 8.9, 320, PCIE_3),
    "gtx-1080-ti": DataSheet(11.3, 11.3, 11.3, 484, PCIE_3),
    "rtx-3060": DataSheet(12.7, 12.7, 25.5, 360, PCIE_4),
    "t4": DataSheet(8.1, 8.1, 65, 320, PCIE_3),
    "v100-16gb": DataSheet(15.7, 15.7, 125, 900, PCIE_3),
    "l4": DataSheet(30.3, 60, 121, 300, PCIE_4),
    "a10": DataSheet(31.2, 62.5, 125, 600, PCIE_4),
    "rtx-4090": DataSheet(82.6, 82.6, 165, 1008, PCIE_4),
    "rtx-3090": DataSheet(35.6, 35.6, 71, 936, PCIE_4),
    "rtx-5090": DataSheet(104.8, 104.8, 209.5, 1792, PCIE_5),
    "v100-32gb": DataSheet(15.7, 15.7, 125, 900, PCIE_3),
    "a100-40gb": DataSheet(19.5, 156, 312, 1555, PCIE_4),
    "l40s": DataSheet(91.6, 183, 362, 864, PCIE_4),
    "a100-80gb": DataSheet(19.5, 156, 312, 2039, PCIE_4),
    "h100-80gb": DataSheet(67, 495, 989, 3350, PCIE_5),
    "h200": DataSheet(67, 495, 989, 4800, PCIE_5),
    "b200": DataSheet(75, 1100, 2250, 8000, PCIE_5),
}
