"""Sliders and animations in plain HTML, so they work live, reopened and in the built book."""

import html
import numbers
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from IPython.display import display

from .figures import encode, image_tag, take_picture

MAX_FRAMES = 48
PARTS = (
    "const box = this.closest('.usutils-slider'), range = box.querySelector('input'),"
    " frames = [...box.querySelectorAll('div')];"
    "const stop = () => { clearInterval(box.timer); box.timer = 0; };"
    "const turn = () => {"
    " frames.forEach((frame, i) => frame.style.display = i == range.value ? '' : 'none');"
    " range.ariaValueText = box.querySelector('output').value = frames[range.value].dataset.value;"
    "};"
)
ON_INPUT = PARTS + "stop(); turn();"
ON_CLICK = PARTS + (
    "if (box.timer) stop(); else box.timer = setInterval(() => {"
    " if (box.isConnected) { range.value = (+range.value + 1) % frames.length; turn(); }"
    "}, this.dataset.milliseconds);"
)
BUTTON = '<button type="button" data-milliseconds="{:.0f}" onclick="{}">Play / pause</button>'
AUTOPLAY = (
    "const box = this.closest('.usutils-slider');"
    "if (!box.timer && !matchMedia('(prefers-reduced-motion)').matches)"
    " box.querySelector('button').click();"
)


def slider(
    draw: Callable[[Any], object],
    values: Iterable[Any],
    *,
    label: str,
    alt: str,
    start: int = 0,
    fps: float | None = None,
) -> None:
    """Show a figure with a slider that steps through `values`.

    Every frame is drawn at once, so the slider answers instantly and needs no kernel.

    Parameters
    ----------
    draw : makes one new Matplotlib figure for a value, and does not show it.
    values : between 2 and 48 numbers or strings.
    label : the quantity and its unit, such as ``"Tilt (degrees)"``.
    alt : what the figure shows and how it changes, for screen readers.
    start : the position in `values` at which the slider starts. Print shows this frame.
    fps : play by itself in a loop, at so many frames a second, with a button to pause it.
    """
    values = list(islice(values, MAX_FRAMES + 1))
    if not 2 <= len(values) <= MAX_FRAMES:
        raise ValueError(f"A slider takes 2 to {MAX_FRAMES} values.")
    if not 0 <= start < len(values):
        raise ValueError(f"`start` is a position in `values`, 0 to {len(values) - 1}, not {start}.")
    if fps is not None and not 0 < fps <= 60:
        raise ValueError(f"`fps` must be above 0 and at most 60, not {fps}.")

    button = "" if fps is None else BUTTON.format(1000 / fps, html.escape(ON_CLICK))
    texts = [f"{v:g}" if isinstance(v, numbers.Real) else str(v) for v in values]
    views = ""
    for i, (value, text) in enumerate(zip(values, texts, strict=True)):
        draw(value)
        picture = take_picture()
        frame = image_tag(picture, f"{alt} {label}: {text}.")
        if i == start:
            still = encode(picture, "png")
            frame = frame.replace("<img", f'<img onload="{AUTOPLAY}"' if button else "<img", 1)
        # JupyterLab keeps this style, unlike `hidden`, in a notebook that it does not trust.
        style = "" if i == start else ' style="display:none"'
        views += f'<div data-value="{html.escape(text)}"{style}>{frame}</div>'

    first = html.escape(texts[start])
    page = (
        '<div class="usutils-slider" data-lm-suppress-shortcuts="true">'
        f'<p style="display:flex;flex-wrap:wrap;gap:0 1em;align-items:center">{button}'
        f'{html.escape(label)} <input type="range" min="0" max="{len(values) - 1}" '
        f'value="{start}" aria-label="{html.escape(label)}" aria-valuetext="{first}" '
        f'autocomplete="off" style="width:14em" oninput="{html.escape(ON_INPUT)}" '
        'onfocus="this.oninput()">'
        f"<output>{first}</output></p>{views}</div>"
    )
    display({"text/html": page, "image/png": still}, raw=True)


def animate(*args: Any, fps: float = 6, **options: Any) -> None:
    """Show a `slider`, with its `args` and `options`, that plays at `fps` frames a second."""
    slider(*args, fps=fps, **options)
