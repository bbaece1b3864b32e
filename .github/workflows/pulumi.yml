# Previews one stack under the policy pack, and deploys it if asked to. See docs/deploy.md.
name: Pulumi

on:
  workflow_call:
    inputs:
      stack:
        type: string
        required: true
      deploy:
        type: boolean
        default: false

jobs:
  pulumi:
    name: ${{ inputs.stack }}
    # Nothing to do until the repository is set up for Azure.
    if: vars.AZURE_TENANT_ID != ''
    runs-on: ubuntu-latest
    timeout-minutes: 90
    # Each has an identity of its own, and the one for previews can change nothing.
    environment: ${{ inputs.deploy && inputs.stack || format('{0}-preview', inputs.stack) }}
    concurrency:
      group: pulumi-${{ inputs.stack }}-${{ inputs.deploy && 'up' || github.ref }}
      cancel-in-progress: ${{ !inputs.deploy }}
    env:
      ARM_USE_OIDC: "true"
      ARM_TENANT_ID: ${{ vars.AZURE_TENANT_ID }}
      ARM_CLIENT_ID: ${{ vars.AZURE_CLIENT_ID }}
      ARM_SUBSCRIPTION_ID: ${{ vars.AZURE_SUBSCRIPTION_ID }}
      PULUMI_SKIP_UPDATE_CHECK: "true"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          cache: npm
      - run: npm ci
      # The state, the code deployment and the change guard use the Azure CLI's login.
      - uses: azure/login@v2
        with:
          tenant-id: ${{ vars.AZURE_TENANT_ID }}
          client-id: ${{ vars.AZURE_CLIENT_ID }}
          subscription-id: ${{ vars.AZURE_SUBSCRIPTION_ID }}
      # Before a deployment too: policies that span resources would otherwise object only after it.
      - name: Preview
        uses: pulumi/actions@v7
        with:
          command: preview
          stack-name: ${{ inputs.stack }}
          cloud-url: ${{ vars.PULUMI_BACKEND_URL }}
          policyPacks: policies
          comment-on-pr: ${{ !inputs.deploy }}
          comment-on-summary: true
      - name: Deploy
        if: inputs.deploy
        uses: pulumi/actions@v7
        with:
          command: up
          stack-name: ${{ inputs.stack }}
          cloud-url: ${{ vars.PULUMI_BACKEND_URL }}
          policyPacks: policies
          comment-on-summary: true
