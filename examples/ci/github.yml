# Copy this to .github/workflows/ and test-changes to ci/. Set the variable SPANDREL_GIT to Spandrel's repository.
name: spandrel
on:
  pull_request:
  push:
    branches: [main]

permissions:
  actions: read
  contents: read
  security-events: write

jobs:
  changed-code:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: sudo apt-get update && sudo apt-get install -y libz3-dev pkg-config
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/bin/spandrel
            ~/.cargo/.crates*
          key: spandrel-binary-1
      - run: command -v spandrel || cargo install --locked --git "$SPANDREL_GIT" spandrel
        env:
          SPANDREL_GIT: ${{ vars.SPANDREL_GIT }}

      # Yours to change: --changed-since needs a build with -g.
      - run: make CFLAGS='-g -O1'

      - uses: actions/cache/restore@v4
        with:
          path: spandrel-out/journal
          key: spandrel-journal-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: spandrel-journal-
      - run: ci/test-changes "$BASE" -i samples -- ./parser @@
        env:
          BASE: ${{ github.event.pull_request.base.sha || github.event.before }}
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() }}
        with:
          path: spandrel-out/journal
          key: spandrel-journal-${{ github.run_id }}-${{ github.run_attempt }}

      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() && hashFiles('spandrel.sarif') != '' }}
        with:
          sarif_file: spandrel.sarif
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: spandrel
          path: |
            spandrel.html
            spandrel-out/alarms
