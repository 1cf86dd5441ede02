"""What is particular to Label Studio: its API, configs, results and task order."""

from nextspan.labelstudio.client import LabelStudio, LabelStudioError, client_for
from nextspan.labelstudio.config import Config, parse_config
from nextspan.labelstudio.prediction_index import PredictionIndex
from nextspan.labelstudio.results import Annotation, listed, version_of
from nextspan.labelstudio.task_text import TaskText
