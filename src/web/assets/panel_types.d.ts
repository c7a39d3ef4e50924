// The shapes of the panels and of their answers, for the type checker.

interface PanelFacts {
  /** A key that would be taken for another grouping has `label:` before it. */
  label_groups: string[];
  /** The sample types that are time spent waiting, and the usual one of them or an empty text. */
  wait_types: string[];
  waits_type: string;
  /** Whether answers have source text and instructions. */
  shows_code: boolean;
}

interface Drawing {
  head?: Node[];
  body: Node[];
  /** While it stays the same, so does the scroll position. */
  subject?: string;
  hasFigures?: boolean;
  /** Of `ctprof report`, beside the panel's own. */
  options?: string[];
}

interface Panel<Answer> {
  ask(summary: Summary, state: State): Query;
  /** Those of `ctprof report` that give the same answer. */
  options(query: Query): string[];
  /** They show even without an answer. */
  controls?(app: App): Node[];
  draw(app: App, answer: Answer, query: Query, width: number): Drawing;
}

/** What a file from --html holds, for the whole profile. */
interface StoredAnswer {
  panel: string;
  type: string;
  group: string | null;
  function: string | null;
  file: string | null;
  answer: unknown;
}

interface GroupRow extends TopRow {
  /** Only by line. */
  line?: number;
  /** Of a pid or a tid. */
  task_name?: string;
  /** It stands for the samples that have no such label, file or object. */
  missing?: boolean;
}

interface GroupsAnswer extends Measured {
  functions: GroupRow[];
}

interface WaitSite {
  function: string;
  in: string;
  file: string;
  line: number;
  thread_names: string[];
  value: number;
}

interface Waker extends WaitSite {
  is_woken: boolean;
}

interface Wait extends WaitSite {
  state: "blocked" | "runnable" | "asleep";
  /** What `in` starts with, if it names a function. */
  call: string;
  threads: number;
  wakers?: Waker[];
}

interface WaitsAnswer extends Measured {
  blocked: number;
  runnable: number;
  asleep: number;
  /** Only if the profile tells all of the wall time. */
  cpu?: number;
  threads: number;
  asleep_threads: number;
  waits: Wait[];
}

/** It is an empty object if there is no function to show. */
interface FunctionAnswer extends Weights {
  function: string;
  file?: string;
  unit: string;
  /** The callers have the first name for it, and the source the second. */
  selection_total?: number;
  profile_total?: number;
}

interface CallersAnswer extends FunctionAnswer {
  callers: (Named & { value: number })[];
  callees: (Named & { value: number })[];
}

interface SourceLine extends Weights {
  file: string;
  line: number;
  text: string | null;
  /** Where most of the rest of its total is. */
  callee?: string;
}

interface Instruction extends SourceLine {
  symbol: string;
  object: string;
  address: string;
  instruction: string;
  target: string | null;
  inlined: string | null;
  follows_gap: boolean;
}

interface SourceAnswer extends FunctionAnswer {
  files: { file: string; path: string | null; note: string | null }[];
  lines: SourceLine[];
  notes?: string[];
  instructions?: Instruction[];
}
