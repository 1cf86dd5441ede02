"""The CRF and its trainers, fine-tuning, and the spaCy component."""

from nextspan.models.batch import Batch
from nextspan.models.crf import CRF
from nextspan.models.learners import TaggerSpec
from nextspan.models.projection import Projection
from nextspan.models.tagger import Model, Tagger
