"""The course's figure style, and figures shown with a description for those who cannot see them."""

import base64
import html
import io

import matplotlib.pyplot as plt
from IPython.display import display
from matplotlib.figure import Figure
from PIL import Image

PIXELS_PER_INCH = 120
# Okabe and Ito's colours stay distinct under the common kinds of colour blindness.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]


def use_style() -> None:
    """Give every later figure the course's size, colours and layout."""
    plt.style.use(
        {
            "figure.figsize": (7.5, 3.2),
            "figure.facecolor": "white",
            "figure.constrained_layout.use": True,
            "axes.prop_cycle": plt.cycler(color=COLOURS),
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.titlesize": "medium",
            "font.size": 10,
            "image.cmap": "gray",
            "legend.frameon": False,
        }
    )


def show(alt: str) -> None:
    """Show the current figure and close it; use it in place of ``plt.show()``.

    `alt` says what the figure shows, in a sentence or two, for screen readers.
    """
    picture = take_picture()
    bundle = {"text/html": image_tag(picture, alt), "image/png": encode(picture, "png")}
    display(bundle, raw=True)


def take_picture() -> Image.Image:
    """Draw the current figure, close it, and return its pixels."""
    if not plt.get_fignums():
        raise ValueError("There is no open figure. Draw one, and do not call plt.show() first.")
    figure: Figure = plt.gcf()
    try:
        buffer = io.BytesIO()
        figure.savefig(buffer, format="tiff", dpi=PIXELS_PER_INCH, bbox_inches="tight")
    finally:
        plt.close(figure)
    return Image.open(buffer).convert("RGB")


def encode(picture: Image.Image, format: str) -> str:
    """Return a picture's file as base64 text, favouring speed over size."""
    buffer = io.BytesIO()
    picture.save(buffer, format, quality=85, method=2, compress_level=1)
    return base64.b64encode(buffer.getvalue()).decode()


def image_tag(picture: Image.Image, alt: str) -> str:
    """Return an HTML image that holds its own data; WebP is a fifth of PNG's size on speckle."""
    if not alt.strip():
        raise ValueError("Describe the figure in `alt`, for readers who cannot see it.")
    # The class stops the book's dark theme from changing the grey levels.
    return (
        f'<img class="dark-light" style="max-width:100%" alt="{html.escape(alt)}" '
        f'src="data:image/webp;base64,{encode(picture, "webp")}">'
    )
