const shared = {
  transform: { "\\.ts$": ["@swc/jest", { jsc: { target: "es2023" } }] },
  modulePathIgnorePatterns: ["/\\.switchyard/", "<rootDir>/dist/"],
  setupFilesAfterEnv: ["<rootDir>/tests/helpers/async-storages.ts"],
};

module.exports = {
  maxWorkers: 2,
  testTimeout: 180_000,
  projects: [
    // The quick loop.
    {
      ...shared,
      displayName: "unit",
      testMatch: ["<rootDir>/tests/**/*.test.ts"],
      testPathIgnorePatterns: [
        "/tests/(clients|drills|engine|checkov|install|sdks)/",
        "\\.(local|browser|slow)\\.test\\.ts$",
      ],
    },
    // These start the local stack.
    { ...shared, displayName: "local", testMatch: ["<rootDir>/tests/**/*.local.test.ts"] },
    { ...shared, displayName: "drills", testMatch: ["<rootDir>/tests/drills/*.test.ts"] },
    // The simulator's long scenarios, and tests that plan many stacks.
    { ...shared, displayName: "slow", testMatch: ["<rootDir>/tests/**/*.slow.test.ts"] },
    // Errors from real clients, which have a package.json of their own.
    {
      ...shared,
      displayName: "clients",
      testMatch: ["<rootDir>/tests/clients/*.test.ts"],
      setupFiles: ["<rootDir>/tests/clients/setup.ts"],
    },
    // The real OpenTelemetry and Sentry, from that package.json. These need PostgreSQL and the apps' Node.
    { ...shared, displayName: "telemetry", testMatch: ["<rootDir>/tests/clients/telemetry/*.test.ts"] },
    // These need Chromium.
    { ...shared, displayName: "console", testMatch: ["<rootDir>/tests/console/*.browser.test.ts"] },
    // These need the Pulumi CLI.
    { ...shared, displayName: "engine", testMatch: ["<rootDir>/tests/engine/**/*.test.ts"] },
    // These need the Pulumi CLI, git and the npm registry.
    {
      ...shared,
      displayName: "install",
      testMatch: ["<rootDir>/tests/install/*.test.ts"],
      globalSetup: "<rootDir>/tests/install/helpers/setup.ts",
      globalTeardown: "<rootDir>/tests/install/helpers/teardown.ts",
    },
    // These need Go and Python.
    { ...shared, displayName: "sdks", testMatch: ["<rootDir>/tests/sdks/*.test.ts"] },
    // These need Checkov.
    { ...shared, displayName: "checkov", testMatch: ["<rootDir>/tests/checkov/**/*.test.ts"] },
  ],
};
