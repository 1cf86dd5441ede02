"""What is particular to Label Studio: its API, configs, results and task order."""

from nextspan.labelstudio.api.client import LabelStudio, LabelStudioError, client_for
from nextspan.labelstudio.api.prediction_index import PredictionIndex
from nextspan.labelstudio.config.parsing import Config, parse_config
from nextspan.labelstudio.results.annotations import Annotation, listed, version_of
from nextspan.labelstudio.results.task_text import TaskText
