// The parts of Node that index.js uses, so that tsc can check it with no packages.

declare const process: {
  env: Record<string, string | undefined>;
  pid: number;
  exitCode?: number;
  on(signal: "SIGINT" | "SIGTERM", listener: () => void): typeof process;
};

declare const console: { log(line: string): void };

declare module "node:child_process" {
  interface Child {
    stdout: { setEncoding(encoding: "utf8"): { on(event: "data", listener: (text: string) => void): void } };
    kill(signal: "SIGINT" | "SIGTERM"): boolean;
    on(event: "error", listener: (error: Error) => void): void;
    on(event: "close", listener: (code: number | null, signal: string | null) => void): void;
  }
  function spawn(program: string, args: string[], options: { stdio: ["ignore", "pipe", "inherit"] }): Child;
}

declare module "node:fs" {
  function appendFileSync(path: string, text: string): void;
  function existsSync(path: string): boolean;
  function readFileSync(path: string, encoding: "utf8"): string;
  function rmSync(path: string): void;
}

declare module "node:os" {
  const constants: { signals: Record<string, number> };
  const devNull: string;
  function tmpdir(): string;
}

declare module "node:path" {
  function join(...parts: string[]): string;
}
