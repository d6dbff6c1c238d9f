import networkx as nx
import numpy as np
import pytest
import statsmodels.api as sm

import nx_community_dag as ncd

# The operators and names below were read back by dagitty 0.3.4 in R.
PAG_OPERATORS = {
    ("tail", "arrow"): "->",
    ("arrow", "tail"): "<-",
    ("arrow", "arrow"): "<->",
    ("tail", "tail"): "--",
    ("circle", "arrow"): "@->",
    ("arrow", "circle"): "<-@",
    ("circle", "circle"): "@-@",
    ("circle", "tail"): "@--",
    ("tail", "circle"): "--@",
}
QUOTED_NAMES = {
    "blood pressure": '"blood pressure"',
    'say "no"': r'"say \"no\""',
    r"a\b": r'"a\b"',
    r"a\"b": r'"a\\"b"',
    "a -> b; {c} [d]": '"a -> b; {c} [d]"',
    "β $1": '"β $1"',
    -1.5: '"-1.5"',
}


def get_statements(graph):
    return ncd.to_dagitty(graph).splitlines()[1:-1]


def test_table_intervals_match_least_squares():
    truth = nx.DiGraph([("a", "c", {"weight": 0.3}), ("b", "c", {"weight": -2.0})])
    data = ncd.sample_dag(truth, 15, seed=0)
    table = ncd.to_edge_table(ncd.fit_dag(truth, data), level=0.9)
    fit = sm.OLS(data["c"], sm.add_constant(np.column_stack([data["b"], data["a"]]))).fit()
    assert table["source"].tolist() == ["b", "a"]
    assert table[["ci_low", "ci_high"]].to_numpy() == pytest.approx(fit.conf_int(0.1)[1:])


def test_table_has_a_fixed_column_order_and_the_strongest_edge_first():
    dag = nx.DiGraph()
    dag.add_edge("a", "c", note="x", qvalue=0.1, partial_r2=0.1, stderr=1.0, weight=90.0)
    dag.add_edge(("b", 1), "c", relation="categorical", weight=0.5, partial_r2=0.25, oriented=False)
    table = ncd.to_edge_table(dag)
    assert list(table) == [
        *("source", "target", "weight", "stderr", "ci_low", "ci_high", "partial_r2", "relation"),
        *("pvalue", "qvalue", "oriented", "note"),
    ]
    assert table["source"].tolist() == [("b", 1), "a"]
    assert table["oriented"].tolist() == [False, True]
    assert table["ci_low"].tolist() == pytest.approx([np.nan, 90 - 1.959964], nan_ok=True)


def test_table_without_edges_has_columns():
    table = ncd.to_edge_table(nx.empty_graph(2, nx.DiGraph))
    assert table.empty
    assert {"source", "target", "weight", "pvalue", "oriented"} <= set(table)


def test_table_rejects_invalid_input():
    with pytest.raises(ValueError, match="'source' are reserved"):
        ncd.to_edge_table(nx.DiGraph([(0, 1, {"source": "a paper"})]))
    with pytest.raises(ValueError, match="level"):
        ncd.to_edge_table(nx.DiGraph(), level=95)


def test_pdag_has_both_arcs_without_a_coefficient_on_the_added_one():
    dag = nx.DiGraph([("b", "c", {"weight": 1.0})], noise="equal")
    dag.add_edge("a", "b", weight=2.0, stderr=0.1, pvalue=0.01, oriented=False)
    pdag = ncd.to_pdag(dag)
    assert set(pdag.edges) == {("a", "b"), ("b", "a"), ("b", "c")}
    assert pdag["a"]["b"] == dag["a"]["b"]
    assert pdag["b"]["a"] == {"pvalue": 0.01, "oriented": False}
    assert pdag.graph == dag.graph
    assert get_statements(pdag)[3:] == ['"b" -> "c"', '"a" -- "b"']


@pytest.mark.parametrize(("marks", "operator"), PAG_OPERATORS.items())
def test_pag_marks(marks, operator):
    pag = nx.DiGraph([("a", "b", dict(zip(("source_mark", "target_mark"), marks, strict=True)))])
    assert ncd.to_dagitty(pag) == f'pag {{\n"a"\n"b"\n"a" {operator} "b"\n}}'
    pdag = ncd.to_pdag(pag)
    if operator == "->":
        assert not pdag.has_edge("b", "a")
    else:
        assert pdag["b"]["a"] == {"source_mark": marks[1], "target_mark": marks[0]}


def test_opposite_arcs_are_one_edge_in_a_cpdag_and_two_in_a_summary_of_lags():
    assert ncd.to_dagitty(ncd.cpdag(nx.DiGraph(["ab"]))) == 'pdag {\n"a"\n"b"\n"a" -- "b"\n}'
    summary = nx.DiGraph(["aa", "ab", "ba"], max_lag=1)
    assert get_statements(summary)[2:] == ['"a" -> "a"', '"a" -> "b"', '"b" -> "a"']
    summary["a"]["b"].update(oriented=False, weight=1.0)
    summary["b"]["a"].update(oriented=True, weight=2.0)
    assert nx.utils.graphs_equal(ncd.to_pdag(summary), summary)
    assert len(ncd.to_edge_table(summary)) == 3


def test_dagitty_names_stay_text():
    assert get_statements(nx.empty_graph(QUOTED_NAMES, nx.DiGraph)) == list(QUOTED_NAMES.values())
    lagged = nx.DiGraph([(("x", 1), ("x", 0))], max_lag=1)
    assert ncd.to_dagitty(lagged) == 'dag {\n"x[t-1]"\n"x[t]"\n"x[t-1]" -> "x[t]"\n}'


@pytest.mark.parametrize("name", ["node", "graph", "constructor", "a\nb", "a\tb", "end\\", "1"])
def test_names_that_dagitty_cannot_represent_are_rejected(name):
    with pytest.raises(ValueError, match=r"cannot read the names|must be unique"):
        ncd.to_dagitty(nx.DiGraph([(1, name)]))


@pytest.mark.parametrize("export", [ncd.to_edge_table, ncd.to_pdag, ncd.to_dagitty])
@pytest.mark.parametrize(
    ("graph", "error", "message"),
    [
        (nx.path_graph(2), TypeError, "DiGraph, not Graph"),
        (nx.MultiDiGraph([(0, 1)]), TypeError, "not MultiDiGraph"),
        (nx.DiGraph([(0, 1, {"oriented": "False"})]), TypeError, r"oriented of edge \(0, 1\)"),
        (nx.DiGraph([(0, 1, {"source_mark": "tail"})]), ValueError, "target_mark of edge"),
    ],
)
def test_invalid_graphs_are_rejected(export, graph, error, message):
    with pytest.raises(error, match=message):
        export(graph)


def test_a_subgraph_view_is_exported_in_the_order_of_its_base_graph():
    dag = nx.DiGraph((9, child) for child in range(8, -1, -1))
    view = dag.subgraph([1, 2, 9])
    assert list(view) != [9, 2, 1]
    assert get_statements(view) == ['"9"', '"2"', '"1"', '"9" -> "2"', '"9" -> "1"']
