import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from icsl_stream.models.networks.sequence.encoding import Encoding, members

quick = settings(max_examples=60, deadline=None, derandomize=True)
tables = given(st.integers(0, 999), st.integers(1, 40), st.integers(1, 60), st.integers(1, 20))


def messy_table(seed, rows, columns, levels):
    """Twice `rows`: a context, then queries. Every other column is text."""
    random = np.random.default_rng(seed)
    x = random.integers(levels, size=(2 * rows, columns)).astype(float)
    x[random.random(x.shape) < random.choice([0, 0.2, 1], columns)] = np.nan
    return x, list(range(0, columns, 2))


@quick
@tables
def test_renumbering_the_categories_changes_no_input(seed, rows, columns, levels):
    x, text = messy_table(seed, rows, columns, levels)
    renumbered, random = x.copy(), np.random.default_rng(seed)
    for column in text:
        codes = np.append(random.choice(2**32, levels, replace=False), np.nan)
        renumbered[:, column] = codes[np.nan_to_num(x[:, column], nan=-1).astype(int)]
    first, second = (Encoding(each[:rows], text)(each) for each in (x, renumbered))
    assert np.array_equal(first, second)


@quick
@tables
def test_inputs_are_bounded_and_depend_on_no_other_query(seed, rows, columns, levels):
    x, text = messy_table(seed, rows, columns, levels)
    encoding = Encoding(x[:rows], text)
    x[-1] = 1e15
    inputs = encoding(x)
    assert (np.abs(inputs) < 7).all()
    assert not inputs[:, encoding.width :].any()
    assert np.array_equal(inputs[-2:-1], encoding(x[-2:-1]))


def test_units_and_one_wild_value_do_not_flatten_a_column():
    x = np.random.default_rng(0).normal(size=(200, 1))
    other = 1e9 + 1e-3 * x
    other[0] = 1e14
    assert np.abs(Encoding(x)(x) - Encoding(other)(other))[1:].max() < 0.1


def test_a_gap_differs_from_the_mean_and_from_every_category():
    x = np.array([[1, 7], [3, 7], [np.nan, 8], [np.nan, 8], [2, np.nan], [2, np.nan]])
    queries = np.array([[2, 7], [np.nan, 7], [2, 8], [2, np.nan], [2, 9]])
    assert len(np.unique(Encoding(x, [1])(queries), axis=0)) == len(queries)


def test_members_reorder_what_is_in_use_and_rows_only_where_allowed():
    for shuffles in (False, True):
        ensemble = members(6, width=9, classes=3, rows=20, shuffles_rows=shuffles)
        assert len({tuple(each.features) for each in ensemble}) == 6
        assert len({tuple(each.rows) for each in ensemble}) == (6 if shuffles else 1)
        for each in ensemble:
            assert sorted(each.features[:9]) == list(range(9))
        places = np.sort([each.classes for each in ensemble], 0)
        assert (places.T == [0, 0, 1, 1, 2, 2]).all()
