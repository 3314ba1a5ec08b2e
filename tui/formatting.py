"""Compact formats for dollars, counts and durations."""


def dollars(usd: float, scale: float | None = None) -> str:
    """Amounts of one `scale` have the same number of decimals."""
    return f"${usd:.3f}" if 0 < (usd if scale is None else scale) < 1 else f"${usd:,.2f}"


def count(number: float) -> str:
    for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{unit}"
    return f"{number:.0f}"


def clock(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"
