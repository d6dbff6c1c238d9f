"""Linear Gaussian DAGs: learning, fitting, testing and tuning."""
