//! A crashed folder is looked at in a copy, so that the host itself must recover it, and can be crashed at that too.

use std::fs;
use std::path::Path;

use crate::support::Fixture;

/// Dropping damaged results sets their schema's version to this or more.
const SCHEMA_OF_A_RESET: u32 = 1 << 28;

/// Has `copy` open the default tenant of a data folder as it lies. No crash may pass for damage.
pub fn open_copy(copy: &mut Fixture, data: &Path) {
    assert_unfenced(data);
    copy.close();
    let (from, to) = (data.join("tenants/default"), copy.file(""));
    let files = |folder| {
        let entries = fs::read_dir(folder).into_iter().flatten().map(Result::unwrap);
        entries.filter(|entry| entry.path().is_file())
    };
    files(&to).for_each(|file| fs::remove_file(file.path()).unwrap());
    files(&from).for_each(|file| _ = fs::copy(file.path(), to.join(file.file_name())).unwrap());
    copy.restart(2);

    // It runs SQLite's integrity check on both files, and fails if the log is damaged.
    copy.check().unwrap();
    let results = copy.sqlite("results.db");
    let schema: u32 = results.pragma_query_value(None, "schema_version", |row| row.get(0)).unwrap();
    assert!(schema < SCHEMA_OF_A_RESET, "the results have been dropped as damaged");
}

pub fn assert_unfenced(data: &Path) {
    for file in walkdir::WalkDir::new(data).into_iter().flatten() {
        let is_fence = file.path().extension().is_some_and(|end| end == "damaged");
        assert!(!is_fence, "{file:?} fences a file off: {:?}", fs::read_to_string(file.path()));
    }
}
