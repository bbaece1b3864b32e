name: Deploy

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

# One at a time, so that an older commit cannot reach prod after a newer one.
concurrency:
  group: deploy
  cancel-in-progress: false

jobs:
  test:
    uses: ./.github/workflows/test.yml

  dev:
    needs: test
    permissions:
      contents: read
      id-token: write
    uses: ./.github/workflows/pulumi.yml
    with:
      stack: dev
      deploy: true

  prod:
    needs: dev
    permissions:
      contents: read
      id-token: write
    uses: ./.github/workflows/pulumi.yml
    with:
      stack: prod
      deploy: true
