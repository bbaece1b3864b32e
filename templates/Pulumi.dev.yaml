# yaml-language-server: $schema=node_modules/switchyard/stack.schema.json
config:
  azure-native:location: westeurope
  switchyard:tiers: # most urgent first
    - { name: high, handler: handlers/job.ts, maxInstances: 100 }
    - { name: low, handler: handlers/job.ts, maxInstances: 20 }
  switchyard:stream:
    consumers:
      - { name: orders, handler: handlers/order.ts }
