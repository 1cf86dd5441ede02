"""The CRF and its trainers, fine-tuning, and the spaCy component."""

from nextspan.models.batch import Batch
from nextspan.models.crf.model import CRF
from nextspan.models.crf.projection import Projection
from nextspan.models.learners import TaggerSpec
from nextspan.models.tagger import Tagger
