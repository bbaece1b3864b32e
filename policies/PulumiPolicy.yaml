description: Keeps queues and streams on Azure from losing or leaking work
runtime: nodejs
