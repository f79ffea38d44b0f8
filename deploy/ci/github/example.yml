# A workflow for self-hosted Macs that have onelane in their PATH.
name: iOS

on:
  push:
    branches: [main]
  pull_request:

jobs:
  # One command: wrap it. `exec` lets GitHub's cancel signal reach onelane, and
  # GitHub sends KILL 10 s later, so the grace is shorter than that.
  test:
    runs-on: [self-hosted, macOS]
    steps:
      - uses: actions/checkout@v5
      - run: >-
          exec onelane run --policy supersede --grace 8s --simulator 'iPhone 16' --
          xcodebuild test -scheme App -destination 'id={simulator}'

  # Several steps: hold the target from the action's step to the end of the job.
  release:
    if: github.ref == 'refs/heads/main'
    needs: test
    runs-on: [self-hosted, macOS]
    steps:
      - uses: actions/checkout@v5
      - id: lane
        uses: OWNER/onelane/deploy/ci/github@main
        with:
          target: testflight/com.example.app
          once-key: beta
          skip-exit-code: 0
      - if: steps.lane.outputs.held == 'true'
        run: >-
          exec onelane run --
          xcodebuild archive -scheme App -archivePath out/App CURRENT_PROJECT_VERSION="$ONELANE_SEQUENCE"
      - if: steps.lane.outputs.held == 'true'
        run: >-
          exec onelane run --target testflight/com.example.app --
          xcodebuild -exportArchive -archivePath out/App -exportPath out/upload -exportOptionsPlist Upload.plist
