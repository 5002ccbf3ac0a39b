# A GitHub Actions workflow for a repository that is laid out like gitops/. It marks faults in the
# files of a pull request, and keeps one comment up to date with what merging would do.
# The runner needs nsconfig and gh on its PATH, and a kubeconfig. Dry runs need the right to write,
# so give that only to a runner that takes no pull requests from strangers; a reader gets the diff without them.
name: nsconfig
on:
  pull_request:
    paths: [configs/**, tenants/**, tests/**]
permissions:
  contents: read
  pull-requests: write
jobs:
  preview:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.base_ref }}
          path: base
      - name: Check
        run: nsconfig check -f configs/ -f tenants/ -o github
      - name: Test
        run: nsconfig test -f configs/ tests/ -o github
      - name: Diff
        # The exit code is 1 where something would change, and 2 on an error.
        run: nsconfig diff -f configs/ -f tenants/ --base base/configs/ base/tenants/ -o markdown > diff.md || [ $? -eq 1 ]
      - name: Comment
        if: ${{ !cancelled() && hashFiles('diff.md') != '' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: gh pr comment "$NUMBER" --body-file diff.md --edit-last --create-if-none
