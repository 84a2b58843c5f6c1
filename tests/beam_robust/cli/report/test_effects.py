"""The curves, the band and the seasons in the report of a real run."""

import contextlib
from datetime import timedelta

import numpy as np
import pytest

from beam_robust.cli.report.effects import MAX_CURVES
from tests.beam_robust.cli.command import START, run, save
from tests.beam_robust.cli.report.pages import HOSTILE, Page
from tests.beam_robust.cli.report.test_browser import BROWSER, browse

HOURS = 3000
STOPS = range(2500, 2505)


def power_at(wind):
    return 1000 / (1 + np.exp(8 - np.asarray(wind)))


def turbine(key="a", hours=HOURS):
    """Its noise grows with its power, and it stands still for five hours of strong wind."""
    rng = np.random.default_rng(0)
    wind = rng.uniform(0, 16, hours)
    stopped = np.isin(np.arange(hours), STOPS)
    wind[stopped] = rng.uniform(11, 14, stopped.sum())
    power = np.where(stopped, 0, rng.normal(power_at(wind), 2 + 0.04 * power_at(wind)))
    return [
        {"id": key, "time": START + timedelta(hours=hour), "wind": w, "power": p}
        for hour, (w, p) in enumerate(zip(wind.tolist(), power.tolist(), strict=True))
    ]


def office():
    """Busiest at 06:00 UTC, which is 15:00 in Tokyo, where it is quieter at weekends."""
    rng, rows = np.random.default_rng(0), []
    for hour in range(HOURS):
        load = 10 * np.sin(2 * np.pi * hour / 24) - 8 * ((hour + 9) // 24 % 7 >= 5) + rng.normal()
        rows.append({"time": START + timedelta(hours=hour), "power": load})
    return rows


def page_of(folder, rows, options):
    with contextlib.chdir(folder):
        save(rows)
        run(f"learn farm.csv --time time --target power {options}")
    return Page((folder / "out" / "report.html").read_text("utf-8"))


@pytest.fixture(scope="module")
def curve(tmp_path_factory):
    [effects] = page_of(tmp_path_factory.mktemp("run"), turbine(), "--features wind").data[
        "effects"
    ]
    [curve] = effects["curves"]
    return curve


def test_the_curve_is_the_turbines(curve):
    assert (curve["feature"], curve["in_use"]) == ("wind", True)
    winds = [2, 6, 8, 10, 14]
    assert np.interp(winds, curve["at"], curve["value"]) == pytest.approx(power_at(winds), abs=40)


def test_the_band_is_narrow_where_the_noise_is(curve):
    calm, windy = np.interp([2, 14], curve["at"], np.subtract(curve["upper"], curve["lower"]))
    assert 0 < calm < windy / 4
    assert windy == pytest.approx(2 * 1.96 * 42, rel=0.3)


def test_the_stops_are_flagged_at_their_wind(curve):
    stops = [x for x, y in zip(*curve["flagged"].values(), strict=True) if y == 0]
    rows = turbine()
    assert sorted(stops) == pytest.approx(sorted(rows[hour]["wind"] for hour in STOPS), abs=0.01)
    assert len(curve["learned"]["x"]) > 900


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda power, i: power * (1 - i / 9000), id="wear"),
        pytest.param(lambda power, i: power - 300 * (5200 <= i < 5700), id="a shift that is over"),
        pytest.param(lambda power, i: power - 300 * (i >= 5600), id="a shift that lasts"),
        pytest.param(lambda power, i: power / (1 + (5200 <= i < 5700)), id="halved for a time"),
        pytest.param(lambda power, i: power / (1 + (i >= 5600)), id="halved for good"),
    ],
)
def test_the_dots_are_of_the_period_that_the_curve_is(tmp_path, change):
    rows = [row | {"power": change(row["power"], i)} for i, row in enumerate(turbine(hours=6000))]
    [curve] = page_of(tmp_path, rows, "--features wind").data["effects"][0]["curves"]
    x, y = curve["learned"].values()
    lower, upper = (np.interp(x, curve["at"], curve[end]) for end in ("lower", "upper"))
    assert np.mean((lower <= y) & (y <= upper)) > 0.85


def test_a_forecasters_seasons_are_drawn_on_its_clock(tmp_path):
    page = page_of(tmp_path, office(), "--timezone Asia/Tokyo --horizon 24")
    seasons = {each["period"]: each for each in page.data["effects"][0]["seasons"]}
    week = seasons[7 * 86400]
    at, values = np.array(week["at"]), np.array(week["value"])
    assert at[values.argmax()] / 3600 % 24 == pytest.approx(15, abs=1.5)
    assert values[at < 5 * 86400].mean() - values[at >= 5 * 86400].mean() == pytest.approx(8, abs=2)
    if BROWSER:
        steps = """
            seen.ranges = [byId("series").layout.xaxis.range];
            seen.legend = texts("#series .legendtext");
            byId("all").click();
            await pause();
            seen.ranges.push(byId("series").layout.xaxis.range);
        """
        seen = browse(page, tmp_path, steps)
        assert "forecast" in seen["legend"]
        opened, whole = np.array(seen["ranges"], "datetime64[ms]")
        last = np.datetime64(page.data["series"][0]["time"][-1], "ms")
        assert ((opened - last) / np.timedelta64(1, "h")).tolist() == [-72, 24]
        assert whole[0] <= np.datetime64("2024-01-01") and whole[1] >= opened[1]


def test_other_features_effects_are_taken_out_of_the_dots(tmp_path):
    rng = np.random.default_rng(1)
    rows = [row | {"site": "ab"[i % 2], "temp": rng.normal()} for i, row in enumerate(turbine())]
    rows = [row | {"power": row["power"] + 500 * row["temp"]} for row in rows]
    [effects] = page_of(tmp_path, rows, "--features site,temp,wind").data["effects"]
    curves = {curve["feature"]: curve for curve in effects["curves"]}
    assert curves.keys() == {"temp", "wind"}
    x, y = map(np.array, curves["wind"]["learned"].values())
    assert np.std(y - power_at(x)) < 100


def test_seasons_are_drawn_on_the_models_clock(tmp_path):
    page = page_of(tmp_path, office(), "--lags 0 --timezone Asia/Tokyo")
    [effects] = page.data["effects"]
    day, week = effects["seasons"]
    assert (day["period"], week["period"], effects["curves"]) == (86400, 7 * 86400, [])
    assert day["in_use"] and week["in_use"]
    assert day["at"][np.argmax(day["value"])] / 3600 == pytest.approx(15, abs=1.5)
    weekend = np.array(week["at"]) >= 5 * 86400
    values = np.array(week["value"])
    assert values[~weekend].mean() - values[weekend].mean() == pytest.approx(8, abs=2)
    assert "The clock is Asia/Tokyo" in page.html


def test_a_classifiers_curve_is_a_probability(tmp_path):
    rng = np.random.default_rng(1)
    rows = [row | {"power": abs(row["wind"] - 8) + rng.normal() < 4} for row in turbine()]
    page = page_of(tmp_path, rows, "--features wind --classify")
    [curve] = page.data["effects"][0]["curves"]
    low, middle, high = np.interp([1, 8, 15], curve["at"], curve["value"])
    assert 0 <= max(low, high) < 0.2 and 0.8 < middle <= 1
    assert set(curve["lower"]) == set(page.data["series"][0]["lower"]) == {None}


def test_a_linear_run_has_a_band_and_nothing_else_to_draw(tmp_path):
    page = page_of(tmp_path, turbine(hours=100), "--features wind --no-curves --no-seasons")
    assert "effects" not in page.data and "effects" not in page.tables
    [series] = page.data["series"]
    assert series["lower"][0] is None
    assert series["lower"][-1] < series["expected"][-1] < series["upper"][-1]


@pytest.mark.parametrize(
    "change",
    [{"wind": 5.0}, {"wind": ""}, {"power": 0.0}, {"time": START, "power": 1.0}],
    ids=["a constant feature", "no feature", "a constant target", "one time and one target"],
)
def test_a_degenerate_run_has_a_page(tmp_path, change):
    rows = [row | change for row in turbine(hours=400)]
    assert len(page_of(tmp_path, rows, "--features wind").data["effects"]) == 1


def test_many_keys_and_features_fit_in_ten_megabytes(tmp_path):
    rng, names = np.random.default_rng(0), [f"x{index}" for index in range(MAX_CURVES + 2)]
    rows = []
    for key in range(120):
        X = rng.uniform(-2, 2, size=(500, len(names)))
        y = (X**2).sum(axis=1) + rng.normal(size=500) * (1 if key < 100 else 5)
        y[450] += 1e4 * (key < 100)
        rows += [
            {"id": key, "time": START + timedelta(hours=hour), "power": y[hour]}
            | dict(zip(names, x, strict=True))
            for hour, x in enumerate(X.round(4).tolist())
        ]
    page = page_of(tmp_path, rows, f"--key id --features {','.join(names)}")
    assert len(page.html.encode()) < 10e6
    assert len(page.data["effects"]) > 100
    effects = page.data["effects"][0]
    assert (len(effects["curves"]), effects["n_curves"]) == (MAX_CURVES, len(names))


@pytest.mark.skipif(not BROWSER, reason="needs Chromium on the PATH")
def test_the_page_draws_the_picked_keys_effects(tmp_path):
    name = HOSTILE[0]
    rows = turbine(HOSTILE[1]) + turbine("short", hours=2)
    rows = [{name if field == "wind" else field: row[field] for field in row} for row in rows]
    seen = browse(
        page_of(tmp_path, rows, f'--key id --features "{name}"'),
        tmp_path,
        """
        seen.whose = byId("whose").textContent;
        seen.captions = texts("#effects figcaption b");
        seen.axis = texts("#curves .xtitle");
        seen.legend = texts("#curves .legendtext");
        seen.bands = ["series", "curves"].map((id) =>
          all(`#${id} .scatterlayer .js-fill`).filter((fill) => fill.getBBox().height > 0).length);
        seen.ticks = texts("#seasons .xtick text");
        seen.lines = all("#seasons .js-line").length;
        byId("key").value = "short";
        byId("key").dispatchEvent(new Event("change"));
        await pause();
        seen.next = [texts("#whose")[0], all("#effects figure").length, byId("too-few").hidden];
        """,
    )
    assert seen["whose"] == HOSTILE[1]
    assert seen["captions"] == [name, "The day", "The week"]
    assert seen["axis"][0][:30] == name[:30]
    assert sorted(seen["legend"]) == ["95% interval", "curve", "flagged", "learned"]
    assert seen["bands"] == [1, 1]
    assert {"06:00", "Mon", "Sun"} <= set(seen["ticks"])
    assert seen["lines"] == 2
    assert seen["next"] == ["short", 0, False]
