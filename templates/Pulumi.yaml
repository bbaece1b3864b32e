name: project
description: Priority queues and lossless event streams on Azure
main: index.ts
runtime:
  name: nodejs
  options:
    typescript: false
    nodeargs: --require switchyard/register
