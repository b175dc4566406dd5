import { resolve } from 'node:path';
import ts from 'typescript';

/** What `nest new` sets, with every strict check on. */
const COMPILER_OPTIONS = {
  target: ts.ScriptTarget.ES2023,
  module: ts.ModuleKind.NodeNext,
  types: ['node', 'jest'],
  strict: true,
  isolatedModules: true,
  experimentalDecorators: true,
  emitDecoratorMetadata: true,
  skipLibCheck: true,
  noEmit: true,
};

/**
 * Compiles sources as one program, and returns its errors. `byPath` maps a made-up path inside this package, where
 * its name resolves through `exports`, to a `text` and the `page` and `line` that it comes from.
 */
export function compileTogether(byPath) {
  const host = ts.createCompilerHost(COMPILER_OPTIONS);
  host.readFile = (path) => byPath.get(resolve(path))?.text ?? ts.sys.readFile(path);
  const program = ts.createProgram([...byPath.keys()], COMPILER_OPTIONS, host);

  return ts.getPreEmitDiagnostics(program).map((diagnostic) => {
    const { file, start, messageText } = diagnostic;
    const example = file && byPath.get(resolve(file.fileName));
    if (!example) return ts.formatDiagnostic(diagnostic, host);
    const line = example.line + 1 + file.getLineAndCharacterOfPosition(start).line;
    return `${example.page}:${line}: ${ts.flattenDiagnosticMessageText(messageText, '\n')}`;
  });
}
