import { readFileSync } from "node:fs";
import { createContext, runInContext } from "node:vm";

// The package is two scripts that expect a global scope of their own.
const scope = createContext({ console });
for (const script of ["bridge.min.js", "Kusto.Language.Bridge.min.js"])
  runInContext(readFileSync(require.resolve(`@kusto/language-service-next/${script}`), "utf8"), scope);
const { GlobalState, KustoCode, Symbols } = scope.Kusto.Language;

// learn.microsoft.com/azure/azure-monitor/app/data-model-complete
const traces = Symbols.TableSymbol.From("(timestamp: datetime, message: string, cloud_RoleName: string)").WithName(
  "traces",
);
const globals = GlobalState.Default.WithDatabase(new Symbols.DatabaseSymbol.ctor("insights", [traces]));

const listOf = (list) => Array.from({ length: list.Count }, (_, index) => list.getItem(index));

/** Microsoft's own analyser: syntax, names and types. */
export function analyse(query) {
  const code = KustoCode.ParseAndAnalyze(query, globals);
  return {
    errors: listOf(code.GetDiagnostics()).map(({ Message }) => Message),
    columns: listOf(code.ResultType.Members).map(({ Name }) => Name),
  };
}
