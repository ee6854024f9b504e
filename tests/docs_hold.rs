//! The commands in the README and the tutorial run, the reference is the binary's own help, and links lead somewhere.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use itertools::Itertools;
use regex_lite::Regex;
use tempfile::TempDir;

use crate::support::{Fixture, assert_says, in_repository};

const BINARY: &str = env!("CARGO_BIN_EXE_foldhost");
const USUAL_URL: &str = "http://127.0.0.1:7878";

/// A new user's shell, in a folder of its own.
struct Terminal {
    folder: TempDir,
    server: Option<(Child, String)>,
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.server.as_mut().map(|(child, _)| child.kill().and_then(|()| child.wait()));
    }
}

impl Terminal {
    fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), server: None }
    }

    fn shell(&self, line: &str) -> Command {
        let mut shell = Command::new("bash");
        let bin = Path::new(BINARY).parent().unwrap().display();
        shell
            .args(["-c", line])
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .env("no_proxy", "*");
        shell.env("PATH", format!("{bin}:{}", std::env::var("PATH").unwrap()));
        for name in ["DATA", "TENANT", "URL", "TOKEN"] {
            shell.env_remove(format!("FOLDHOST_{name}"));
        }
        shell
    }

    /// Returns whether it succeeded, and all that it printed.
    fn run(&mut self, line: &str) -> (bool, String) {
        if line.split('#').next().unwrap().trim() == "foldhost serve" {
            // Another test may have the usual port.
            let mut serve = self.shell("exec foldhost serve --listen 127.0.0.1:0");
            let mut child = serve.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
            let said =
                BufReader::new(child.stdout.take().unwrap()).lines().nth(1).unwrap().unwrap();
            let url = said.strip_prefix("Console: ").unwrap().split_once("/#code=").unwrap().0;
            self.server = Some((child, url.into()));
            return (true, said);
        }
        let url = self.server.as_ref().map_or(USUAL_URL, |(_, url)| url);
        let output =
            self.shell(&format!("exec 2>&1; {}", line.replace(USUAL_URL, url))).output().unwrap();
        (output.status.success(), String::from_utf8(output.stdout).unwrap())
    }

    /// Saves the page's files, runs its commands, and returns how many there were. In output, `…` is any text.
    fn follow(&mut self, page: &str) -> usize {
        let (text, mut commands) = (fs::read_to_string(in_repository(page)).unwrap(), 0);
        let blocks = Regex::new(r"(?s)(?:as `([\w./]+)`:\n\n)?```(\w+)\n(.*?)```").unwrap();
        for block in blocks.captures_iter(&text) {
            let steps: Vec<(&str, Option<&str>)> = match (block.get(1), &block[2]) {
                (Some(file), _) => {
                    fs::write(self.folder.path().join(file.as_str()), &block[3]).unwrap();
                    continue;
                }
                (None, "sh") => block[3].lines().map(|line| (line, None)).collect(),
                (None, "console") => (block[3][2..].split("\n$ "))
                    .map(|step| step.split_once('\n').unwrap_or((step, "")))
                    .map(|(line, output)| (line, Some(output.trim_end())))
                    .collect(),
                _ => continue,
            };
            // CI runs cargo's own: this suite, and both kinds of install.
            for (line, expected) in
                steps.into_iter().filter(|(line, _)| !line.starts_with("cargo "))
            {
                let (has_passed, output) = self.run(line);
                let is_error = expected.is_some_and(|it| it.starts_with("error:"));
                let pattern = expected.unwrap_or("…").split('…').map(regex_lite::escape).join(".*");
                let is_as_shown =
                    Regex::new(&format!("(?s)^{pattern}$")).unwrap().is_match(output.trim_end());
                assert!(has_passed != is_error && is_as_shown, "{page}: $ {line}\n{output}");
                commands += 1;
            }
        }
        commands
    }
}

#[test]
fn the_readme_runs() {
    let mut terminal = Terminal::new();
    let folder = terminal.folder.path();
    std::os::unix::fs::symlink(in_repository("examples"), folder.join("examples")).unwrap();
    fs::write(folder.join("cases.csv"), "case id,activity,started\n7,Opened,2024-05-01 10:00\n")
        .unwrap();
    assert!(terminal.follow("README.md") >= 8);
    assert_says(terminal.run("foldhost query balances").1, &["account-1", "balance_cents"]);
}

#[test]
fn the_tutorial_runs_and_prints_what_it_shows() {
    assert!(Terminal::new().follow("docs/tutorial.md") >= 15);
}

/// The help of a command and of all below it, each after its words.
fn helps(store: &Fixture, words: &str) -> Vec<(String, String)> {
    let mut command = store.command(&words.split(' ').skip(1).chain(["--help"]).collect_vec());
    let help = String::from_utf8(command.env_clear().output().unwrap().stdout).unwrap();
    let listed =
        help.split_once("Commands:\n").map_or("", |(_, rest)| rest.split("\n\n").next().unwrap());
    let names = listed.lines().map(|line| line.split_whitespace().next().unwrap());
    let below = names
        .filter(|name| *name != "help")
        .flat_map(|name| helps(store, &format!("{words} {name}")));
    [(words.into(), help.clone())].into_iter().chain(below).collect()
}

#[test]
fn the_reference_is_the_binarys_help() {
    let global = Regex::new(r"(?s)\nGlobal options:\n.*?\n\n").unwrap();
    let mut page = String::from(
        "# Command reference\n\nThis is `foldhost --help` for every command. [Commands](commands.md) has their JSON output. To make it again:\n\
         `FOLDHOST_UPDATE_DOCS=1 cargo test --release -- the_reference`.\n",
    );
    for (nth, (words, help)) in helps(&Fixture::new(), "foldhost").into_iter().enumerate() {
        let help = if nth == 0 { help.as_str().into() } else { global.replace(&help, "\n") };
        page += &format!(
            "\n## {words}\n\n```text\n{}\n```\n",
            help.lines().map(str::trim_end).join("\n")
        );
    }
    let file = in_repository("docs/reference.md");
    if std::env::var_os("FOLDHOST_UPDATE_DOCS").is_some() {
        fs::write(&file, &page).unwrap();
    }
    assert!(
        fs::read_to_string(file).unwrap() == page,
        "docs/reference.md is out of date; its top says how to make it"
    );
}

#[test]
fn every_command_has_an_example_that_it_takes() {
    let all = helps(&Fixture::new(), "foldhost");
    assert!(all.len() > 40);
    for (words, help) in &all[1..] {
        let example = help.lines().find_map(|line| line.strip_prefix("Example: ")).expect(words);
        assert!(example.starts_with(words), "{example}");
        // Variables are read after the arguments, so this stops an example that has been understood.
        let command = example.split(" > ").next().unwrap();
        let (_, output) = Terminal::new().run(&format!("FOLDHOST_THREADS=none {command}"));
        assert_says(output, &["invalid value 'none' for '--threads"]);
    }
}

#[test]
fn completions_complete_and_help_keeps_to_no_color() {
    let mut terminal = Terminal::new();
    let tab = "source <(foldhost completions bash); COMP_WORDS=(foldhost roll); COMP_CWORD=1; \
               _foldhost foldhost roll foldhost; echo ${COMPREPLY[*]}";
    assert_eq!(terminal.run(tab), (true, "rollback\n".into()));
    for shell in ["zsh", "fish"] {
        assert_says(terminal.run(&format!("foldhost completions {shell}")).1, &["dry-run"]);
    }
    let mut is_coloured = |setting: &str| {
        terminal
            .run(&format!("env -u NO_COLOR CLICOLOR_FORCE=1 {setting} foldhost --help"))
            .1
            .contains('\u{1b}')
    };
    assert!(is_coloured("") && !is_coloured("NO_COLOR=1"));
}

#[test]
fn no_command_complains_of_a_closed_pipe() {
    let mut terminal = Terminal::new();
    assert!(terminal.run("foldhost append s T 1").0);
    for command in [
        "--help",
        "completions bash",
        "read",
        "streams --json",
        "info",
        "tenant limits",
        "sql 'SELECT 1'",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output =
            terminal.shell(&format!("foldhost {command}")).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{command}: {output:?}");
    }
}

fn anchors(page: &Path) -> BTreeSet<String> {
    let text = fs::read_to_string(page).unwrap();
    let titles = text.lines().filter_map(|line| line.strip_prefix('#'));
    let anchor = |title: &str| {
        let title = title.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        title.replace(|letter: char| !(letter.is_alphanumeric() || "-_".contains(letter)), "")
    };
    titles.map(anchor).collect()
}

#[test]
fn links_lead_somewhere_and_the_readme_lists_every_page() {
    let manual = fs::read_dir(in_repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    let manual: Vec<PathBuf> = manual.filter(|file| file.extension().unwrap() == "md").collect();
    let (link, readme) =
        (Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap(), in_repository("README.md"));
    let others = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"].map(in_repository);
    for page in manual.iter().chain(&others) {
        let prose = fs::read_to_string(page).unwrap().split('`').step_by(2).join("");
        for found in link.captures_iter(&prose) {
            let target =
                if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has_anchor =
                || found.get(2).is_none_or(|it| anchors(&target).contains(it.as_str()));
            assert!(target.exists() && has_anchor(), "{}: {}", page.display(), &found[0]);
        }
    }
    let names = manual.iter().map(|page| format!("(docs/{})", page.file_name().unwrap().display()));
    let readme = fs::read_to_string(readme).unwrap();
    names.for_each(|name| assert!(readme.contains(&name), "the README lacks {name}"));
}
