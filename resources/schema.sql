-- A run file, format version 2. Times are nanoseconds from run.started_unix_ns. NULL is "not measured".
CREATE TABLE run (
  name TEXT NOT NULL, kind TEXT NOT NULL, status TEXT NOT NULL, status_message TEXT NOT NULL,
  source TEXT NOT NULL, started_unix_ns INTEGER NOT NULL, ranks INTEGER NOT NULL,
  step_count INTEGER NOT NULL, mean_step_s REAL, device TEXT NOT NULL,
  user_notes TEXT NOT NULL, written_by TEXT NOT NULL
);
CREATE TABLE tags (tag TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE devices (
  id INTEGER PRIMARY KEY, kind TEXT NOT NULL, name TEXT NOT NULL, uuid TEXT NOT NULL,
  device_index INTEGER, memory_bytes INTEGER, used INTEGER NOT NULL
);
CREATE TABLE settings (
  key TEXT PRIMARY KEY, requested, requested_type TEXT, observed, observed_type TEXT, source TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE facts (key TEXT PRIMARY KEY, value, value_type TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE notes (code TEXT NOT NULL, text TEXT NOT NULL, count INTEGER NOT NULL);

-- The writer fills in the braces from core/run/phase.h: data_ns to other_ns, and idle_data_ns to idle_other_ns.
-- A reader adds any column of that form that it does not know to "other", so give no other column such a name.
CREATE TABLE steps (
  rank INTEGER, step INTEGER, role TEXT NOT NULL, start_ns INTEGER NOT NULL, duration_ns INTEGER NOT NULL,
  {phases},
  samples INTEGER, tokens INTEGER, padded_tokens INTEGER, micro_batches INTEGER, memory_bytes INTEGER,
  compiles INTEGER, cpu_fallbacks INTEGER, loss REAL, shape TEXT NOT NULL,
  PRIMARY KEY (rank, step)
) WITHOUT ROWID;
CREATE TABLE step_device_phases (
  rank INTEGER, step INTEGER,
  {phases},
  PRIMARY KEY (rank, step)
) WITHOUT ROWID;
CREATE TABLE step_exposed_phases (
  rank INTEGER, step INTEGER, host_start_ns INTEGER NOT NULL, host_end_ns INTEGER NOT NULL,
  {phases},
  PRIMARY KEY (rank, step)
) WITHOUT ROWID;
CREATE TABLE step_gpu (
  rank INTEGER, step INTEGER, busy_ns INTEGER, exposed_communication_ns INTEGER, syncs INTEGER,
  {idle_causes},
  PRIMARY KEY (rank, step)
) WITHOUT ROWID;

CREATE TABLE gpu_samples (
  time_ns INTEGER NOT NULL, device_id INTEGER NOT NULL, utilisation_percent REAL, memory_bytes INTEGER,
  power_watts REAL, sm_clock_mhz INTEGER, memory_clock_mhz INTEGER, throttle_reasons INTEGER,
  other_processes INTEGER
);
CREATE TABLE cpu_samples (
  time_ns INTEGER NOT NULL, run_cores REAL, other_cores REAL, memory_bytes INTEGER,
  available_memory_bytes INTEGER
);
CREATE TABLE sites (
  rank INTEGER NOT NULL, phase TEXT NOT NULL, file TEXT NOT NULL, line INTEGER NOT NULL,
  function TEXT NOT NULL, callee TEXT NOT NULL, time_ns INTEGER NOT NULL, prepares_input INTEGER
);
CREATE TABLE worker_sites (
  file TEXT NOT NULL, line INTEGER NOT NULL, function TEXT NOT NULL, callee TEXT NOT NULL, time_ns INTEGER NOT NULL
);

-- The first rank's captured steps. Counts and times are a step, and flops and bytes are of one call.
CREATE TABLE modules (
  id INTEGER PRIMARY KEY, path TEXT NOT NULL, class TEXT NOT NULL, parent TEXT NOT NULL,
  instances INTEGER NOT NULL, calls REAL NOT NULL, unoptimized INTEGER NOT NULL
);
CREATE TABLE code_places (
  id INTEGER PRIMARY KEY, module TEXT NOT NULL, file TEXT NOT NULL, line INTEGER NOT NULL, function TEXT NOT NULL,
  library_file TEXT NOT NULL, library_line INTEGER NOT NULL, library_function TEXT NOT NULL,
  in_pytorch INTEGER NOT NULL
);
CREATE TABLE code_costs (
  place_id INTEGER NOT NULL, phase TEXT NOT NULL, recomputed INTEGER NOT NULL, caller TEXT NOT NULL,
  operator TEXT NOT NULL, shapes TEXT NOT NULL, calls REAL NOT NULL, caller_calls REAL NOT NULL,
  events REAL NOT NULL, host_s REAL NOT NULL, idle_s REAL NOT NULL, device_s REAL NOT NULL,
  transfers_s REAL NOT NULL, syncs REAL NOT NULL, flops REAL, bytes REAL
);
CREATE TABLE graph_breaks (file TEXT NOT NULL, line INTEGER NOT NULL, function TEXT NOT NULL, reason TEXT NOT NULL);
CREATE TABLE source_lines (file TEXT NOT NULL, line INTEGER NOT NULL, text TEXT NOT NULL);

-- One step's tensors on the first rank. kind is "peak", or "growth" for bytes a step that pile up.
CREATE TABLE memory_holders (
    kind TEXT NOT NULL, role TEXT NOT NULL, module TEXT NOT NULL, file TEXT NOT NULL, line INTEGER NOT NULL,
    function TEXT NOT NULL, bytes REAL NOT NULL
);
CREATE TABLE memory_curve (
    time_ns INTEGER NOT NULL, phase TEXT NOT NULL, parameters REAL NOT NULL, gradients REAL NOT NULL,
    optimizer REAL NOT NULL, activations REAL NOT NULL, other REAL NOT NULL
);
CREATE TABLE memory_demands (fixed REAL NOT NULL, linear REAL NOT NULL, quadratic REAL NOT NULL);
CREATE TABLE kernels (
  id INTEGER PRIMARY KEY, name TEXT NOT NULL, category TEXT NOT NULL, is_operator INTEGER NOT NULL,
  precision TEXT NOT NULL, tensor_cores INTEGER
);
CREATE TABLE kernel_totals (
  rank INTEGER NOT NULL, step INTEGER, kernel_id INTEGER NOT NULL, count INTEGER NOT NULL,
  time_ns INTEGER NOT NULL
);
CREATE TABLE gpu_activity (
  rank INTEGER NOT NULL, device INTEGER NOT NULL, first_ns INTEGER NOT NULL, last_ns INTEGER NOT NULL,
  busy_ns INTEGER NOT NULL, bins_start_ns INTEGER NOT NULL, bin_ns INTEGER NOT NULL, bins BLOB NOT NULL
);
CREATE TABLE gpu_gaps (
  rank INTEGER NOT NULL, device INTEGER NOT NULL, start_ns INTEGER NOT NULL, duration_ns INTEGER NOT NULL,
  cause TEXT NOT NULL
);

CREATE TABLE task_graphs (
    rank INTEGER PRIMARY KEY, first_step INTEGER NOT NULL, steps INTEGER NOT NULL, queue_depth INTEGER NOT NULL,
    backlog_ns INTEGER NOT NULL, tasks BLOB NOT NULL
);
CREATE TABLE interval_names (data BLOB NOT NULL);
CREATE TABLE tracks (
  id INTEGER PRIMARY KEY, kind TEXT NOT NULL, rank INTEGER NOT NULL, device INTEGER, lane TEXT NOT NULL
);
CREATE TABLE interval_blocks (
  id INTEGER PRIMARY KEY, track_id INTEGER NOT NULL, first_ns INTEGER NOT NULL, last_start_ns INTEGER NOT NULL,
  last_ns INTEGER NOT NULL, count INTEGER NOT NULL, data BLOB NOT NULL
);
CREATE TABLE zoom_levels (
  id INTEGER PRIMARY KEY, track_id INTEGER NOT NULL, bins_start_ns INTEGER NOT NULL, bin_ns INTEGER NOT NULL,
  bins BLOB NOT NULL
);
