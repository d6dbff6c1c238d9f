"""What drives the progression of diabetes? Saves its pictures in the current folder."""

import networkx as nx
from sklearn.datasets import load_diabetes

import nx_community_dag as ncd

patients = load_diabetes(scaled=False)
data = dict(zip(patients.feature_names, patients.data.T, strict=True))
data["progression"] = patients.target
del data["s1"], data["s4"]  # total cholesterol and a ratio, both nearly fixed by the other lipids
tiers = [{"age", "sex"}, {"bmi", "bp", "s2", "s3", "s5", "s6"}, {"progression"}]

dag = ncd.learn_dag(data, tiers=tiers)
stability = ncd.edge_stability(data, tiers=tiers)
for parent, edge in dag.pred["progression"].items():
    share = stability[parent]["progression"]["frequency"]
    print(
        f"{parent}: weight {edge['weight']:.3g}, p = {edge['pvalue']:.1g}, in {share:.0%} of halves"
    )

test = ncd.linkage_test(data, nx.Graph([("s6", "progression")]), tiers=tiers)
print(f"Blood sugar to progression, directly: p = {test.pvalue:.2f}")

path = ncd.pathway_test(data, ["bmi", "bp", "progression"], tiers=tiers)
for u, v, status in path.links.edges(data="status"):
    print(f"{u} to {v}: {status}")

low, high = ncd.total_effect(data, "bmi", "progression", tiers=tiers).interval
print(f"Total effect of a unit of bmi: {low:.1f} to {high:.1f}")

firm = dag.edge_subgraph((u, v) for u, v, pvalue in dag.edges(data="pvalue") if pvalue < 0.05)
ncd.plot_dag(firm).figure.savefig("diabetes.png")
ncd.plot_residuals(dag, data).savefig("diabetes_residuals.png")
