"""The betting machine's constants, and its state as NumPy records."""

import numpy as np

COLUMNS = 576  # of each module; also the number of memory cells
VALUES = 24
BLOCK = 9  # columns to an instruction; also the number of input cells
MODULUS = 100_000
LEFT, RIGHT = 0, 1

# The low bit of an instruction from GET_LEFT to DEC_RIGHT is the module that it concerns.
(
    JMPL,
    JMPEQ,
    ADD,
    SUB,
    MUL,
    DIV,
    MOV,
    INIT,
    MOVE_AGENT,
    SET_DIRECTION,
    BET,
    SSA_AND_COPY,
    GET_LEFT,
    GET_RIGHT,
    ENABLE_LEFT,
    ENABLE_RIGHT,
    MOVE_DIST_LEFT,
    MOVE_DIST_RIGHT,
    INC_LEFT,
    INC_RIGHT,
    DEC_LEFT,
    DEC_RIGHT,
    INC_BOTH,
    DEC_BOTH,
) = range(VALUES)

KEPT_BETS = 4096
KEPT_MOVES = 2048
MAP_CELLS = 50

# A writer is the (instruction, x, y) that last set a cell.
BET_RECORD = np.dtype(
    [("cells", "i2", 2), ("writers", "i2", (2, 3)), ("equal", "?"), ("left_gain", "i1")], align=True
)
CHECKPOINT = np.dtype([("time", "i8"), ("reward", "f8"), ("first_backup", "i8")], align=True)
BACKUP = np.dtype([("values", "f8", VALUES), ("column", "i8")], align=True)
MACHINE = np.dtype(
    [
        ("modules", "f8", (2, COLUMNS, VALUES)),
        ("argument_sums", "f4", (COLUMNS, VALUES)),  # running sums of LEFT times RIGHT
        ("instruction_sums", "f4", (COLUMNS // BLOCK, VALUES)),
        ("differs", "u1", COLUMNS),
        ("memory", "i4", COLUMNS),
        ("pointer", "i8"),
        ("time", "i8"),
        ("dice", "u8", 1),
        ("external", "f8"),  # the reward that both modules got
        ("lead", "i8"),  # what LEFT has won from RIGHT
        # The success-story algorithm's stacks
        ("blocked", "u1", 2),
        ("checkpoints", "i8", 2),
        ("backups", "i8", 2),
        ("backed_up_at", "i8", (2, COLUMNS)),  # the time of the checkpoint that holds the column
        # The world
        ("position", "f8", 2),
        ("heading", "i8"),
        ("goals", "i8", 2),
        # Switches
        ("curious", "?"),
        ("learning", "?"),
        ("room", "?"),
        ("paid", "?"),
        ("foreign", "?"),  # the world is not the paper's, and the caller moves the agent
        # Records for the user, which the machine never reads
        ("instructions", "i8"),
        ("bets", "i8"),
        ("leader", "i8"),
        ("lead_changes", "i8"),
        ("moves", "i8"),
        ("writers", "i2", (COLUMNS, 3)),
        ("trail", "f4", (KEPT_MOVES, 2)),
        ("visits", "i8", (MAP_CELLS, MAP_CELLS)),
    ],
    align=True,
)
