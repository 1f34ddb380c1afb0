name: Benchmarks

on:
  pull_request:
    paths: ["bench/**", "kernels/**", "pystore/**", "pyproject.toml", "setup.py"]

permissions:
  contents: read

concurrency:
  group: benchmarks-${{ github.ref }}
  cancel-in-progress: true

jobs:
  compare:
    # Both commits run on one machine, since no two runners are equally fast.
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    env:
      PYTEST_ADDOPTS: --benchmark-storage=${{ github.workspace }}/timings
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          path: change
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Time the base commit
        working-directory: base
        run: |
          bash scripts/setup bench
          .venv/bin/python -m pytest bench --scale=0.1 --benchmark-save=base
      - name: Time the change, and fail if anything is a quarter slower
        working-directory: change
        run: |
          bash scripts/setup bench
          .venv/bin/python -m pytest bench --scale=0.1 \
            --benchmark-compare --benchmark-compare-fail=median:25%
