"""The tokens of the two languages that OOPS searches. Both languages are ours.

Stored programs hold these numbers, so new tokens go at the end.
"""

OPEN = -1  # a place whose token has not been chosen yet
(
    HALT,
    X,
    Y,
    Z,
    ZERO,
    ONE,
    TWO,
    NIL,
    FIRST,
    DUP,
    HEAD,
    TAIL,
    BASE,
    END,
    ADD,
    SUB,
    MUL,
    DIV,
    MOD,
    MIN,
    MAX,
    EQUAL,
    LESS,
    SWAP,
    CONS,
    APPEND,
    JOIN,
    IF,
    RECUR,
    SELF,
    BOOST,
    EMIT1,
    EMIT2,
    MOVE,
    SWAP_SD,
    SWAP_SS,
    CALL,
    RETURN,
) = range(38)
FROZEN = 64  # plus the row of the frozen program to call

SPELLING = (
    "halt x y z 0 1 2 nil first dup head tail base end + - * / % min max = < swap cons append join "
    "if recur self boost EMIT1 EMIT2 MOVE SWAP_SD SWAP_SS CALL RETURN"
)
WORDS = SPELLING.split()
LANGUAGES = ("stack", "frames")

MAX_TOKENS = 64  # in one program
MAX_ARGUMENTS = 3
MAX_NUMBER = 10**15
MAX_DEPTH = 1000  # of calls
HEAP_WORDS = 1 << 21
