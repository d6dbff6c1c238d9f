"""Both jobs, on real data that NetworkX and scikit-learn ship."""

import networkx as nx
from sklearn.datasets import load_diabetes

import nx_community_dag as ncd

club = nx.karate_club_graph()
blocks = ncd.sbm_communities(club, seed=0)
print(f"The karate club has {len(blocks)} blocks:")
for block in blocks:
    print("  ", sorted(block))

patients = load_diabetes(scaled=False)
table = dict(zip(patients.feature_names, patients.data.T, strict=True))
table["progression"] = patients.target
tiers = [{"age", "sex"}, {"bmi", "bp", "s1", "s2", "s3", "s4", "s5", "s6"}, {"progression"}]
dag = ncd.learn_dag(table, tiers=tiers)
print("Direct links among 442 diabetes patients' measurements (-- leaves the direction open):")
for u, v, edge in dag.edges(data=True):
    if edge["pvalue"] < 0.05:
        arrow = "->" if edge["oriented"] else "--"
        print(f"   {u} {arrow} {v}: weight {edge['weight']:.3g}, p = {edge['pvalue']:.1g}")
