name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  nox:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        sessions: ["lint types tests", "demo interop browser", "package", "matrix"]
    env:
      CHROMIUM: /usr/bin/google-chrome
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.13
            3.12
            3.11
      - run: python3 -m venv .venv && .venv/bin/pip install 'nox[uv]'
      - run: .venv/bin/nox -s ${{ matrix.sessions }}
