"""The mark in a score's last bits by which we know a prediction that has no region of ours."""

import math

_SIGNATURE = 0x6E737
_SIGNED_BITS = 20  # they move a score by under 3e-10 of itself


def signed(score: float) -> float:
    fraction, exponent = math.frexp(score)
    bits = int(math.ldexp(fraction, 53)) >> _SIGNED_BITS << _SIGNED_BITS
    return math.ldexp(bits | _SIGNATURE, exponent - 53) if score else score


def is_signed(score: object) -> bool:
    return isinstance(score, float) and 0 < score < 1 and score == signed(score)
