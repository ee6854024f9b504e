//! The real binary on a fixture's folder. A line is split at its spaces.

use std::process::Output;

use serde_json::Value;

use crate::support::{Fixture, assert_says};

impl Fixture {
    pub fn run(&self, line: &str) -> Output {
        self.command(&line.split(' ').collect::<Vec<_>>()).output().unwrap()
    }

    #[track_caller]
    pub fn prints(&self, line: &str) -> String {
        let output = self.run(line);
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.prints(&format!("{line} --json"))
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .collect()
    }

    #[track_caller]
    pub fn fails(&self, line: &str, code: i32, words: &str) {
        let output = self.run(line);
        assert_says(String::from_utf8_lossy(&output.stderr), &[words]);
        assert_eq!((output.status.code(), output.stdout.len()), (Some(code), 0), "{line}");
    }
}
