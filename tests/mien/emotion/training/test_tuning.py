import numpy as np

from mien.emotion.training.table import FeatureTable
from mien.emotion.training.tuning import select_hyperparameters


def test_tuning_prefers_the_informative_view():
    rng, label_indices = np.random.default_rng(0), np.arange(48) % 3
    views = {name: rng.normal(size=(48, 20)) for name in ("lbp_mcf", "mhh_eoh", "embedding")}
    views["embedding"][:, :3] += 3 * np.eye(3)[label_indices]
    table = FeatureTable(views, label_indices, 3, np.arange(48) // 6, np.arange(48))
    selected = select_hyperparameters(table, False, lambda: None).hyperparameters
    assert selected.views[1] == "embedding"
    assert selected.weight_a < 0.5
