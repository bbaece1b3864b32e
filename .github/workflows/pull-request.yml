name: Pull request

on: pull_request

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  preview:
    # Forks and Dependabot get no OIDC token.
    if: github.event.pull_request.head.repo.full_name == github.repository && github.actor != 'dependabot[bot]'
    strategy:
      fail-fast: false
      matrix:
        stack: [dev, prod]
    permissions:
      contents: read
      id-token: write
      pull-requests: write
    uses: ./.github/workflows/pulumi.yml
    with:
      stack: ${{ matrix.stack }}
