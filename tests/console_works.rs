//! The console, in real Chromium against the real server. The tests are in `console/`.

use std::process::Command;

use crate::served::Served;
use crate::support::{in_repository, leave_out};

#[test]
fn every_view_works_in_a_browser() {
    let runs = |program| Command::new(program).arg("--version").output().is_ok();
    if let Some(missing) = ["node", "chromium"].into_iter().find(|program| !runs(*program)) {
        return leave_out("the console", &format!("{missing} is not installed"));
    }
    if !in_repository(".ci/node_modules/playwright-core").exists() {
        return leave_out("the console", "playwright-core is missing; run `npm ci --prefix .ci`");
    }
    let module = foldhost::build_project(&in_repository("examples/activity")).unwrap();
    let served = Served::new();
    let output = Command::new("node")
        .args(["--test-reporter=spec".as_ref(), in_repository("tests/console/main.mjs").as_path()])
        .env("CONSOLE_URL", &served.url)
        .env("CONSOLE_TOKEN", &served.admin)
        .env("CONSOLE_BINARY", env!("CARGO_BIN_EXE_foldhost"))
        .env("CONSOLE_MODULE", module)
        .env("FOLDHOST_DATA", served.files.folder.path())
        .env_remove("FOLDHOST_URL")
        .env_remove("FOLDHOST_TOKEN")
        .output()
        .unwrap();
    println!("{}", String::from_utf8_lossy(&output.stdout));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
