from .fits import SavedFit as SavedFit
from .fits import load_fit as load_fit
from .fits import save_fit as save_fit
from .specs import load_spec as load_spec
from .specs import save_spec as save_spec
from .table import Table as Table
from .table import read_table as read_table
