//! One test binary, since each would link all of Wasmtime. Each module is named for a guarantee.

mod appends_are_exact;
mod chains_follow_their_sources;
mod command_line;
mod crashes_lose_nothing;
mod csv_reads_right;
mod deletes_leave_no_trace;
mod deploys_are_safe;
mod emits_happen_once;
mod examples;
mod examples_match_a_model;
mod faults_stop_at_their_event;
mod files_are_plain_sqlite;
mod imports_are_all_or_nothing;
mod late_events;
mod limits_hold;
mod links_lead_to_their_events;
mod links_match_a_model;
mod model;
mod old_formats_open;
mod one_rule;
mod outputs_keep_to_their_streams;
mod queries_pick_right;
mod support;
mod times_read_right;
