import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import jaxnn

LINE, SQUARE = jaxnn.Box(-1, 1), jaxnn.Box([0, 0], [1, 1])
VEE = jaxnn.ShallowNetwork([[1], [-1]], [-0.25, 0.25], [2, 2], jaxnn.ReLU(), scale=2)
# Kinks at x = 0.75 and y = 0.4, one outside the square, and a spare slot.
CROSS = jaxnn.ShallowNetwork(
    [[1, 0], [0, 2], [1, 1], [1, 1]], [-0.5, 0.1, 9, 0], [1, 1, 1, 0], jaxnn.ReLU(), 0.5, [0.5, 2]
)
CORNER = jaxnn.Mesh([[0, 0], [1, 0], [0, 1]], [[0, 2, 1]])


@pytest.fixture
def ax():
    figure = Figure(dpi=30)
    yield figure.subplots()
    figure.draw_without_rendering()


def test_a_1d_fit_shows_the_network_its_target_and_its_kinks(ax):
    assert jaxnn.plot_fit(VEE, LINE, target=lambda x: x[0] ** 2, ax=ax) is ax
    (x, network), (_, target) = (line.get_data() for line in ax.lines)
    np.testing.assert_allclose([network, target], [np.abs(x - 0.5), x**2], atol=1e-15)
    assert (x[0], x[-1]) == (-1, 1)
    marks = jaxnn.plot_kinks(VEE, LINE, ax=ax).collections[0].get_segments()
    assert [mark[0, 0] for mark in marks] == [0.5, 0.5]


def test_a_1d_error_has_the_sign_of_f_minus_network(ax):
    x, gap = jaxnn.plot_error(lambda x: 1.0, VEE, LINE, ax=ax).lines[-1].get_data()
    np.testing.assert_allclose(gap, 1 - np.abs(x - 0.5), atol=1e-15)


@pytest.mark.parametrize(
    ("domain", "extremes"),
    [(SQUARE, (0, 2)), (jaxnn.Ball([0, 0], 2**0.5), (-2, 2)), (CORNER, (0, 1))],
)
def test_a_2d_fit_covers_the_domain_and_no_more(ax, domain, extremes):
    both = lambda x: jnp.array([7, x[0] + x[1]])
    filled = jaxnn.plot_fit(both, domain, output=1, ax=ax).collections[0]
    np.testing.assert_allclose([filled.zmin, filled.zmax], extremes, atol=1e-3)


def test_a_2d_error_has_symmetric_colours_even_if_it_is_zero(ax):
    for shift in (0, 1e-3):
        jaxnn.plot_error(lambda x, shift=shift: CROSS(x) + shift, CROSS, SQUARE, ax=ax)
        assert ax.collections[-1].levels[0] == -ax.collections[-1].levels[-1] != 0
    assert ax.collections[-1].zmax == pytest.approx(1e-3)


def test_kinks_lie_where_the_neurons_switch_on(ax):
    upright, level = jaxnn.plot_kinks(CROSS, SQUARE, ax=ax).collections[0].get_segments()
    np.testing.assert_allclose([upright[:, 0], level[:, 1]], [[0.75] * 2, [0.4] * 2])
    assert upright[:, 1].min() <= 0 and upright[:, 1].max() >= 1


def test_regions_have_one_colour_each_and_borders_only_between_them(ax):
    colours, borders = jaxnn.plot_regions(CROSS, SQUARE, ax=ax).collections
    assert len(np.unique(colours.get_array())) == 4
    ends = np.array(borders.get_segments())
    assert np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1).sum() == pytest.approx(4 + 2)


def test_a_1d_mesh_is_drawn_in_order_with_its_gaps(ax):
    mesh = jaxnn.Mesh([[1], [0], [3], [2]], [[2, 3], [0, 1]])
    x, y = jaxnn.plot_mesh(mesh, [10, 0, 30, 20], ax=ax).lines[0].get_data()
    np.testing.assert_array_equal([10 * x, y], [[0, 10, np.nan, 20, 30]] * 2)


def slope(line):
    return np.polyfit(*np.log(line.get_data()), 1)[0]


def test_convergence_has_the_theoretical_slope(ax):
    solution = jaxnn.approximate(lambda x: jnp.sin(x @ x), SQUARE, jaxnn.ReLU(2), neurons=64)
    errors, theory = jaxnn.plot_convergence(solution, ax=ax).lines
    np.testing.assert_array_equal(errors.get_ydata(), solution.history.error)
    assert slope(theory) == pytest.approx(-1.75)
    assert len(jaxnn.plot_convergence(solution, rate=False, ax=ax).lines) == 3
    study = jaxnn.convergence_study(lambda n, key: 1 / n**2, [2, 4, 8], theory=0.5)
    jaxnn.plot_convergence(study, ax=ax)
    jaxnn.plot_convergence(([1, 2, 4], [1, 0.5, 0]), rate=3, ax=ax)
    assert list(map(slope, ax.lines[3:])) == pytest.approx([-2, -0.5, -1, -3])


def test_frequencies_are_in_the_units_of_x(ax):
    waves = jaxnn.ShallowNetwork([[2, 3], [9, 9]], [0, 0], [1, 0], jaxnn.Cosine(), scale=[4, 0.5])
    assert jaxnn.plot_frequencies(waves, ax=ax).collections[0].get_offsets().tolist() == [[0.5, 6]]


def test_a_long_history_is_averaged(ax):
    history = jaxnn.TrainingHistory(1.0 + np.arange(2001), np.array([5, 9]), np.array([np.nan, 2]))
    training, validation = jaxnn.plot_history(history, ax=ax).lines
    steps, loss = training.get_data()
    assert len(steps) <= 500
    np.testing.assert_allclose(loss, steps + 1)
    assert validation.get_xydata().tolist() == [[9, 2]]


def test_without_axes_a_plot_gets_a_new_figure():
    plt.switch_backend("Agg")
    first, second = jaxnn.plot_mesh(CORNER), jaxnn.plot_mesh(CORNER, [0, 1, 2])
    assert first.figure is not second.figure
    plt.close("all")


def test_what_cannot_be_drawn_is_refused(ax):
    with pytest.raises(ValueError, match="dimension 3: plot a slice"):
        jaxnn.plot_fit(jnp.sum, jaxnn.Box([0, 0, 0], 1), ax=ax)
    with pytest.raises(ValueError, match="2 inputs, but the domain has dimension 1"):
        jaxnn.plot_kinks(CROSS, LINE, ax=ax)
    with pytest.raises(ValueError, match="output is 1"):
        jaxnn.plot_fit(VEE, LINE, output=1, ax=ax)
    with pytest.raises(ValueError, match="f has 2 outputs"):
        jaxnn.plot_error(lambda x: jnp.ones(2), VEE, LINE, ax=ax)
    with pytest.raises(TypeError, match="one matplotlib Axes"):
        jaxnn.plot_mesh(CORNER, ax=[ax])
    with pytest.raises(TypeError, match="a Solution, a Study or a pair"):
        jaxnn.plot_convergence(VEE, ax=ax)
