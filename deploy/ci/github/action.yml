name: onelane
description: Hold resources on this Mac, or targets across the fleet, until the job ends.
branding:
  icon: lock
  color: orange

inputs:
  key:
    description: Named locks on this Mac, one a line.
  path:
    description: Paths that the job writes, one a line.
  read:
    description: Paths that the job only reads, one a line.
  simulator:
    description: Simulators, as UDID or NAME[,OS=V], one a line.
  pool:
    description: Pools in this Mac's config, as NAME[:COUNT], one a line.
  target:
    description: Publish targets, shared by the whole fleet, one a line.
  policy:
    description: What to do when something is in the way; wait (the default), supersede or skip.
  wait:
    description: The longest wait, such as 90s or 1h30m. The default is 1h, and 0 tries once.
  priority:
    description: Higher goes first. The default is 0.
  max-runtime:
    description: Let go after this long, even if the job goes on.
  group:
    description: The group, for supersede and forward-only.
  order:
    description: The run's place in its group. The default is the workflow's run number.
  once:
    description: If true, skip when any job that held the same resources with once has succeeded at this commit.
  once-key:
    description: Like once, with a name that tells this work from other work on the same resources.
  forward-only:
    description: If true, do not run when a higher order of the group has succeeded.
  force:
    description: A reason to run despite once and forward-only.
  skip-exit-code:
    description: The step's exit code when it is skipped or superseded. With 0, test the held output in later steps.
  job-status:
    description: Tells the post step how the job went. Leave it as it is.
    default: ${{ job.status }}

outputs:
  held:
    description: true if the job now holds everything, and otherwise false.
  run_id:
    description: The run's id, for `onelane why`.
  outcome:
    description: ran if everything is held, and otherwise busy, skipped, superseded, cancelled or error.
  reason:
    description: Why nothing is held, such as held, duplicate or frozen.
  sequence:
    description: The first target's number, which rises with each grant.
  simulator_udid:
    description: The first simulator that is held.

runs:
  using: node24
  main: index.js
  post: index.js
  post-if: always()
