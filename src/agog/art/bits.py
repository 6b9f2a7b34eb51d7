"""Writing and reading whole numbers as bits."""

from agog.errors import AgogError


class Writer:
    def __init__(self) -> None:
        self.pieces: list[str] = []

    def fixed(self, value: int, width: int) -> None:
        if not 0 <= value < 1 << width:
            raise AgogError(f"{value} does not fit in {width} bits")
        self.pieces.append(f"{value:0{width}b}" if width else "")

    def gamma(self, value: int) -> None:
        """Elias's code of a number from 1."""
        if value < 1:
            raise AgogError(f"{value} is not a positive number")
        self.fixed(value, 2 * value.bit_length() - 1)

    def golomb(self, value: int, order: int) -> None:
        """The exponential Golomb code of a number from 0, which suits those below 2^order."""
        self.gamma((value >> order) + 1)
        self.fixed(value & (1 << order) - 1, order)

    def __len__(self) -> int:
        return sum(map(len, self.pieces))

    def __bytes__(self) -> bytes:
        padded = "".join(self.pieces) + "0" * (-len(self) % 8)
        return int(padded, 2).to_bytes(len(padded) // 8)


class Reader:
    def __init__(self, data: bytes) -> None:
        self.text, self.at = "".join(f"{byte:08b}" for byte in data), 0

    def fixed(self, width: int) -> int:
        self.at += width
        if self.at > len(self.text):
            raise AgogError("it ends too early")
        return int(self.text[self.at - width : self.at] or "0", 2)

    def gamma(self) -> int:
        zeros = 0
        while not self.fixed(1):
            zeros += 1
        return 1 << zeros | self.fixed(zeros)

    def golomb(self, order: int) -> int:
        return self.gamma() - 1 << order | self.fixed(order)

    def finish(self) -> None:
        if len(self.text) - self.at >= 8 or "1" in self.text[self.at :]:
            raise AgogError("it goes on after the drawing's end")
