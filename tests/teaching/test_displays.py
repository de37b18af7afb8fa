import html

import ipywidgets
import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch

from usutils import imaging
from usutils.teaching import bmode_row, figures, image_row, show, show_source, slider, sliders
from usutils.teaching import source as source_module


@pytest.fixture
def shown(monkeypatch):
    bundles = []
    for module in (figures, sliders, source_module):
        monkeypatch.setattr(module, "display", lambda bundle, raw: bundles.append(bundle))
    yield bundles
    plt.close("all")


def draw(value):
    plt.figure(figsize=(1, 1)).text(0, 0, str(value))


def test_a_figure_is_shown_once_with_its_description_as_text(shown):
    draw(1)
    show('a "<b>" line')
    assert 'alt="a &quot;&lt;b&gt;&quot; line"' in shown[0]["text/html"]
    with pytest.raises(ValueError, match="no open figure"):
        show("again")


def test_the_widget_and_the_plain_control_hold_the_same_frames(shown, monkeypatch):
    boxes = []
    monkeypatch.setattr(ipywidgets, "VBox", lambda c: boxes.append(c) or ipywidgets.Box(c))
    slider(draw, np.array([0.5, 1, 2]), label="<i>", alt="A number.", start=1)
    control, view = boxes[0]
    page = shown[0]["text/html"]
    assert page.count(" hidden>") == 2 and "<i>" not in page and html.escape("<i>") in page
    assert f'<div data-value="1">{view.value}</div>' in page
    control.index = 2
    assert f'<div data-value="2" hidden>{view.value}</div>' in page
    assert not plt.get_fignums()


@pytest.mark.parametrize(("values", "start"), [([1], 0), (range(10**9), 0), ([1, 2], 2)])
def test_a_bad_slider_is_refused_before_any_drawing(values, start):
    with pytest.raises(ValueError, match="values"):
        slider(None, values, label="x", alt="x", start=start)


def test_source_is_the_real_code_with_a_short_docstring(shown):
    show_source(show)
    text = shown[0]["text/markdown"]
    assert "Parameters" not in text and "take_picture()" in text
    compile(text.strip("`").removeprefix("python"), "shown", "exec")


def test_a_bright_point_is_drawn_where_it_lies(shown):
    grid = imaging.PolarGrid(np.linspace(0.01, 0.09, 81), np.radians(np.linspace(-40, 40, 81)))
    iq = np.zeros(grid.shape, complex)
    iq[49:52, 69:72] = 0.1j  # 60 mm away, 30 degrees to the right
    before = iq.copy()
    drawn = bmode_row({"Point": iq}, grid, peak=1)[0].images[0]
    pixels, (left, right, bottom, top) = drawn.get_array(), drawn.get_extent()
    row, column = np.argwhere(pixels > -21).mean(0) / pixels.shape
    assert pixels.max() == pytest.approx(-20, abs=0.01)
    assert left + column * (right - left) == pytest.approx(30, abs=0.5)
    assert top + row * (bottom - top) == pytest.approx(52, abs=0.5)
    assert np.array_equal(iq, before)


def test_images_share_one_scale_unless_told_otherwise(shown):
    images = {"Dim": 0.5 * np.eye(3), "Bright": torch.eye(3)}
    assert [ax.images[0].get_clim() for ax in image_row(images)] == [(0, 1), (0, 1)]
    assert image_row(images, limits=None)[0].images[0].get_clim() == (0, 0.5)
    assert np.array_equal(images["Dim"], 0.5 * np.eye(3)) and images["Bright"].equal(torch.eye(3))
