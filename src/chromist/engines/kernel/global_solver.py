"""The global solve: regression over all hints at once, then the correction stages in order."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import compress
from operator import call
from typing import Any, TypeVar

import numpy as np

from chromist.engines.base import Observations
from chromist.engines.config import KernelConfig
from chromist.engines.kernel.automatic import apply_soft_threshold
from chromist.engines.kernel.competition import resolve_competing_hints
from chromist.engines.kernel.gaussian_process import AB_UNIT, MAX_COMPETING_HINTS
from chromist.engines.kernel.geodesic import GeodesicDistanceTransform
from chromist.engines.kernel.hint_clustering import cluster_hints, cluster_labeled_points
from chromist.engines.kernel.network import KernelModel, get_object_embedding
from chromist.engines.kernel.posterior import Posterior, normalize_noise_variance
from chromist.engines.kernel.row_cache import KernelRowCache
from chromist.geometry import Shape
from chromist.utils.parallel import limit_blas_threads, parallel_map
from chromist.utils.typing import Array, FloatArray

R = TypeVar("R")

_ROW_BATCH_SIZE = 8  # twice as fast as single rows, and still within the CPU cache


@dataclass(frozen=True, eq=False)
class _HintBatch:
    """Descriptors (1, N, D), their kernel features, and each hint's flat cell index (N,)."""

    descriptors: FloatArray
    features: FloatArray
    cells: Array

    @property
    def prior_mean(self) -> FloatArray:
        return self.descriptors[0, :, :2]

    def replace_prior_mean(self, prior_mean: FloatArray) -> "_HintBatch":
        descriptors = self.descriptors.copy()
        descriptors[0, :, :2] = prior_mean[:, self.cells].T
        return _HintBatch(descriptors, self.features, self.cells)

    def select_hints(self, indices: Sequence[int]) -> "_HintBatch":
        features = self.features.take(indices, -1)
        return _HintBatch(self.descriptors[:, indices], features, self.cells[indices])


class GlobalSolver:
    """Solves for the colours of all cells of one working image.

    It caches each hint's kernel rows from the last solve, so one more hint costs one more row.

    Args:
        model: The network.
        config: The constants and stage switches.
        cell_descriptors: (1, H W, D) descriptors of the cells.
        cell_shape: (H, W) in cells.
        sample_descriptors: Maps pixels (N, 2) of the working image to descriptors (1, N, D).
    """

    def __init__(
        self,
        model: KernelModel,
        config: KernelConfig,
        cell_descriptors: FloatArray,
        cell_shape: Shape,
        sample_descriptors: Callable[[Array], FloatArray],
    ) -> None:
        self._model, self._config, self._cell_shape = model, config, cell_shape
        self._sample_descriptors = sample_descriptors
        self.network_mean = np.ascontiguousarray(cell_descriptors[0, :, :2].T)
        self.cell_features = model.build_kernel_features(cell_descriptors)
        self._descriptor_cache = KernelRowCache(cell_descriptors.shape[2])
        self._row_cache = KernelRowCache(2, cell_descriptors.shape[1])
        self._lock = threading.Lock()

    def get_cell_indices(self, pixels: Array) -> Array:
        """Return the flat index (N,) of the cell that contains each of `pixels` (N, 2)."""
        return np.asarray((pixels // 2) @ [1, self._cell_shape[1]])

    def compute_geodesic_distance(self, cells: Array) -> FloatArray:
        """Return the geodesic cost (H, W) from the nearest of the flat indices `cells`."""
        return self._cached_geodesic_distance(tuple(cells.tolist()))

    def solve_cells(
        self,
        observations: Observations,
        prior_mean: FloatArray | None = None,
        *,
        fit_gain: bool = True,
        labels: Array | None = None,
        unhinted_offset: FloatArray | None = None,
    ) -> FloatArray:
        """Return ab (2, cells).

        Args:
            observations: The hints.
            prior_mean: (2, cells) colours that the hints correct; the network's mean by default.
            fit_gain: Whether the hints may also scale the whole prior mean.
            labels: (N,) labels by which to cluster hints that have no `colors`.
            unhinted_offset: (2, cells) added to the result on objects that have no hint.
        """
        mean = self.network_mean if prior_mean is None else prior_mean
        if not len(observations.pixels):
            return mean if unhinted_offset is None else mean + unhinted_offset
        with limit_blas_threads(), self._lock:
            hints = self._build_hint_batch(observations)
            if prior_mean is not None:
                hints = hints.replace_prior_mean(prior_mean)
            fit = partial(self._fit_posterior, hints, observations.ab, fit_gain=fit_gain)
            clusters = self._cluster_hints(observations, labels, hints)
            if clusters is None:
                rows, posterior = self._compute_kernel_rows(observations.pixels, hints, fit)
                ab = self._predict_colors(posterior, rows, hints.cells[:, None], mean)
            else:
                rows, _ = self._compute_kernel_rows(observations.pixels, hints, lambda: None)
                ab = self._solve_clusters(hints, rows, observations.ab, clusters, mean)
                # Fade towards the unclustered solve, so that no single hint causes a jump.
                margin = MAX_COMPETING_HINTS - len(clusters)
                if (fade := 1 - margin / self._config.clustering.fade_cluster_count) > 0:
                    ab += fade * (
                        self._predict_colors(fit(), rows, hints.cells[:, None], mean) - ab
                    )
            if unhinted_offset is None:
                return ab
            is_hinted = apply_soft_threshold(
                rows[:, 1].max(axis=0), self._config.hinted_affinity_range
            )
            return np.asarray(ab + (1 - is_hinted) * unhinted_offset)

    def _cluster_hints(
        self, observations: Observations, labels: Array | None, hints: _HintBatch
    ) -> list[Array] | None:
        def compute_affinity() -> FloatArray:
            return self._model.compute_kernel(hints.features, hints.features)[1]

        config, pixels = self._config.clustering, observations.pixels
        max_gap_px = config.max_gap * 2 * math.sqrt(math.prod(self._cell_shape))
        if not self._config.use_hint_clustering:
            return None
        if labels is not None:
            return cluster_labeled_points(pixels, labels, compute_affinity(), max_gap_px, config)
        if observations.colors is None:
            return None
        return cluster_hints(pixels, observations.colors, compute_affinity, max_gap_px, config)

    def _solve_clusters(
        self,
        hints: _HintBatch,
        rows: FloatArray,
        ab: FloatArray,
        clusters: list[Array],
        prior_mean: FloatArray,
    ) -> FloatArray:
        """Solve with one hint per cluster, then correct the remainder near each hint.

        The hints of a cluster predict each other, so their leave-one-out residuals are small and
        none would be confined to its object. Each cluster therefore first acts as one hint at its
        medoid, with geodesic distances measured from all of its hints.
        """
        affinity = rows[:, 1, hints.cells]
        medoids = [
            indices[affinity[np.ix_(indices, indices)].sum(1).argmax()] for indices in clusters
        ]
        medoid_hints, residuals = hints.select_hints(medoids), ab - hints.prior_mean
        medoid_ab = medoid_hints.prior_mean + [residuals[indices].mean(0) for indices in clusters]
        coarse_ab = self._predict_colors(
            self._fit_posterior(medoid_hints, medoid_ab),
            rows[medoids],
            [hints.cells[indices] for indices in clusters],
            prior_mean,
        )
        posterior = self._fit_posterior(hints.replace_prior_mean(coarse_ab), ab, fit_gain=False)
        update = posterior.compute_update(rows, coarse_ab) * rows[:, 1].max(axis=0)
        return np.asarray(coarse_ab + AB_UNIT * update)

    def _predict_colors(
        self,
        posterior: Posterior,
        rows: FloatArray,
        source_cells: Sequence[Array] | Array,
        prior_mean: FloatArray,
    ) -> FloatArray:
        update = posterior.compute_update(rows, prior_mean)
        if self._config.use_competition and posterior.competition_weight.any():
            # The hints that do not compete need only the distance to the nearest of them.
            is_passive = posterior.competition_weight[:, 0] == 0
            sources = list(source_cells)
            if is_passive.any():
                passive_cells = np.concatenate(list(compress(sources, is_passive)))
                for index in np.flatnonzero(is_passive):
                    sources[index] = passive_cells
            distance = np.stack([self.compute_geodesic_distance(cells) for cells in sources])
            update = resolve_competing_hints(update, posterior, rows[:, 1], distance, self._config)
        return prior_mean + AB_UNIT * update

    def _fit_posterior(
        self, hints: _HintBatch, ab: FloatArray, *, fit_gain: bool = True
    ) -> Posterior:
        return Posterior.from_hints(
            self._model, self._config, hints.descriptors, hints.features, ab, fit_gain=fit_gain
        )

    def _build_hint_batch(self, observations: Observations) -> _HintBatch:
        pixels = observations.pixels
        cached, missing = self._descriptor_cache.reindex_rows(pixels)
        if missing:
            # A single point would take another code path in the matrix products and round
            # differently, so one more is appended.
            cached[missing] = self._sample_descriptors(pixels[[*missing, 0]])[0, :-1]
        self._descriptor_cache.commit_rows()
        descriptors = cached[None].copy()
        descriptors[0, :, 2] += normalize_noise_variance(observations.noise_variance)
        features = self._model.build_kernel_features(descriptors)
        return _HintBatch(descriptors, features, self.get_cell_indices(pixels))

    def _compute_kernel_rows(
        self, pixels: Array, hints: _HintBatch, concurrent_task: Callable[[], R]
    ) -> tuple[FloatArray, R]:
        """Return each hint's covariance and affinity (N, 2, cells), and the task's result.

        A row has the same bits in any batch of two or more, so a single one is computed twice.
        """
        rows, missing = self._row_cache.reindex_rows(pixels)

        def compute_rows(indices: list[int]) -> None:
            features = hints.features.take(indices * 2 if len(indices) == 1 else indices, axis=-1)
            covariance, affinity = self._model.compute_kernel(features, self.cell_features)
            rows[indices, 0], rows[indices, 1] = (
                covariance[: len(indices)],
                affinity[: len(indices)],
            )

        tasks: list[Callable[[], Any]] = [concurrent_task]
        for start in range(0, len(missing), _ROW_BATCH_SIZE):
            tasks.append(partial(compute_rows, missing[start : start + _ROW_BATCH_SIZE]))
        result: R = parallel_map(call, tasks)[0]
        self._row_cache.commit_rows()
        return rows, result

    @cached_property
    def _cached_geodesic_distance(self) -> Callable[[tuple[int, ...]], FloatArray]:
        embedding = get_object_embedding(self.cell_features).reshape(-1, *self._cell_shape)
        transform = GeodesicDistanceTransform(embedding)
        return lru_cache(2 * MAX_COMPETING_HINTS)(transform.compute_distance)
