from .errors import ConvexFitError as ConvexFitError
from .errors import DataError as DataError
from .errors import InfeasibleError as InfeasibleError
from .errors import SolveError as SolveError
from .errors import SpecError as SpecError
