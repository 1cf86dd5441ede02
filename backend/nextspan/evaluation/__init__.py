"""How good the tagger is, whether more labels are worth it, and which labels look wrong.

Like a round, a review touches no network and stores nothing.
"""

from nextspan.evaluation.held_out import predict_held_out
