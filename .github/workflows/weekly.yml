name: Weekly on phi3-fastdraft

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  notebooks:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    env:
      DRAFTLAB_PAIR: phi3-fastdraft
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # Without torch, notebooks 11 and 12 are skipped. Neither can use this pair.
      - run: pip install -r requirements-dev.txt && python -m pytest
