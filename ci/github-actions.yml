# Copy to .github/workflows/trtcompat.yml. Set the repository variable TRTCOMPAT_SOURCE to what pip should install
# (a wheel's URL, or git+https://...), and TRTCOMPAT_GPU_RUNNERS to your GPU runners' labels, as in ["l4", "h100"].
name: TensorRT upgrade

on:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  TRTCOMPAT_SOURCE: ${{ vars.TRTCOMPAT_SOURCE }}
  FROM: "10.16"
  TO: "11"

jobs:
  scan:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      security-events: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "$TRTCOMPAT_SOURCE"
      - run: trtcompat scan . --from "$FROM" --to "$TO" --format sarif > trtcompat.sarif
      - if: ${{ !cancelled() }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: trtcompat.sarif

  gpu:
    # This runs the pull request's tests on your own machines, so it is not for forks.
    if: ${{ !github.event.pull_request.head.repo.fork }}
    strategy:
      fail-fast: false
      matrix:
        gpu: ${{ fromJSON(vars.TRTCOMPAT_GPU_RUNNERS) }}
    runs-on: [self-hosted, linux, "${{ matrix.gpu }}"]
    steps:
      - uses: actions/checkout@v4
        with:
          lfs: true
      - run: python3 -m venv "$RUNNER_TEMP/venv" && "$RUNNER_TEMP/venv/bin/pip" install "$TRTCOMPAT_SOURCE"
      - run: |
          "$RUNNER_TEMP/venv/bin/trtcompat" upgrade . --from "$FROM" --to "$TO"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: run-${{ matrix.gpu }}
          path: trtcompat-report

  summary:
    needs: gpu
    if: ${{ !cancelled() && needs.gpu.result != 'skipped' }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "$TRTCOMPAT_SOURCE"
      - uses: actions/download-artifact@v4
        with:
          pattern: run-*
          path: runs
      - run: find runs -name run.json -print0 | xargs -0 trtcompat report --out merged
      - if: ${{ !cancelled() }}
        run: cat merged/report.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: trtcompat-report
          path: merged
      - name: A runner that left no results has not passed
        if: ${{ needs.gpu.result != 'success' }}
        run: exit 1
