from .benchmarking import benchmark as benchmark
from .comparing import Comparison as Comparison
from .comparing import compare as compare
from .report import Benchmark as Benchmark
