"""Results as CSV, WebVTT and plots. The task table names the exporter of each task.

No numerical library is loaded until a plot is drawn.
"""

from mien.exports.emotion import EmotionExporter
from mien.exports.exporter import Exporter, Json
from mien.exports.stress import StressExporter
from mien.exports.tables import format_csv

__all__ = ["EmotionExporter", "Exporter", "Json", "StressExporter", "format_csv"]
