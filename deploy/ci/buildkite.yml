# For .buildkite/pipeline.yml, on agents that have onelane in their PATH.

agents:
  queue: macos

steps:
  - key: test
    # Buildkite sends KILL 10 s after TERM, so onelane's grace is shorter than that.
    command: >-
      onelane run --policy supersede --grace 8s --simulator 'iPhone 16' --
      xcodebuild test -scheme App -destination 'id={simulator}'
    # 75: the wait ran out and the command did not start.
    retry: &when-busy
      automatic:
        - exit_status: 75
          limit: 2

  - key: release
    depends_on: test
    branches: main
    command: onelane run --target testflight/com.example.app --path . --once -- bundle exec fastlane beta
    retry: *when-busy
    # 79: this commit is published already. Allow that only in a last step,
    # since later ones go on as if the command had run.
    soft_fail:
      - exit_status: 79
