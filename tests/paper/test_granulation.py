import numpy as np
import pytest
from reference_data import scaled
from scipy.spatial.distance import cdist

from everselect.errors import InputError
from everselect.geometry.balls import Balls
from everselect.methods.published.gbnrs import Granulator, Granules, place
from everselect.methods.published.method import Loss


def build(points, labels, purity=1.0, threshold=None, seed=0):
    return Granulator(purity, threshold, 2, seed).build(np.array(points, float), np.array(labels))


def by_label(granules):
    balls = granules.balls(np.ones(len(granules.points)))
    return Balls._make(part[np.argsort(balls.labels)] for part in balls)


def test_equations_2_to_4_give_the_mean_the_farthest_member_and_the_neighbourhood():
    points = np.array([[0, 0], [0, 1], [0, 5], [100, 0], [106, 8]])
    granules = build(points, [0, 0, 0, 1, 1])
    balls = by_label(granules)
    assert balls.centers.tolist() == [[0, 2], [103, 4]]
    assert balls.radii.tolist() == [3, 5]
    assert balls.sizes.tolist() == [3, 2]
    held, ratios = place(points, balls)
    assert held.tolist() == [0, 0, 0, 1, 1]
    assert ratios == pytest.approx([2 / 3, 1 / 3, 1, 1, 1])
    assert ratios.max() <= 1


def test_equations_5_to_7_keep_the_centres_of_pure_balls_alone():
    # The three rows at 100 are of both classes, and the lone row at 1000 is noise.
    points, labels = [[0], [2], [10], [12], [100], [100], [100], [1000]], [0, 0, 1, 1, 0, 1, 0, 1]
    granules = build(points, labels)
    assert granules.rows.tolist() == [0, 1, 2, 3]
    assert by_label(granules).centers.tolist() == [[1], [11]]


def test_equation_8_holds_without_the_idle_axis_only():
    granules = build([[0, 0], [0, 1], [9, 0], [9, 1]], [0, 0, 1, 1])
    assert by_label(granules.narrow(np.array([0]))).centers.tolist() == [[0], [9]]
    assert granules.narrow(np.array([1])) == Loss(0.5, ((0, 1),))


def test_equations_10_and_11_settle_an_overlap_by_distance_over_radius():
    balls = Balls(np.array([[0.0], [3.0], [20.0]]), np.array([1.0, 4.0, 0.0]), np.arange(3), np.ones(3))
    held, ratios = place(np.array([[0.5], [0.9], [7], [7.01], [20], [20.001]]), balls)
    assert held[ratios <= 1].tolist() == [0, 1, 1, 2]
    assert (ratios > 1).tolist() == [False, False, False, True, False, True]


def test_place_matches_the_formula():
    rng = np.random.default_rng(0)
    points, balls = rng.random((1500, 7)), Balls(rng.random((40, 7)), 0.1 + rng.random(40), np.arange(40), np.ones(40))
    expected = cdist(points, balls.centers) / balls.radii
    held, ratios = place(points, balls)
    assert held.tolist() == expected.argmin(axis=1).tolist()
    assert ratios == pytest.approx(expected.min(axis=1))


@pytest.mark.parametrize("purity", [0.65, 1.0])
@pytest.mark.parametrize("lone_row", [[50, 50], [0, 0]])
def test_a_class_of_one_row_keeps_a_ball(purity, lone_row):
    balls = by_label(
        build([[0, 0]] * 3 + [lone_row] + [[0, 0]] * 3 + [[9, 9]] * 6, [0] * 3 + [2] + [0] * 3 + [1] * 6, purity)
    )
    assert balls.labels.tolist() == [0, 1, 2]
    assert balls.centers[2].tolist() == lone_row


def test_a_column_stays_if_no_pure_ball_is_left_without_it():
    points, labels = [[0, 0], [0, 0], [1, 0], [1, 0]], [0, 0, 1, 1]
    assert isinstance(build(points, labels, threshold=0.5).narrow(np.array([1])), Loss)
    assert isinstance(build(points, labels, threshold=0.5).narrow(np.array([0])), Granules)


def test_first_balls_are_as_many_as_the_authors_find():
    for name, (fewest, most) in {"iris": (6, 15), "wine": (9, 20)}.items():
        assert fewest <= np.median([build(*scaled(name), seed=seed).groups.max() + 1 for seed in range(10)]) <= most


@pytest.mark.parametrize("settings", [(1.1, None, 2), (1, 0, 2), (1, 1.5, 2), (1, None, 0), (1, None, 2.5)])
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError, match="Give a"):
        Granulator(*settings, seed=0)
