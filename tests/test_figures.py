"""The figures that need no trained model, their CSV files and their layout."""

import io
from itertools import combinations, product
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text
from PIL import Image
from scipy.constants import gas_constant
from scipy.ndimage import gaussian_filter
from support import (
    C0,
    DESIGNED_STUDY,
    DOSE,
    KINETIC_STUDY,
    ROLES,
    TIME,
    E,
    Q,
    compute_true_uptake,
    make_central_composite,
    make_dataset,
)

from sorbflow.curve_fitting.analysis import fit_classical_models
from sorbflow.figures.selection import MAX_PANELS, select_diverse
from sorbflow.figures.study import list_study_figures
from sorbflow.inspection.figure_data import FigureData, Grid, Mark, Panel, Series
from sorbflow.reporting.drawing import draw_figure
from sorbflow.reporting.figure_directory import write_figure_directory
from sorbflow.reporting.raster import rasterize_figure
from sorbflow.reporting.rendering import render_figure
from sorbflow.reporting.scales import make_numeric_scale
from sorbflow.reporting.style import use_style
from sorbflow.reporting.text_drawing import BaselineText

TEMPERATURE = "T (°C)"
TIMES = (5, 10, 20, 40, 60, 90, 120, 240)
HOSTILE_TEXTS = (
    "Equilibrium adsorption capacity of the acid-washed biochar, determined by ICP-OES " * 3 + "(µg/m²)",
    "W" * 150,
    "=cmd|'/c calc'!A0 $x^{\n<script>\t_ΔH",
)


def make_figures(table, study=KINETIC_STUDY, equations=None, **study_keys):
    """Return the figures of `table` by title, their notes and the classical analysis."""
    dataset = make_dataset(table, study, **study_keys)
    analysis = fit_classical_models(dataset, equations)
    result = list_study_figures(dataset, analysis)
    return {figure.title: figure for figure in result.figures}, result.notes, analysis


def read_figure_csv(figure):
    return pd.read_csv(io.BytesIO(render_figure(figure.data).csv))


def make_curves(concentrations):
    table = pd.DataFrame(product(concentrations, TIMES), columns=[C0, TIME]).assign(**{DOSE: 2.0, "pH": 5.0})
    noise = np.random.default_rng(0).normal(1, 0.01, len(table))
    return table.assign(**{Q: compute_true_uptake(table) * noise})


def test_kinetic_lines_follow_from_the_csv_and_the_fitted_parameters():
    table = make_curves([25.0, 50.0, 100.0])
    figures, _, analysis = make_figures(table, equations="pso")
    plotted = read_figure_csv(figures["Adsorption kinetics"])

    assert set(plotted["panel"]) == {"a"}
    for c0, measured in table.groupby(C0):
        fit = analysis.table[analysis.table["experiment"].str.endswith(f"= {c0:g}")]
        qe, k = fit.set_index("parameter").loc[["qe", "k"], "value"]
        line = plotted[plotted["series"] == f"{C0} = {c0:g}: Pseudo-second-order"]
        assert (line[TIME].min(), line[TIME].max()) == (5, 240)
        assert line[Q].tolist() == pytest.approx((line[TIME] / (1 / (k * qe**2) + line[TIME] / qe)).tolist())
        points = plotted[plotted["series"] == f"{C0} = {c0:g}: measured"]
        assert points[[TIME, Q]].to_numpy() == pytest.approx(measured[[TIME, Q]].to_numpy())


def test_drawn_lines_are_those_of_the_csv():
    figures, _, _ = make_figures(make_curves([25.0, 50.0]))
    figure = figures["Adsorption kinetics"]
    (ax,) = draw_figure(figure.data).axes
    drawn = np.vstack([line.get_xydata() for line in ax.lines])
    assert drawn == pytest.approx(read_figure_csv(figure)[[TIME, Q]].to_numpy())


def test_weber_morris_segments_recover_two_stages():
    root_times = np.arange(1.0, 13)
    uptakes = np.minimum(4 * root_times, 17.5 + 0.5 * root_times)
    table = pd.DataFrame({TIME: root_times**2, Q: uptakes, C0: 100.0, DOSE: 1.0, "pH": 5.0})
    figures, _, _ = make_figures(table)
    plotted = figures["Weber–Morris intraparticle diffusion plot"].data.to_table()
    segments = plotted.loc[plotted["series"].str.startswith("segment"), ["√t (√min)", Q]]
    assert segments.to_numpy() == pytest.approx(np.array([[1, 4], [5, 20], [5, 20], [12, 23.5]]), rel=0.02)


def test_effect_has_the_mean_and_sd_of_uptake_and_removal_with_declared_units():
    table = pd.DataFrame({"m": [0.0998, 0.1002, 0.2, 0.4], "q": [10.0, 12.0, 8.0, 5.0]})
    study = {
        "roles": {"mass": "m", "volume": "50 mL", "c0": "50 mg/L"},
        "units": {"m": "g", "q": "mg/g"},
        "targets": {"q": {"quantity": "uptake"}},
        "tolerance": {"m": "2%"},
    }
    figures, _, _ = make_figures(table, study)
    figure = figures["Effect of the sorbent mass"]
    uptake, removal = (rows for _, rows in read_figure_csv(figure).groupby("series", sort=False))

    assert uptake["m (g)"].tolist() == pytest.approx([0.1, 0.2, 0.4])
    assert uptake[Q].tolist() == [11, 8, 5]
    assert uptake["q (mg/g), SD"].tolist() == pytest.approx([np.sqrt(2), np.nan, np.nan], nan_ok=True)
    assert uptake["replicates"].tolist() == [2, 1, 1]
    assert removal["Removal (%)"].tolist() == pytest.approx([(39.92 + 48.096) / 2, 64, 80])
    assert "volume = 50 mL" in figure.caption


def test_exact_duplicates_are_not_replicates():
    table = pd.DataFrame({"pH": [3, 3, 5, 5, 5, 7], "q": [4.0, 4.0, 10.0, 10.0, 12.0, 8.0]})
    study = {"roles": {"ph": "pH"}, "units": {"q": "mg/g"}, "targets": {"q": {"quantity": "uptake"}}}
    figures, _, _ = make_figures(table, study)
    points = read_figure_csv(figures["Effect of pH"])

    assert points[Q].tolist() == [4, 11, 8]
    assert points["replicates"].tolist() == [1, 2, 1]
    assert points["q (mg/g), SD"].tolist() == pytest.approx([np.nan, np.sqrt(2), np.nan], nan_ok=True)


def test_removal_without_a_dose_has_one_axis():
    table = pd.DataFrame({"pH": [2.0, 4.0, 6.0], E: [20.0, 70.0, 90.0]})
    figures, _, _ = make_figures(table, {"roles": {"ph": "pH"}, "targets": {E: {"quantity": "removal"}}})
    plotted = figures["Effect of pH"].data.to_table()
    assert plotted.drop(columns=["panel", "series"]).equals(table)


def test_isotherms_are_overlaid_by_temperature_and_van_t_hoff_has_the_true_slope():
    table = pd.DataFrame(product([20.0, 30.0, 40.0], [2.0, 5, 10, 20, 50, 100]), columns=[TEMPERATURE, "Ce"])
    affinity = 0.1 * np.exp(-20_000 / gas_constant * (1 / (table[TEMPERATURE] + 273.15) - 1 / 300))
    table[Q] = 50 * affinity * table["Ce"] / (1 + affinity * table["Ce"])
    table[Q] *= np.random.default_rng(0).normal(1, 1e-4, len(table))
    roles = {"ce": "Ce", "temperature": TEMPERATURE, "metal": "Pb"}
    figures, _, _ = make_figures(table, roles=roles, units={"Ce": "mg/L"})

    (panel,) = figures["Adsorption isotherms"].data.panels
    assert (panel.x_label, panel.legend_title) == ("Ce (mg/L)", TEMPERATURE)
    assert [series.legend_label for series in panel.series[:3]] == ["20", "30", "40"]
    line = figures["Van 't Hoff plot"].data.to_table().query("series == 'fitted'")
    slope, _ = np.polyfit(line["1000/T (1/K)"], line["ln K"], 1)
    assert slope == pytest.approx(-20 / gas_constant, rel=0.01)


def test_columns_have_breakthrough_curves_and_the_true_service_times():
    table = pd.DataFrame(product([4.0, 8.0, 12.0], np.arange(0.0, 400, 4)), columns=["Z (cm)", TIME])
    table["Ct/C0"] = 1 / (1 + np.exp(0.08 * (20 * table["Z (cm)"] - table[TIME])))
    roles = {"time": TIME, "bed_height": "Z (cm)", "c0": "100 mg/L", "flow": "8 mL/min"}
    figures, _, _ = make_figures(table, roles=roles, targets={"Ct/C0": {"quantity": "breakthrough"}})

    assert list(figures) == ["Breakthrough curves", "Bed depth service time (BDST) plot"]
    plotted = figures["Bed depth service time (BDST) plot"].data.to_table()
    line = plotted[plotted["series"] == "Ct/C0 = 0.1: fitted"]
    expected_times = 20 * line["Z (cm)"] - np.log(9) / 0.08
    assert line["Service time (min)"].tolist() == pytest.approx(expected_times.tolist(), abs=0.3)


def test_response_surface_is_the_least_squares_quadratic():
    def expand_terms(rows):
        columns = [np.ones(len(rows)), *rows[["pH", DOSE, C0]].to_numpy().T]
        return np.column_stack([a * b for index, a in enumerate(columns) for b in columns[index:]])

    table = make_central_composite()
    coefficients, *_ = np.linalg.lstsq(expand_terms(table), table[E])
    figures, _, _ = make_figures(table, DESIGNED_STUDY)

    for title in (f"Contours of {E}", f"Response surfaces of {E}"):
        plotted = figures[title].data.to_table().query("`panel title` == 'pH = 5'").assign(pH=5)
        surface = plotted[plotted["series"] == "surface"]
        assert surface[E].to_numpy() == pytest.approx(expand_terms(surface) @ coefficients)
        runs = plotted[plotted["series"] == "runs at these conditions"]
        assert sorted(runs[E]) == pytest.approx(sorted(table.loc[table["pH"] == 5, E]))


def test_many_sorbents_give_a_bounded_selection_and_a_note():
    curve = make_curves([50.0])
    tables = [
        curve.assign(sorbent=f"S{number}", **{Q: curve[Q] * (1 - number / 100)}) for number in range(40)
    ]
    figures, notes, _ = make_figures(pd.concat(tables), equations="pso", roles=ROLES | {"sorbent": "sorbent"})

    assert len(figures) == 2
    assert max(len(figure.data.panels) for figure in figures.values()) <= MAX_PANELS
    assert notes[0].startswith("Effect of the contact time: 4 of 40 series are drawn")
    assert notes[1].startswith("Adsorption kinetics: 6 of 40 curves are drawn")


def test_selection_prefers_large_series_of_different_materials():
    traits = [("A", "Pb"), ("A", "Pb"), ("B", "Cd"), ("C", "Zn")]
    assert select_diverse([12, 11, 8, 3], traits, max_count=2) == [0, 2]


def make_hostile_panels(text):
    x = np.array([1e-7, 2e-7, 3e-7])
    axis = np.linspace(1000.001, 1000.009, 5)
    values = -1e9 * np.add.outer(axis, axis)
    series = [Series(f"{index} {text}", x, x * 1e12 * index, color_index=index) for index in range(3)]
    removal = Series(text, x, [-12345.6, 0, 1], is_secondary=True)
    bars = Series(text, [-1e6, 1e6], [text, f"b {text}"], Mark.BARS)
    return [
        Panel(text, text, [*series, removal], title=text, secondary_label=text, legend_title=text),
        Panel(text, "", [bars], title=text),
        Panel(text, text, [Series("a", [text, "b", "c"], [1e-3, 1, 1e9])], is_y_log=True),
        Panel(text, text, title=text, grid=Grid(text, axis, axis, values)),
        Panel(text, text, title=text, grid=Grid(text, axis, axis, values, is_3d=True)),
    ]


def measure_texts(figure, monkeypatch):
    """Return each drawn text of `figure` with its bounding box in pixels."""
    boxes = []

    def record_text(text, renderer):
        if text.get_visible() and text.get_text():
            boxes.append((text, text.get_window_extent(renderer)))

    with monkeypatch.context() as patch, use_style():
        patch.setattr(Text, "draw", record_text)
        patch.setattr(BaselineText, "draw", record_text)
        FigureCanvasAgg(figure).draw()
    return boxes


@pytest.mark.parametrize("text", HOSTILE_TEXTS, ids=["sentence", "one word", "markup"])
@pytest.mark.parametrize(("column_count", "panel_count"), [(1, 5), (2, 5), (3, 3)])
def test_no_text_leaves_the_canvas_or_overlaps(text, column_count, panel_count, monkeypatch):
    figure = draw_figure(FigureData(make_hostile_panels(text)[:panel_count], column_count), is_simulated=True)
    boxes = measure_texts(figure, monkeypatch)

    assert len(boxes) > 30
    outside = [
        text for text, box in boxes if not all(figure.bbox.contains(*point) for point in box.corners())
    ]
    assert outside == []
    # The box of an oblique text is much larger than its glyphs.
    upright = [(text, box.padded(-1)) for text, box in boxes if text.get_rotation() in (0, 90)]
    assert [(a, b) for (a, a_box), (b, b_box) in combinations(upright, 2) if a_box.overlaps(b_box)] == []


def test_long_axis_label_keeps_its_unit():
    figure = draw_figure(FigureData([Panel("x", HOSTILE_TEXTS[0], [Series("a", [1], [2])])]))
    label_lines = [text.get_text() for text in figure.findobj(BaselineText) if text.get_rotation() == 90]
    assert label_lines[-1].endswith("(µg/m²)")


@pytest.mark.parametrize("is_log", [False, True])
def test_drawn_ticks_are_where_matplotlib_maps_their_values(is_log):
    series = [Series("a", [0.3, 70], [2, 900]), Series("b", [1, 50], [10, 80], is_secondary=True)]
    panel = Panel("x", "y", series, is_x_log=is_log, is_y_log=is_log, secondary_label="z")
    figure = draw_figure(FigureData([panel]))
    ax, secondary_ax = figure.axes
    tick_lines = [line for line in figure.artists if isinstance(line, Line2D)][:3]
    labels = iter(
        float(text.get_text()) for text in figure.findobj(BaselineText) if text.get_text()[0].isdigit()
    )

    for line, axes, dimension in zip(tick_lines, [ax, ax, secondary_ax], [0, 1, 1], strict=True):
        pixels = line.get_transform().transform(line.get_xydata())
        values = axes.transData.inverted().transform(pixels)[:, dimension]
        assert len(values) > 2
        assert values == pytest.approx([next(labels) for _ in values], abs=1e-9)


@pytest.mark.parametrize(
    "values", [[0, 0], [5, 5], [1e-9, 3e-9], [1000.001, 1000.002], [-2e7, 9e7], [0.1, 0.7], [np.nan, 3]]
)
def test_tick_labels_state_their_positions(values):
    scale = make_numeric_scale(values)
    assert len(scale.ticks) > 1
    stated = [float(label.replace("−", "-")) for label in scale.labels]
    assert stated == pytest.approx(scale.ticks, rel=1e-12, abs=1e-20)


@pytest.mark.parametrize(("panel_count", "millimetres"), [(1, 90), (2, 190)])
def test_figure_has_a_journal_column_width(panel_count, millimetres):
    rendered = render_figure(FigureData([Panel("x", "y", [Series("a", [1], [2])])] * panel_count))
    assert Image.open(io.BytesIO(rendered.png)).width / 300 * 25.4 == pytest.approx(millimetres, abs=0.1)
    assert (b"(b)" in rendered.svg) == (panel_count > 1)


@pytest.mark.parametrize("rotation", [0, 90, 30])
@pytest.mark.parametrize("text", ["Dose (g/L) = 0.5  in µg", "q − $x^{", "אב גד 12"])
def test_cached_word_outlines_cover_the_pixels_of_matplotlib_text(text, rotation):
    figure = Figure(figsize=(2, 2))
    expected_png = io.BytesIO()
    with use_style():
        figure.text(0.2, 0.2, text, rotation=rotation)
        figure.savefig(expected_png, dpi=300)
        images = [rasterize_figure(figure, 300), Image.open(expected_png)]
    darkness, expected = (gaussian_filter(255.0 - np.asarray(image.convert("L")), 1.5) for image in images)
    assert np.abs(darkness - expected).sum() < 0.15 * expected.sum()


def test_svg_text_is_editable_and_has_a_fallback_font():
    svg = ElementTree.fromstring(render_figure(FigureData([Panel("<b>&", "y", [Series("a", [1], [2])])])).svg)
    (label,) = [element for element in svg.iterfind(".//{*}text") if element.text == "<b>&"]
    assert "'Verdana', sans-serif" in label.get("style")


def test_csv_keeps_symbols_escapes_formulas_and_labels_simulated_data():
    data = FigureData([Panel("series", "ΔG (µJ/m²)", [Series("=cmd()", [1], [-2.5])])])
    rendered = render_figure(data, is_simulated=True)
    assert rendered.csv.decode() == "\ufeffpanel,series,series_,ΔG (µJ/m²),data\na,'=cmd(),1,-2.5,simulated\n"
    assert b"Simulated data" in rendered.svg
    assert b"Simulated data" not in render_figure(data).svg


def test_svg_is_valid_xml_with_control_characters_and_markup():
    rendered = render_figure(FigureData([Panel("a\x13b --> <c>", "y\x0b", [Series("a", [1], [2])])]))
    assert ElementTree.fromstring(rendered.svg).tag.endswith("svg")
    assert not rendered.missing_characters


def test_figure_directory_does_not_replace_a_directory_of_the_user():
    Path("figures").mkdir()
    Path("figures/captions.txt").write_text("text")
    with pytest.raises(ValueError, match="not made by sorbflow"):
        write_figure_directory([], Path("figures"), is_simulated=False)


def test_figure_directory_drops_stale_figures_and_keeps_the_users_files():
    figures, _, _ = make_figures(make_curves([50.0]), equations="pso")
    directory = Path("figures")
    write_figure_directory([figures["Effect of the contact time"]], directory, is_simulated=False)
    (directory / "mine.txt").write_text("text")
    write_figure_directory([figures["Adsorption kinetics"]], directory, is_simulated=False)

    expected_names = {f"adsorption_kinetics.{suffix}" for suffix in ("svg", "png", "csv")}
    assert {path.name for path in directory.glob("[!.]*")} == expected_names | {"captions.txt", "mine.txt"}
    assert "Adsorption kinetics. Symbols are measured." in (directory / "captions.txt").read_text("utf-8")
