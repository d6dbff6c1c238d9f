"""Block-model communities and causal DAGs with selection-adjusted p-values, for NetworkX."""

# Every `import networkx` imports this package, so all imports are lazy.
lazy from .community.cross import cross_cluster, cross_communities
lazy from .community.description_length import compute_description_length
lazy from .community.generators import dcsbm_graph
lazy from .community.goodness import BlockModelTest, block_model_test
lazy from .community.hierarchy import build_community_hierarchy
lazy from .community.membership import annotate_communities, block_graph, community_probabilities
lazy from .community.metrics import align_communities, partition_accuracy
lazy from .community.model_selection import estimate_num_communities
lazy from .community.sbm import sbm_communities
lazy from .community.spectral import spectral_communities
lazy from .dag.adjustment import find_adjustment_set
lazy from .dag.diagnostics import DAGDiagnosis, diagnose_dag
lazy from .dag.effects import TotalEffect, total_effect
lazy from .dag.equivalence import cpdag
lazy from .dag.export import to_dagitty, to_edge_table, to_pdag
lazy from .dag.fit import fit_dag
lazy from .dag.generators import random_dag, sample_dag, structural_hamming_distance
lazy from .dag.latent import learn_pag
lazy from .dag.learn import learn_dag
lazy from .dag.linkage import LinkageTest, linkage_test
lazy from .dag.mle import mle_dag
lazy from .dag.modules import module_graph
lazy from .dag.moments import Moments
lazy from .dag.pathway import PathwayTest, pathway_test
lazy from .dag.selection import Selection, select_dag
lazy from .dag.stability import edge_stability
lazy from .dag.temporal import build_lagged_table, learn_lagged_dag, summarize_lags
lazy from .graph.compact import CompactGraph
lazy from .graph.convert import from_networkx, from_scipy_sparse_array
lazy from .graph.partition import get_labels
lazy from .graph.tables import from_biadjacency_matrix, from_edge_table
lazy from .plot.blocks import plot_blocks
lazy from .plot.communities import plot_communities
lazy from .plot.dag import plot_dag
lazy from .plot.diagnostics import plot_residuals, plot_selection
lazy from .plot.hierarchy import plot_hierarchy
lazy from .plot.weights import plot_weights

__all__ = [
    "BlockModelTest",
    "CompactGraph",
    "DAGDiagnosis",
    "LinkageTest",
    "Moments",
    "PathwayTest",
    "Selection",
    "TotalEffect",
    "align_communities",
    "annotate_communities",
    "block_graph",
    "block_model_test",
    "build_community_hierarchy",
    "build_lagged_table",
    "community_probabilities",
    "compute_description_length",
    "cpdag",
    "cross_cluster",
    "cross_communities",
    "dcsbm_graph",
    "diagnose_dag",
    "edge_stability",
    "estimate_num_communities",
    "find_adjustment_set",
    "fit_dag",
    "from_biadjacency_matrix",
    "from_edge_table",
    "from_networkx",
    "from_scipy_sparse_array",
    "get_labels",
    "learn_dag",
    "learn_lagged_dag",
    "learn_pag",
    "linkage_test",
    "mle_dag",
    "module_graph",
    "partition_accuracy",
    "pathway_test",
    "plot_blocks",
    "plot_communities",
    "plot_dag",
    "plot_hierarchy",
    "plot_residuals",
    "plot_selection",
    "plot_weights",
    "random_dag",
    "sample_dag",
    "sbm_communities",
    "select_dag",
    "spectral_communities",
    "structural_hamming_distance",
    "summarize_lags",
    "to_dagitty",
    "to_edge_table",
    "to_pdag",
    "total_effect",
]
