//! One test binary, since each would link all of Wasmtime. Each module is named for a guarantee.

mod appends_are_exact;
mod command_line;
mod crashes_lose_nothing;
mod csv_reads_right;
mod deploys_are_safe;
mod examples;
mod faults_stop_at_their_event;
mod files_are_plain_sqlite;
mod imports_are_all_or_nothing;
mod late_events;
mod limits_hold;
mod one_rule;
mod queries_pick_right;
mod support;
mod times_read_right;
