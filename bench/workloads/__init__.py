"""One module for each family of workloads. Every module here is found by itself."""
