"""What the kernels and their driver agree on: which kernels there are, and the shared cells."""

from enum import IntEnum, StrEnum, auto


class Mode(StrEnum):
    """What the lanes of a vector hold."""

    NODES = "nodes"  # nodes of one problem; the recursion is scalar
    COLUMNS = "columns"  # the same, but the recursion runs on pieces of matrix rows
    PROBLEMS = "problems"  # one problem each, everywhere


class Kernel(IntEnum):
    GUESS = 0
    SIMULATE = auto()
    SURVEY = auto()
    CENTRE = auto()
    EVALUATE = auto()
    DIFFERENTIATE = auto()
    WEIGH = auto()
    PREDICT = auto()
    AIM = auto()
    CORRECT = auto()
    FINISH = auto()
    ENVELOPE = auto()
    SEED = auto()
    ADJOINT = auto()
    DISTURB = auto()
    STRAIN = auto()
    FACTOR = auto()
    BACKWARD = auto()
    FORWARD = auto()
    REACH = auto()


class Cell(IntEnum):
    """The first lines of shared memory. The driver sets those before `OBJECTIVE`."""

    COLD = 0
    PINNED = auto()  # the root's action is given
    SIMULATED = auto()  # the states start from a simulation of the guess
    PUSH = auto()  # how far inside its bounds an action starts, as a share of their span
    CLOSENESS = auto()  # the least slack that an inactive row starts with, relative to its size
    BARRIER = auto()
    CORRECTOR = auto()  # the weight of Mehrotra's second-order term
    NUDGE = auto()  # a push off a saddle point
    SHIFT = auto()  # added to the Hessian, in units of cost scale over size squared
    CURVATURE = auto()  # 0 leaves the constraints' curvature out of the Hessian
    COST_SCALE = auto()
    PRIMAL_STEP = auto()
    DUAL_STEP = auto()
    TRAJECTORY = auto()  # the adjoint's seed is given for each node

    # Sums over the nodes
    OBJECTIVE = auto()
    LOGARITHMS = auto()  # of the slacks
    INFEASIBILITY = auto()
    GAP = auto()  # slack times multiplier
    GAP_DUAL_SLOPE = auto()
    GAP_CURVE = auto()
    SLIP = auto()  # the complementarity that a full step leaves
    BEND = auto()  # the step's length in the Hessian's metric, squared
    EXCESS = auto()  # what the hinges cost
    ENERGY = auto()  # of an adjoint solution
    LOOSE_ENERGY = auto()  # its part that only the barrier and the shift resist

    # Maxima over the nodes
    SLOPE = auto()
    CURVE = auto()
    KINK = auto()
    CONCAVITY = auto()
    CONFLICT = auto()  # the violation of rows that no step can mend
    FORCE = auto()  # multiplier times row size, on hard rows
    INDEFINITE = auto()
    PRIMAL_RATIO = auto()
    DUAL_RATIO = auto()
    STEP = auto()  # relative to each variable's size
    AMBIGUITY = auto()  # 0 if each row is clearly active or clearly not; 1/4 if one is both
    WRONG_WAY = auto()  # the most negative multiplier after a full step, times its row's size
    BINDING = auto()  # a row other than an action's bound is active
    LEAK = auto()  # how far a disturbance pulls active rows off their limits


FIRST_SUM, FIRST_MAXIMUM, CELLS = int(Cell.OBJECTIVE), int(Cell.SLOPE), len(Cell)

# A row's weight in the Newton system is at most its multiplier over this share of its size.
# That bounds the rounding error of the recursion, and lets dependent rows be.
GIVE = 1e-10

# Gradients are flagged if rows more ambiguous than this, or the barrier alone, account for more
# than the share `DOUBT` of an action's stiffness.
AMBIGUOUS, DOUBT = 2e-4, 5e-4

# A variable's size is at least this share of its value, which may be mostly offset, as in kelvin.
OF_VALUE = 0.1
