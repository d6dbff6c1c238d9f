"""Structure search and the ADMM solver."""
