name: CI

on:
  push:
    branches: [main]
    tags: ["*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  CI: "true" # a test that lacks what it needs fails, and does not skip

jobs:
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    # .ci/run installs Debian's packages as root, and the sandboxes need namespaces and mounts.
    container:
      image: python:3.11-bookworm
      options: --privileged --init --shm-size 2g
      volumes:
        - /usr/local/lib/android:/spare/android
        - /usr/share/dotnet:/spare/dotnet
    steps:
      - name: Make room for the frameworks
        run: rm -rf /spare/android/* /spare/dotnet/*
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run

  pythons:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: make lint-workflows test-pythons

  wheels:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { machine: x86_64, runner: ubuntu-24.04 }
          - { machine: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the tests install from this clone's URL
      - uses: mamba-org/setup-micromamba@v2
      - name: Allow user namespaces
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: make test-install
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.machine }}
          path: dist/
          if-no-files-found: error
