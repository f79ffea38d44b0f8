# For .gitlab-ci.yml, on shell executors that have onelane in their PATH.

default:
  tags: [macos]
  # 75: the wait ran out and the command did not start.
  retry:
    max: 2
    exit_codes: 75

test:
  stage: test
  script:
    - >-
      onelane run --policy supersede --simulator 'iPhone 16' --
      xcodebuild test -scheme App -destination 'id={simulator}'

release:
  stage: deploy
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  # 79: this commit is published already. Allow that only in a last job, since
  # later stages go on as if the command had run.
  allow_failure:
    exit_codes: 79
  script:
    - onelane run --target testflight/com.example.app --path . --once -- bundle exec fastlane beta
