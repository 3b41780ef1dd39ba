"""Short texts take a quicker way through the search for shapes."""

import pytest

from omk.system.secrets import shapes

RANDOM = "Zq7Xw2Lp9Rt4Vb6Nm1Hc8Jd3Fg5Ys0Ua"
SAMPLES = [
    *(prefix + RANDOM for prefix in (*shapes._KINDS, "AIza", "ya29.", "Bearer ", "Basic ")),
    *(prefix + RANDOM[:16].upper() for prefix in ("AKIA", "ASIA")),
    *(f"{name}={RANDOM}" for name in ("API_KEY", "TOKEN", "mySecret", "Passwd", "?password")),
    f"eyJ{RANDOM}.{RANDOM}.{RANDOM}",
    f"db://me:{RANDOM}@host",
    f"{RANDOM * 2}\n-----END PRIVATE KEY-----",
]


@pytest.mark.parametrize("text", SAMPLES)
def test_a_shape_is_found_in_a_short_text_as_in_a_long_one(text):
    short, long = (list(shapes.find_shapes(x, x.encode())) for x in (text, text + " " * 1000))
    assert short and short == long
