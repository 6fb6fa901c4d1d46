import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

from common.data.dataset import open_data
from papers.oilwell.data.cards import resample_cards
from papers.oilwell.data.digitize import find_card_mask
from papers.oilwell.data.owid import parse_source_name
from papers.oilwell.paper import PAPER

# A pump with a fillage of 50%.
POSITION, LOAD = np.array([[0, 0.1, 0.5, 1, 0.96, 0.55, 0.4], [0.05, 0.95, 1, 0.9, 0.7, 0.6, 0]])


def draw_image(width=300, height=200, color=(0, 0, 0), background=255, filled=False, closed=True):
    image = np.full((height, width, 3), background, np.uint8)
    points = ((0.1 + 0.8 * np.column_stack([POSITION, 1 - LOAD])) * (width, height)).astype(np.int32)
    if filled:
        return cv2.fillPoly(image, [points], color, cv2.LINE_AA)
    return cv2.polylines(image, [points], closed, color, 1, cv2.LINE_AA)


def read_card(path, **options):
    (card,) = PAPER.with_options(**options).read_unlabelled(path).raw
    return card


def compute_load_error(card):
    assert not card.error
    actual, expected = resample_cards([(card.position, card.load), (POSITION, LOAD)])
    return np.abs(actual[1] - expected[1]).mean()


@settings(max_examples=20)
@given(
    st.integers(150, 900),
    st.integers(120, 600),
    st.sampled_from([((0, 0, 0), 255), ((200, 60, 0), 240), ((255, 255, 255), 20), ((0, 220, 220), 0)]),
    st.booleans(),
    st.sampled_from(["png", "jpg"]),
)
def test_digitized_card_matches_drawn_curve(tmp_path_factory, width, height, colors, filled, suffix):
    path = tmp_path_factory.mktemp("card") / f"card.{suffix}"
    cv2.imwrite(str(path), draw_image(width, height, *colors, filled))
    assert compute_load_error(read_card(path)) < 0.03


@pytest.mark.parametrize("color", ["tab:blue", "black"])
def test_digitization_ignores_frame_grid_and_text(tmp_path, color):
    axes = Figure().add_subplot(title="Well 7", xlabel="Position (m)")
    axes.fill(3 * POSITION, 40 + 30 * LOAD, fill=False, color=color, linewidth=1.5, zorder=3)
    axes.grid()
    axes.figure.savefig(tmp_path / "plot.png")
    card = read_card(tmp_path / "plot.png", units="m,kN")
    assert compute_load_error(card) < 0.03
    assert not card.units.is_known


def draw_ruled_line(image, row, dash_length):
    image[row, (np.arange(image.shape[1]) // dash_length) % 2 == 0] = 0


@settings(max_examples=25)
@given(st.integers(25, 70), st.integers(0, 24), st.sampled_from([2, 4, 1000]), st.booleans())
def test_digitization_ignores_grid_in_curve_color(tmp_path_factory, spacing, phase, dash_length, filled):
    image = draw_image(500, 350, filled=filled)
    for view in (image, image.swapaxes(0, 1)):
        for row in range(phase, len(view), spacing):
            draw_ruled_line(view, row, dash_length)
    path = tmp_path_factory.mktemp("card") / "card.png"
    cv2.imwrite(str(path), image)
    card = read_card(path)
    is_solid = dash_length != 4  # gaps of 2 pixels are closed
    # A solid line can hide a corner of the curve. The image is then refused, never traced wrongly.
    assert (is_solid and not filled and card.error) or compute_load_error(card) < 0.03


def assert_mask_excludes_caption(corner_index, caption, shift):
    clean_image = cv2.copyMakeBorder(draw_image(500, 350), 0, 0, 60, 60, cv2.BORDER_REPLICATE)
    x = int(110 + 400 * POSITION[corner_index]) + shift
    y = int(35 + 280 * (1 - LOAD[corner_index]))
    image = cv2.putText(clean_image.copy(), caption, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 0, 0), 1)
    actual = cv2.boundingRect(find_card_mask(image).astype(np.uint8))
    expected = cv2.boundingRect(find_card_mask(clean_image).astype(np.uint8))
    np.testing.assert_allclose(actual, expected, atol=8)


@settings(max_examples=25)
@given(st.integers(1, len(POSITION) - 1), st.integers(-15, 0))  # corner 0 is the expected failure below
def test_card_mask_excludes_caption_on_curve(corner_index, half_shift):
    assert_mask_excludes_caption(corner_index, "Upper line", 2 * half_shift)


@pytest.mark.xfail(strict=True, reason="letters that merge with the curve leave no separate mark")
@pytest.mark.parametrize(("corner_index", "caption"), [(0, "Upper line"), (2, "Fo max")])
def test_card_mask_excludes_caption_without_separate_letter(corner_index, caption):
    assert_mask_excludes_caption(corner_index, caption, -20)


def test_card_mask_includes_narrow_spike():
    image = cv2.line(draw_image(500, 350), (450, 63), (450, 15), (0, 0, 0), 2)
    assert find_card_mask(image)[16, 450]


@settings(max_examples=15)
@given(st.integers(3, 12), st.integers(4, 20))
def test_card_mask_includes_vibration_on_thin_end(period, amplitude):
    zigzag = np.array([[450 + period * step, 63 + amplitude * (step % 2)] for step in range(40 // period)])
    image = cv2.polylines(draw_image(500, 350), [zigzag], False, (0, 0, 0), 2)
    assert find_card_mask(image)[zigzag[:, 1], zigzag[:, 0]].all()


def test_card_touching_axes_is_digitized(tmp_path):
    axes = np.array([[30, 5], [30, 180], [290, 180]])
    cv2.imwrite(str(tmp_path / "card.png"), cv2.polylines(draw_image(), [axes], False, (0, 0, 0)))
    assert compute_load_error(read_card(tmp_path / "card.png")) < 0.03


def test_image_without_exactly_one_closed_curve_is_unreadable(tmp_path):
    noise = np.random.default_rng(0).integers(0, 160, (200, 300, 3), np.uint8)
    images = {
        "blank": np.full((200, 300, 3), 255, np.uint8),
        "noise": noise,
        "textured object": np.where(draw_image(filled=True) < 128, noise, 255).astype(np.uint8),
        "text": cv2.putText(np.full((200, 600, 3), 255, np.uint8), "Well 80", (9, 99), 0, 2, (0, 0, 0), 3),
        "open": draw_image(closed=False),
        "cut": draw_image(filled=True)[:, :200],
        "two": np.hstack([draw_image(), draw_image()]),
    }
    for name, image in images.items():
        cv2.imwrite(str(tmp_path / f"{name}.png"), image)
    (tmp_path / "damaged.png").write_bytes(b"not an image")
    samples = PAPER.read_unlabelled(tmp_path)
    assert len(samples) == len(images) + 1
    assert [name for name, card in zip(samples.ids, samples.raw, strict=True) if not card.error] == []


def test_directories_label_images_and_tables_take_precedence(tmp_path):
    (tmp_path / "pound/w1").mkdir(parents=True)
    cv2.imwrite(str(tmp_path / "pound/w1/a.png"), draw_image())
    samples = PAPER.read(tmp_path)
    assert (samples.targets, samples.raw[0].well_name) == (["pound"], "w1")
    table = tmp_path / "pound/w1/a.csv"
    np.savetxt(table, np.column_stack([POSITION, LOAD]), delimiter=",", header="position,load", comments="")
    samples = PAPER.read(tmp_path)
    assert samples.ids == [str(table)]
    assert "1 image" in samples.notes[0]


def test_parse_source_name_strips_variant_suffix():
    names = "A02test2_7.png", "A02test2ch_1.png", "A02test2ch144_3.png", "A01_136959_2.png"
    assert list(map(parse_source_name, names)) == ["A02test2"] * 3 + ["A01_136959"]


def test_default_dataset_owid_has_only_readable_images(real_dataset):
    real_dataset("oilwell/owid")
    data = open_data(PAPER)
    assert data.describe() == "owid: 640 cards in 58 groups, 12 classes"
    assert not any(card.error or card.warning for card in data.samples.raw)
