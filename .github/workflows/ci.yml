name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        sessions: ["lint types tests slow", "demo interop browser", "cluster", "package", "matrix"]
    env:
      CHROMIUM: /usr/bin/google-chrome
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The last one is `python3`. The free-threaded build has a `python3.14` too, so it
          # comes before the ordinary one.
          python-version: |
            3.15
            3.14t
            3.14
            3.13
            3.12
            3.11
      - if: matrix.sessions == 'cluster'
        run: sudo apt-get update && sudo apt-get install -y redis-server rsyslog rsyslog-relp
      - run: python3 -m venv .venv && .venv/bin/pip install 'nox[uv]'
      - run: .venv/bin/nox -s ${{ matrix.sessions }}

  windows-and-macos:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
        python: ["3.11", "3.15"]
    steps:
      - run: git config --global core.autocrlf false # keep the sample traces as they are
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install "nox[uv]"
      - run: python -m nox -s core
