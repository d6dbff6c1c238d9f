"""Missing values, categories, curves, interventions and non-normal noise."""

import io
import itertools
import json

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from scipy.signal import lfilter
from scipy.special import gammaln
from scipy.stats import chi2_contingency

import nx_community_dag as ncd
from nx_community_dag.dag._data.standardized import standardize_data
from nx_community_dag.dag._inference.contingency import compute_contingency_pvalue
from nx_community_dag.dag._model.family_score import evaluate_family, make_workspace
from tests import datasets

from .models import count_skeleton_errors, get_oriented_edges, get_significant_skeleton
from .table_cases import (
    measure_findings,
    simulate_categories,
    simulate_interventions,
    simulate_kind,
)
from .violations import simulate_violation


def make_survey(row_count=600):
    """Return region -> income <- age, income -> owner, income -> rating, with missing values."""
    rng = np.random.default_rng(0)
    region, age = rng.integers(3, size=row_count), rng.normal(45, 10, row_count)
    income = np.array([0, 12, 5])[region] + 0.5 * age + rng.normal(0, 5, row_count)
    score = (income - income.mean()) / income.std()
    frame = pd.DataFrame(
        {
            "region": np.array(["north", "south", "west"])[region],
            "age": age.round(),
            "income": income.round(2),
            "owner": np.where(score + rng.normal(size=row_count) > 0, "yes", "no"),
            "rating": np.digitize(score + rng.normal(size=row_count), [-1.5, -0.5, 0.5, 1.5]),
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.05)


SURVEY = make_survey()
SURVEY_EDGES = [("region", "income"), ("age", "income"), ("income", "owner"), ("income", "rating")]
SURVEY_TIERS = [{"region", "age"}, {"income"}, {"owner", "rating"}]


def get_pairs(edges):
    return set(map(frozenset, edges))


@pytest.mark.parametrize(
    "kind", ["missing completely at random", "missing at random", "ratings", "non-monotone"]
)
def test_false_edges_are_rare_and_most_true_edges_are_kept(kind):
    cases = [simulate_kind(kind, seed) for seed in range(15)]
    runs = [(truth, ncd.learn_dag(frame)) for truth, frame in cases]
    error_rate, power, _, backwards = measure_findings(runs)
    assert error_rate <= 2 / 15
    assert power >= 0.75
    assert backwards <= 0.02


@pytest.mark.parametrize("missing_fraction", [0, 0.15])
@pytest.mark.parametrize("numeric_fraction", [0, 0.5])
def test_the_same_holds_with_categories(numeric_fraction, missing_fraction):
    runs = []
    for seed in range(12):
        truth, frame = simulate_categories(seed, numeric_fraction=numeric_fraction)
        is_missing = np.random.default_rng(seed).random(frame.shape) < missing_fraction
        runs.append((truth, ncd.learn_dag(frame.mask(is_missing))))
    error_rate, power, _, backwards = measure_findings(runs)
    assert error_rate <= 2 / 12
    assert power >= 0.7
    assert backwards <= 0.02


def test_missingness_that_depends_on_a_common_effect_creates_no_edge():
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 5000))
    frame = pd.DataFrame(
        {"a": np.where(a + b + noise > 0.5, np.nan, a), "b": b, "c": a + b + noise}
    )
    assert frame.dropna()["a"].corr(frame["b"]) < -0.15  # complete rows would mislead
    dag = ncd.learn_dag(frame)
    assert get_pairs(get_significant_skeleton(dag).edges) == get_pairs(["ac", "bc"])
    assert ncd.fit_dag([("a", "c"), ("b", "c")], frame)["a"]["c"]["weight"] == pytest.approx(
        1, abs=0.06
    )


def test_a_table_without_a_complete_row():
    truth, frame = simulate_kind("normal", 0)
    frame = frame.mask(np.arange(len(frame))[:, None] % 12 == np.arange(12))
    dag = ncd.learn_dag(frame)
    assert dag.graph["n_samples"] == len(frame)
    assert count_skeleton_errors(truth, dag) <= 1


def test_a_likert_chain_has_no_shortcut():
    latent = pd.DataFrame(ncd.sample_dag(nx.path_graph(5, nx.DiGraph), 5000, seed=0))
    frame = (latent / latent.std()).apply(
        lambda column: np.digitize(column, [-1.5, -0.5, 0.5, 1.5])
    )
    skeleton = get_significant_skeleton(ncd.learn_dag(frame))
    assert get_pairs(skeleton.edges) == get_pairs(nx.path_graph(5).edges)


def test_published_categorical_networks():
    errors = [
        count_skeleton_errors(
            datasets.load_true_dag(name),
            ncd.learn_dag(datasets.read_csv(f"tables/{name}/data.csv.gz")),
        )
        for name in ("child", "alarm", "insurance")
    ]
    assert sum(errors) <= 16


@pytest.mark.parametrize("name", ["auto_mpg", "forest_fires", "nhefs", "pima", "infarction"])
def test_real_tables_run_as_they_are_read(name):
    frame = datasets.read_csv(f"tables/{name}/data.csv")
    dag = ncd.learn_dag(frame)
    assert list(dag) == list(frame)
    assert dag.graph["n_samples"] == len(frame)
    assert get_significant_skeleton(dag).edges


@pytest.mark.parametrize(("parent_count", "level_count"), [(1, 2), (2, 3), (4, 4)])
def test_the_table_score_is_the_bdeu_evidence(parent_count, level_count):
    codes = np.random.default_rng(0).integers(level_count, size=(777, parent_count + 1))
    data = standardize_data(pd.DataFrame(codes).astype("category"), None, True).search_data
    child, *parents = (data.index_by_name[name] for name in range(parent_count + 1))

    def compute_evidence(columns):
        table = np.zeros((level_count,) * len(columns))
        np.add.at(table, tuple(codes[:, columns].T), 1)
        table = table.reshape(level_count, -1)
        cell_prior, row_prior = 1 / table.size, 1 / table.shape[1]
        cells = gammaln(table + cell_prior) - gammaln(cell_prior)
        return cells.sum() - (gammaln(table.sum(axis=0) + row_prior) - gammaln(row_prior)).sum()

    gain = compute_evidence(list(range(parent_count + 1))) - compute_evidence([0])
    score = evaluate_family(data.blocks, make_workspace(data.blocks), child, np.array(parents))
    assert score == pytest.approx(-2 * gain - parent_count * np.log(777))


def test_the_contingency_test_is_the_g_test_and_holds_its_level_in_sparse_tables():
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=(2, 3000))
    expected = chi2_contingency(pd.crosstab(*codes), lambda_="log-likelihood").pvalue
    assert compute_contingency_pvalue(codes, np.array([3, 3])) == pytest.approx(expected, rel=0.01)
    tables = rng.choice(4, size=(400, 5, 500), p=[0.6, 0.25, 0.1, 0.05])
    pvalues = np.array([compute_contingency_pvalue(codes, np.full(5, 4)) for codes in tables])
    assert 0.005 < np.mean(pvalues < 0.05) < 0.07


def test_edge_attributes_agree_with_statsmodels():
    frame = SURVEY.dropna()
    dag = ncd.fit_dag(SURVEY_EDGES, frame, relations="linear")
    fit, reduced = (smf.ols(f"income ~ age{terms}", frame).fit() for terms in (" + region", ""))
    numeric, nominal, binary = (
        dag.edges[edge] for edge in (SURVEY_EDGES[index] for index in (1, 0, 2))
    )
    assert (numeric["weight"], numeric["stderr"]) == pytest.approx(
        (fit.params["age"], fit.bse["age"])
    )
    assert dag.nodes["income"]["noise_variance"] == pytest.approx(fit.scale)
    assert nominal["partial_r2"] == pytest.approx(1 - fit.ssr / reduced.ssr)
    assert nominal["pvalue_raw"] == pytest.approx(fit.compare_f_test(reduced)[1], rel=1e-4, abs=0)
    assert nominal["weight"] == pytest.approx(nominal["partial_r2"] ** 0.5)
    assert "stderr" not in nominal
    assert binary["weight"] == pytest.approx(
        np.polyfit(frame["income"], frame["owner"] == "yes", 1)[0]
    )
    assert dag.nodes["owner"]["reference_level"] == "no"
    assert [edge["relation"] for edge in (numeric, nominal, binary)] == [
        "linear",
        *["categorical"] * 2,
    ]


SURVEY_FORMS = {
    "csv": lambda frame: pd.read_csv(io.StringIO(frame.to_csv(index=False))),
    "polars": lambda frame: pl.read_csv(io.StringIO(frame.to_csv(index=False))),
    "nullable": lambda frame: frame.convert_dtypes(),
    "objects": lambda frame: frame.astype(object),
    "categories": lambda frame: frame.astype({"region": "category", "owner": "category"}),
    "mapping": lambda frame: frame.to_dict("list"),
    "blank text": lambda frame: frame.fillna({"region": " "}),
    "reversed columns": lambda frame: frame.iloc[:, ::-1],
}


@pytest.mark.parametrize("form", SURVEY_FORMS)
def test_every_form_of_a_mixed_table_gives_one_result(form, tmp_path):
    expected, dag = ncd.learn_dag(SURVEY), ncd.learn_dag(SURVEY_FORMS[form](SURVEY))
    assert get_pairs(dag.edges) == get_pairs(SURVEY_EDGES)
    for u, v, edge in expected.edges(data=True):
        assert dag[u][v].keys() == edge.keys()
        for name, value in edge.items():
            expected_value = pytest.approx(value, rel=1e-3) if type(value) is float else value
            assert dag[u][v][name] == expected_value
    nx.write_graphml(dag, tmp_path / "dag.graphml")
    assert json.dumps(nx.node_link_data(dag), allow_nan=False)


def test_an_ordered_categorical_keeps_its_order():
    levels = ["awful", "poor", "fair", "good", "best"]
    codes = SURVEY["rating"].fillna(-1).astype(int)
    frame = SURVEY.assign(rating=pd.Categorical.from_codes(codes, levels, ordered=True))
    as_enum = pl.from_pandas(frame).cast({"rating": pl.String}).cast({"rating": pl.Enum(levels)})
    weights = [
        ncd.fit_dag(SURVEY_EDGES, data)["income"]["rating"]["weight"]
        for data in (SURVEY, frame, as_enum)
    ]
    assert weights == pytest.approx([weights[0]] * 3)


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas])
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,5", "2,25", "3"], "numbers as text.*'1,5'"),
        (["12%", "7%"], "numbers as text.*'12%'"),
        (["$1,200.50", "$3.00"], "numbers as text"),
        (["0", "1", "?"], r"numbers as text.*'\?'"),
        (["1.5", "2", "n/a"], "numbers as text.*'n/a'"),
        (["70 kg", "82.5 kg", "64 kg"], "numbers as text"),
        (["red", "blue", "?"], r"'\?'.*na_values"),
        (["red", "Red ", "blue"], "levels"),
        (["2024-01-05", "2024-02-05"], "dates"),
        (["5 Jan 2024", "6 Jan 2024"], "dates"),
        (
            [f"patient {letters}" for letters in itertools.product("abcdefghij", repeat=3)],
            "identifier",
        ),
        ([f"town {a}{b}" for a in "abcdefghijk" for b in "abcdefghij"], "110 levels"),
        ([np.inf, 1.0], "infinite"),
        ([1.0, 2.0] + [np.nan] * 598, "fewer than 3"),
    ],
)
def test_ambiguous_columns_are_rejected_by_name(cells, message, convert):
    frame = SURVEY.assign(extra=list(itertools.islice(itertools.cycle(cells), len(SURVEY))))
    with pytest.raises(ValueError, match=f"'extra'.*{message}"):
        ncd.learn_dag(convert(frame))


def test_a_numeric_identifier_is_rejected():
    with pytest.raises(ValueError, match=r"'patient_id'.*identifier"):
        ncd.learn_dag(SURVEY.assign(patient_id=np.arange(600)[::-1] * 7))


def test_the_column_limit_with_missing_values():
    rows = np.random.default_rng(0).normal(size=(6, 2001))
    rows[0, 0] = np.nan
    with pytest.raises(ValueError, match="limit is 2,000 with missing values"):
        ncd.learn_dag(rows)


@pytest.mark.parametrize("columns", [["region", "owner"], ["age", "income"]])
@pytest.mark.parametrize(
    "call",
    [
        ncd.mle_dag,
        lambda frame: ncd.edge_stability(frame, learner=ncd.mle_dag),
        lambda frame: ncd.Moments.from_chunks([frame]),
    ],
)
def test_the_gaussian_only_functions_name_the_columns_that_they_cannot_take(call, columns):
    with pytest.raises(ValueError, match=f"(mle_dag|Moments) needs.*'{columns[0]}'.*learn_dag"):
        call(SURVEY[columns])


def test_the_other_functions_take_a_mixed_table():
    assert ncd.linkage_test(SURVEY, nx.Graph([("region", "income")])).pvalue < 1e-6
    assert ncd.linkage_test(SURVEY, nx.Graph([("region", "owner")])).pvalue > 0.01
    assert ncd.pathway_test(SURVEY, ["region", "income", "owner"], tiers=SURVEY_TIERS).pvalue < 1e-6
    drives = ncd.module_graph(SURVEY, SURVEY_TIERS, tiers=SURVEY_TIERS)
    assert [(i, j) for i, j, pvalue in drives.edges(data="pvalue") if pvalue < 0.05] == [
        (0, 1),
        (1, 2),
    ]
    stability = ncd.edge_stability(SURVEY, resamples=4)
    assert all(stability.edges[edge]["frequency"] == 1 for edge in SURVEY_EDGES)
    for criterion in ("cv", "bic"):
        selection = ncd.select_dag(SURVEY, grid=[10, 1000], criterion=criterion, folds=2)
        assert selection.params == {"penalty": 10}
    assert not ncd.diagnose_dag(SURVEY_EDGES, SURVEY).rejected_independences
    assert ncd.diagnose_dag(SURVEY_EDGES[:-1], SURVEY).rejected_independences
    low, high = ncd.total_effect(SURVEY, "age", "income", tiers=SURVEY_TIERS).interval
    assert 0.4 < low < 0.5 < high < 0.6
    with pytest.raises(ValueError, match="'region' has more levels"):
        ncd.total_effect(SURVEY, "region", "income")


def test_effect_intervals_cover_with_a_missing_nominal_confounder():
    covered_count = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        group = rng.integers(3, size=500)
        x = np.array([0, 2, 1])[group] + rng.normal(size=500)
        y = np.array([0, 2, -1])[group] + 0.3 * x + rng.normal(size=500)
        frame = pd.DataFrame({"group": np.array(list("abc"))[group], "x": x, "y": y})
        effect = ncd.total_effect(
            frame.mask(rng.random(frame.shape) < 0.2), "x", "y", tiers=[["group"], ["x"], ["y"]]
        )
        covered_count += effect.interval[0] < 0.3 < effect.interval[1]
    assert covered_count >= 17


def test_curves_are_found_labelled_and_adjusted_for():
    rng = np.random.default_rng(0)
    z, first, second, third = rng.normal(size=(4, 2000))
    frame = pd.DataFrame({"z": z, "x": z**2 + first, "y": z**2 + second, "w": z + third})
    dag = ncd.learn_dag(frame)
    assert {frozenset((u, v)): relation for u, v, relation in dag.edges(data="relation")} == {
        frozenset("zx"): "nonlinear",
        frozenset("zy"): "nonlinear",
        frozenset("zw"): "linear",
    }
    assert dag["z"]["x"]["partial_r2"] == pytest.approx(2 / 3, abs=0.08)
    assert abs(dag["z"]["x"]["weight"]) < 0.2
    for relations, expected in (("linear", "linear"), ("additive", "nonlinear")):
        edges = ncd.learn_dag(frame, relations=relations).edges(data="relation")
        assert {relation for *_, relation in edges} == {expected}
    low, high = ncd.total_effect(frame, "x", "y", tiers=[["z"], ["x"], ["y"]]).interval
    assert -0.1 < low < 0 < high < 0.1


def test_interventions_orient_most_edges():
    cases = [simulate_interventions(seed) for seed in range(8)]
    runs = [(truth, ncd.learn_dag(frame, **options)) for truth, frame, options in cases]
    _, _, right, backwards = measure_findings(runs)
    assert right >= 0.88
    assert backwards <= 0.02
    assert "intervention" in nx.get_edge_attributes(runs[0][1], "oriented_by").values()
    assert "condition" not in runs[0][1]


def make_experiment():
    """Return x -> y with weight 1, in which condition 1 sets y and condition 2 shifts both."""
    rng, condition = np.random.default_rng(0), np.arange(1500) % 3
    x = rng.normal(size=1500) + 3 * (condition == 2)
    return pd.DataFrame(
        {"x": x, "y": x * (condition != 1) + rng.normal(size=1500), "arm": condition}
    )


def test_weights_and_effects_ignore_the_rows_that_set_the_child():
    options = {"environment_column": "arm", "intervention_targets": {1: "y"}}
    ((u, v, edge),) = ncd.learn_dag(make_experiment(), **options).edges(data=True)
    fit = smf.ols("y ~ x + C(arm)", make_experiment().query("arm != 1")).fit()
    assert (u, v, edge["oriented_by"]) == ("x", "y", "intervention")
    assert (edge["weight"], edge["stderr"]) == pytest.approx(
        (fit.params["x"], fit.bse["x"]), rel=1e-3
    )
    effect = ncd.total_effect(make_experiment(), "x", "y", **options)
    assert (effect.estimate, effect.identified) == (pytest.approx(fit.params["x"]), True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"environment_column": "site"}, "'site'"),
        ({"intervention_targets": {1: "y"}}, "environment_column"),
        ({"environment_column": "arm", "intervention_targets": {7: "y"}}, "condition 7"),
        ({"environment_column": "arm", "intervention_targets": {1: ["z"]}}, "'z'"),
        ({"environment_column": "arm", "intervention_targets": ["y"]}, "must map"),
        ({"relations": "curved"}, "relations"),
        ({"relations": "additive", "noise": "non_gaussian"}, "linear"),
    ],
)
def test_invalid_table_options_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ncd.learn_dag(make_experiment(), **options)


def test_sachs_with_its_targets():
    frame = datasets.read_csv("tables/sachs/full.csv")
    frame = np.log(frame.drop(columns="condition")).assign(condition=frame["condition"])
    targets = datasets.read_csv("tables/sachs/targets.csv").set_index("condition")["target"]
    dag = ncd.learn_dag(frame, environment_column="condition", intervention_targets=targets)
    truth = datasets.load_true_dag("sachs")
    true_count = len(get_pairs(dag.edges) & get_pairs(truth.edges))
    assert true_count >= 9
    assert len(dag.edges) - true_count <= 2
    assert len(dag.edges & truth.edges) >= 7
    assert len(dag.edges & truth.reverse().edges) <= 2


@pytest.mark.parametrize("noise", ["uniform", "exponential"])
def test_non_normal_noise_orients_almost_every_edge(noise):
    cases = [simulate_kind(noise, seed) for seed in range(12)]
    runs = [(truth, ncd.learn_dag(frame, noise="non_gaussian")) for truth, frame in cases]
    _, _, right, backwards = measure_findings(runs)
    assert right >= 0.9
    assert backwards <= 0.02


def test_normal_noise_orients_no_more_than_the_structure():
    for seed in range(12):
        dag = ncd.learn_dag(simulate_kind("normal", seed)[1], noise="non_gaussian")
        assert "non_gaussian" not in nx.get_edge_attributes(dag, "oriented_by").values()
        assert not any(ncd.cpdag(dag).has_edge(v, u) for u, v in get_oriented_edges(dag))


def test_residual_plots_use_the_curves_and_the_categories():
    rng = np.random.default_rng(0)
    x, group = rng.normal(size=1000), rng.integers(3, size=1000)
    y = x**2 + np.array([0, 3, 1])[group] + rng.normal(size=1000)
    frame = pd.DataFrame({"x": x, "group": np.array(list("abc"))[group], "y": y})
    figure = ncd.plot_residuals(ncd.fit_dag([("x", "y"), ("group", "y")], frame), frame)
    plt.close(figure)
    assert figure.axes[1].lines[0].get_xdata() == pytest.approx([1, 1], abs=0.15)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_a_totals_row_is_dropped(convert):
    frame = SURVEY.assign(visits=np.arange(len(SURVEY)) * 7 % 5)
    totals = frame.select_dtypes("number").sum().round(2).to_frame().T
    with_totals = pd.concat([frame.astype(object), totals], ignore_index=True)
    expected, dag = (
        ncd.learn_dag(convert(pd.read_csv(io.StringIO(table.to_csv(index=False)))))
        for table in (frame, with_totals)
    )
    assert nx.utils.graphs_equal(dag, expected)


@pytest.mark.parametrize("seed", range(20))
def test_a_last_observation_is_not_taken_for_totals(seed):
    rows = np.random.default_rng(seed).poisson(0.1, (30, 4)) + np.eye(30, 4, -12)
    rows[-1] = [9, 1, 0, 2]
    assert ncd.Moments.from_chunks([rows]).n_samples == 30


def test_a_file_read_with_the_wrong_separator_is_rejected():
    text = SURVEY.to_csv(index=False, sep=";", decimal=",")
    with pytest.raises(ValueError, match="sep=';'"):
        ncd.learn_dag(pd.read_csv(io.StringIO(text), usecols=[0], index_col=False))


@pytest.mark.parametrize("seed", range(4))
def test_a_nominal_mediator_separates_its_numeric_neighbours(seed):
    data = ncd.sample_dag(nx.DiGraph(["ab", "bc"]), 3000, categorical={"b": 3}, seed=seed)
    assert get_pairs(ncd.learn_dag(data).edges) == get_pairs(["ab", "bc"])


def simulate_grouped_rows(seed, effect, autocorrelation):
    """Rows grouped by a site in no alphabetical order, in which two doses alternate."""
    rng, site, dose = np.random.default_rng(seed), np.arange(300) // 100, np.arange(300) % 2
    noise = lfilter([1], [1, -autocorrelation], rng.normal(size=300))
    response = effect * np.array([0, 2, 1])[site] + 2 * dose + noise
    return pd.DataFrame({"site": np.array(list("bca"))[site], "dose": dose, "response": response})


@pytest.mark.parametrize(
    ("effect", "autocorrelation", "min_count", "max_count"),
    [(1, 0, 18, 20), (0, 0.6, 0, 2), (0, 0.95, 0, 2)],
)
def test_a_grouping_column_is_confounded_only_by_drift(
    effect, autocorrelation, min_count, max_count
):
    frames = [simulate_grouped_rows(seed, effect, autocorrelation) for seed in range(20)]
    skeletons = map(get_significant_skeleton, map(ncd.learn_dag, frames))
    assert min_count <= sum(graph.has_edge("site", "response") for graph in skeletons) <= max_count


def test_a_text_column_and_its_indicator_are_rejected_as_copies():
    rng = np.random.default_rng(0)
    is_alive = rng.random(200) < 0.5
    columns = {"outcome": np.where(is_alive, "alive", "dead"), "alive": is_alive.astype(int)}
    with pytest.raises(ValueError, match=r"\['alive', 'outcome'\]"):
        ncd.learn_dag(columns | dict(enumerate(rng.normal(size=(3, 200)))))


@pytest.mark.parametrize("seed", [11, 24, 37, 43, 47])
def test_a_site_that_shifts_all_skewed_columns_gives_no_false_edge(seed):
    truth, data, _ = simulate_violation("skew behind a covariate", 16, 500, seed)
    frame = pd.DataFrame(data).astype({"batch": "category"}).sample(frac=1, random_state=0)
    skeleton = get_significant_skeleton(ncd.learn_dag(frame)).subgraph(truth)
    assert get_pairs(skeleton.edges) <= get_pairs(truth.edges)
    assert skeleton.edges
