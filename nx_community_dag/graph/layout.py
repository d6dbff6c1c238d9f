"""Node positions and community colours for drawing, without Matplotlib."""

import numpy as np
import scipy.fft
import scipy.sparse as sp
from scipy.spatial import KDTree

from ..runtime.jit import kernel
from ..runtime.parallel import limit_blas_threads
from ..runtime.types import Array, Node
from .compact import Adjacency
from .convert import AnyGraph, read_graph
from .partition import Communities, read_groups, to_labels

COMMUNITY_COLORS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#332288"),
    *("#882255", "#A6D854", "#8C564B", "#7FE3D0", "#9B4DE0", "#FFB8B0", "#1B5E20", "#E7298A"),
    *("#9A9A9A", "#808000", "#C9BBFF", "#222222"),
)
_MAX_SEPARATED_NODES = 3000
_SOFTENING = 0.3
_GRAVITY = 0.05


def compute_node_styles(
    G: AnyGraph, communities: Communities, *, weight: str | None = "weight"
) -> dict[Node, tuple[float, float, str]]:
    """Return each node's ``(x, y, "#RRGGBB")``, as `plot_communities` draws it.

    The unit of length is about the distance between neighbouring nodes.
    """
    graph, adjacency = read_graph(G, weight, signed=True)
    labels, _ = to_labels(graph.index, read_groups(communities, G))
    x, y = compute_layout(adjacency).T.tolist()
    styles = zip(x, y, map(get_community_color, labels.tolist()), strict=True)
    return dict(zip(graph.nodes, styles, strict=True))


def get_community_color(index: int) -> str:
    """Return the colour of the community at `index`. Colours repeat after 20."""
    return COMMUNITY_COLORS[index % len(COMMUNITY_COLORS)]


@limit_blas_threads()  # the layout amplifies rounding, which depends on the thread count
def compute_layout(adjacency: Adjacency) -> Array:
    """Return (n, 2) force-directed positions, which depend on the graph and on no partition.

    Nodes without a positive edge to another node are in rows below the rest.
    """
    attraction = _get_attraction_weights(adjacency)
    is_connected = np.diff(attraction.indptr) > 0
    positions = np.zeros((adjacency.node_count, 2))
    if connected_count := np.count_nonzero(is_connected):
        if not is_connected.all():
            attraction = attraction.induce_subgraph(np.flatnonzero(is_connected))
        points = _normalize_shape(_minimize_energy(attraction))
        # A small graph is drawn with labels, which need its nodes spread more evenly.
        points *= np.interp(connected_count, [100, 300], [0.4, 0.75]) * np.sqrt(connected_count)
        is_small = connected_count <= _MAX_SEPARATED_NODES
        positions[is_connected] = _separate_nodes(points) if is_small else points
    if isolated_count := len(positions) - connected_count:
        column_count = int(max(np.ptp(positions[:, 0]), 1.3 * np.sqrt(isolated_count)))
        rows, columns = np.divmod(np.arange(isolated_count), column_count)
        offsets = np.column_stack([columns, -1.5 - rows])
        positions[~is_connected] = positions.min(axis=0) + offsets
    return positions


def _minimize_energy(attraction: Adjacency) -> Array:
    """Return positions of unit mean square norm, by preconditioned descent with momentum.

    Two nodes repel with the product of their degrees over their distance d. An edge attracts with
    d at first, where the energy has few local minima, and finally with d / (`_SOFTENING` + d),
    which separates clusters.
    """
    node_count = attraction.node_count
    masses = attraction.sum_rows() + 1
    mesh = _RepulsionMesh(int(np.clip(2 * np.sqrt(node_count), 24, 128)))
    positions = np.random.default_rng(0).normal(size=(node_count, 2))
    velocities, forces = np.zeros_like(positions), np.zeros_like(positions)
    curvatures = np.zeros(node_count)
    iteration_count = int(np.clip(1.5e8 / (len(attraction.indices) + 10 * node_count), 60, 150))
    for progress in np.linspace(0, 1, iteration_count):
        _sum_attraction(attraction, positions, min(1.0, 2 * progress), forces, curvatures)
        forces -= _GRAVITY * masses[:, None] * positions
        repulsion = masses[:, None] * mesh.compute_field(positions, masses)
        # The virial theorem gives the repulsion that keeps the present scale.
        strength = -np.vdot(forces, positions) / np.vdot(repulsion, positions)
        forces += repulsion * strength * min(1.0, 10 * progress) ** 2
        steps = forces / (curvatures + 0.5 * masses)[:, None]
        velocities = 0.8 * np.sqrt(1 - progress) * velocities + steps
        positions += velocities
        positions -= masses @ positions / masses.sum()
        scale = np.sqrt(np.vdot(positions, positions) / node_count)
        positions /= scale
        velocities /= scale
    return positions


def _get_attraction_weights(adjacency: Adjacency) -> Adjacency:
    """Return the symmetric positive part without loops, with root weights of mean 1."""
    matrix = adjacency.to_scipy().copy()
    is_attractive = (matrix.data > 0) & (adjacency.get_row_indices() != adjacency.indices)
    matrix.data = np.sqrt(matrix.data * is_attractive)
    matrix = sp.csr_array(matrix + matrix.T)  # the sum drops the zeros
    if matrix.nnz:
        matrix.data /= matrix.data.mean()
    return Adjacency.from_scipy(matrix)


@kernel
def _sum_attraction(
    adjacency: Adjacency, positions: Array, blend: float, forces: Array, curvatures: Array
) -> None:
    """Write each node's attractive force (n, 2), and the sum of its edges' force / length (n,)."""
    for node in range(len(curvatures)):
        force_x = force_y = curvature = 0.0
        for entry in range(adjacency.indptr[node], adjacency.indptr[node + 1]):
            neighbor = adjacency.indices[entry]
            dx = positions[neighbor, 0] - positions[node, 0]
            dy = positions[neighbor, 1] - positions[node, 1]
            factor = 1 / (1 - blend + blend * (_SOFTENING + np.sqrt(dx * dx + dy * dy)))
            if len(adjacency.weights):
                factor *= adjacency.weights[entry]
            force_x += factor * dx
            force_y += factor * dy
            curvature += factor
        forces[node, 0], forces[node, 1], curvatures[node] = force_x, force_y, curvature


class _RepulsionMesh:
    """The field of a 1 / d force by the particle-mesh method, with bilinear interpolation."""

    def __init__(self, size: int) -> None:
        self.size = size
        offsets = scipy.fft.fftfreq(2 * size, 1 / (2 * size))
        displacements = offsets[:, None] + 1j * offsets
        self.spectrum = scipy.fft.fft2(displacements / (np.abs(displacements) ** 2 + 0.5))

    def compute_field(self, positions: Array, masses: Array) -> Array:
        """Return the (n, 2) field at `positions`, up to a constant factor."""
        size, node_count = self.size, len(positions)
        scaled = (positions - positions.min()) * ((size - 1.001) / np.ptp(positions))
        cells = scaled.astype(np.int32)
        x, y = (scaled - cells).T
        weights = np.column_stack([(1 - x) * (1 - y), (1 - x) * y, x * (1 - y), x * y])
        corners = (cells[:, :1] * size + cells[:, 1:]) + np.array([0, 1, size, size + 1], np.int32)
        indptr = np.arange(0, 4 * node_count + 1, 4, dtype=np.int32)
        interpolation = sp.csr_array(
            (weights.ravel(), corners.ravel(), indptr), shape=(node_count, size * size)
        )
        density = (interpolation.T @ masses).reshape(size, size)
        field = scipy.fft.ifft2(scipy.fft.fft2(density, self.spectrum.shape) * self.spectrum)
        return np.asarray(interpolation @ field[:size, :size].copy().view(float).reshape(-1, 2))


def _normalize_shape(positions: Array) -> Array:
    """Return `positions` with a horizontal aspect ratio of at most 2, and outliers compressed."""
    points = (positions - positions.mean(axis=0)) @ np.array([1, 1j])
    points *= np.exp(-0.5j * np.angle(points @ points))
    stretch = np.clip(0.5 * points.real.std() / (points.imag.std() + 1e-9), 1, 2)
    positions = np.column_stack([points.real, points.imag * stretch])
    clipped = positions.clip(*1.2 * np.quantile(positions, [0.02, 0.98], axis=0))
    return np.asarray(clipped + np.arcsinh(10 * (positions - clipped)) / 10)


def _separate_nodes(positions: Array) -> Array:
    """Return `positions` after moving apart the pairs at a distance below 1."""
    # Nodes with the same neighbours can coincide, which leaves no direction to move in.
    positions = positions + np.random.default_rng(0).normal(scale=1e-3, size=positions.shape)
    for _ in range(200):
        first, second = KDTree(positions).query_pairs(1.0, output_type="ndarray").T
        differences = positions[first] - positions[second]
        distances = np.hypot(*differences.T)
        if distances.min(initial=1) > 0.9:
            break
        steps = differences * (0.5 * (1.05 - distances) / distances)[:, None]
        moves = np.zeros_like(positions)
        np.add.at(moves, first, steps)
        np.subtract.at(moves, second, steps)
        positions += moves / np.maximum(np.hypot(*moves.T), 1)[:, None]
    return positions
