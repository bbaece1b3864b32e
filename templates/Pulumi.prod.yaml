# yaml-language-server: $schema=node_modules/switchyard/stack.schema.json
config:
  azure-native:location: westeurope
  switchyard:protect: true
  # These two cannot change later, and Premium is billed while idle: see node_modules/switchyard/docs/deploy.md.
  switchyard:sku: premium
  switchyard:network: private
  switchyard:tiers:
    - { name: high, handler: handlers/job.ts, maxInstances: 100, target: 10s }
    - { name: low, handler: handlers/job.ts, maxInstances: 40 }
  switchyard:stream:
    partitions: 16
    consumers:
      - { name: orders, handler: handlers/order.ts }
  switchyard:notify: [oncall@example.com]
