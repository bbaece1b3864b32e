name: switchyard
description: Priority queues and lossless event streams on Azure
main: infra/index.ts
runtime:
  name: nodejs
  options:
    # tsx starts faster than Pulumi's own ts-node; `npm run typecheck` checks the types.
    typescript: false
    nodeargs: --require tsx/cjs
