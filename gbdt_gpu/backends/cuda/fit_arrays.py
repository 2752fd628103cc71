"""What one fit keeps on the device. Launches kernels/scores.cu."""

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.binning import Bins
from gbdt_gpu.backends.cuda.gradients import Gradients
from gbdt_gpu.backends.cuda.histogram import Histograms
from gbdt_gpu.backends.cuda.launching import Launch
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.partition import Partition
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.cuda.sampling import RowChooser
from gbdt_gpu.backends.cuda.tuning import TunerFor
from gbdt_gpu.backends.records import Problem


class FitArrays:
    """The workspace, a node table on the device and the classic search all work on these."""

    def __init__(self, gpu: Gpu, bins: Bins, problem: Problem, tuner_for: TunerFor) -> None:
        self.gpu, self.bins, self.problem, self.tuner_for = gpu, bins, problem, tuner_for
        self.gradients = Gradients(gpu, problem)
        self.scores = self.gradients.scores
        self.rows = Partition(gpu, bins, problem, tuner_for)
        # For the kernels that sum the gradients of a node's rows.
        self.row_arguments = self.rows.arguments | {"quanta": self.gradients.quanta}
        self.histograms = Histograms(gpu, bins, problem, self.row_arguments, tuner_for)
        self.chooser = RowChooser(gpu, self.gradients, self.rows)
        self.update_program = programs.scores(bins.columns.dtype, bool(bins.sparse))

    def bind_update(
        self,
        routes: DeviceArray,
        values: DeviceArray,
        counts: DeviceArray,
        n_nodes: DeviceArray | None = None,
        totals: DeviceArray | None = None,
    ) -> Launch:
        """A launch that adds each row's leaf values to its scores, or to `totals` if given.

        `counts` starts as zeros, and gets each leaf's rows. Without `n_nodes`, all of `routes` are
        in use.
        """
        kernel = self.gpu.kernel(self.update_program, "update_scores")
        grid = self.gpu.grid_over(kernel, self.bins.n_rows)
        table = self.bins.arguments | {
            "tiles": self.bins.tiles,
            "n_outputs": self.problem.n_outputs,
        }
        scores, norms = (totals, None) if totals else (self.scores.array, self.scores.norms)
        outputs = {"scores": scores, "norms": norms, "counts": counts}
        return kernel.bind(grid, routes, values, routes.size, n_nodes, **table, **outputs)
