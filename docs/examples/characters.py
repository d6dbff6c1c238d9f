"""Communities of the characters of Les Misérables. Saves its results in the current directory."""

import networkx as nx
import pandas as pd

import nx_community_dag as ncd

# Any file with a row for each edge will do.
nx.to_pandas_edgelist(nx.les_miserables_graph()).to_csv("meetings.csv", index=False)

G = nx.from_pandas_edgelist(pd.read_csv("meetings.csv"), edge_attr="weight")
blocks = ncd.sbm_communities(G, seed=0)
print(f"{len(G)} characters in {len(blocks)} communities")

annotated = ncd.annotate_communities(G, blocks)
table = pd.DataFrame.from_dict(dict(annotated.nodes(data=True)), orient="index")
table.to_csv("characters.csv")
print(table.nsmallest(3, "confidence").round(2))

leiden = nx.community.leiden_communities(G, metric="modularity", seed=0, backend="community_dag")
saving = ncd.compute_description_length(G, leiden) - ncd.compute_description_length(G, blocks)
print(f"Shorter than Leiden's description by {saving:.0f} nats")

names = [max(sorted(block), key=G.degree) for block in blocks]
ncd.plot_communities(G, blocks, names=names).figure.savefig("characters.png")
ncd.plot_blocks(G, blocks, names=names).figure.savefig("characters_blocks.png")
