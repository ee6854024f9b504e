//! A disk that keeps only what POSIX promises: what a sync of the file, or for a name of its folder, came after.

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use fastrand::Rng;

use super::recorder::{Call, Edit};
use crate::support::seed;

const SECTOR: usize = 512;

/// What is on a disk: each file's bytes, and None for a folder.
pub type Image = BTreeMap<PathBuf, Option<Rc<Vec<u8>>>>;

/// What becomes of all that is not synced.
pub enum Luck<'a> {
    /// As after a kill.
    Kept,
    Lost,
    Random(&'a mut Rng),
}

#[derive(Default)]
struct File {
    synced: Rc<Vec<u8>>,
    unsynced: Vec<Edit>,
}

#[derive(Clone, Copy)]
enum Entry {
    Missing,
    Folder,
    File(usize),
}

pub struct Disk {
    root: PathBuf,
    files: Vec<File>,
    /// What each name has stood for since its folder was last synced.
    names: BTreeMap<PathBuf, Vec<Entry>>,
    /// Syncs of the log's files do nothing.
    pub lies: bool,
}

impl Disk {
    /// All that is under `root` now counts as synced.
    pub fn new(root: &Path) -> Self {
        let mut disk =
            Self { root: root.into(), files: Vec::new(), names: BTreeMap::new(), lies: false };
        for (path, bytes) in image_of(root) {
            let entry = bytes.map_or(Entry::Folder, |bytes| disk.add_file(bytes));
            disk.names.insert(path, vec![entry]);
        }
        disk
    }

    fn add_file(&mut self, synced: Rc<Vec<u8>>) -> Entry {
        self.files.push(File { synced, unsynced: Vec::new() });
        Entry::File(self.files.len() - 1)
    }

    pub fn apply(&mut self, path: &Path, call: Call) {
        let path = path.strip_prefix(&self.root).unwrap();
        let now = self.names.get(path).map_or(Entry::Missing, |entries| entries[entries.len() - 1]);
        let next = match (call, now) {
            // Another thread was first.
            (Call::Create, Entry::File(_)) => return,
            (Call::Create, _) => self.add_file(Rc::default()),
            (Call::MakeFolder, _) => Entry::Folder,
            (Call::Unlink, _) => Entry::Missing,
            (Call::Edit(edit), Entry::File(file)) => return self.files[file].unsynced.push(edit),
            (Call::Edit(_), _) => panic!("the recorder has missed the creation of {path:?}"),
            (Call::Sync, Entry::File(_)) if self.lies && is_of_log(path) => return,
            (Call::Sync, Entry::File(file)) => {
                let file = &mut self.files[file];
                *file = File { synced: file.after(&mut Luck::Kept), unsynced: Vec::new() };
                return;
            }
            (Call::Sync, _) => {
                let within = self.names.iter_mut().filter(|(name, _)| name.parent() == Some(path));
                return within.for_each(|(_, entries)| _ = entries.drain(..entries.len() - 1));
            }
        };
        self.names.entry(path.into()).or_insert(vec![Entry::Missing]).push(next);
    }

    /// Shows `look` what a kill and what power cuts would leave after each of the calls. Returns how often.
    pub fn crash_after_each(
        mut self,
        calls: Vec<(PathBuf, Call)>,
        random: &mut Rng,
        mut look: impl FnMut(&Image, &str),
    ) -> usize {
        let (mut latest, mut count) = (VecDeque::new(), 0);
        let mut calls = calls.into_iter().enumerate().peekable();
        while let Some((nth, (path, call))) = calls.next() {
            let is_edit = |call: &Call| matches!(call, Call::Edit(_));
            let is_amid_edits =
                is_edit(&call) && calls.peek().is_some_and(|(_, it)| is_edit(&it.1));
            self.apply(&path, call);
            // Most calls are the pages of one commit or checkpoint, and much alike.
            if is_amid_edits && random.u8(..8) > 0 {
                continue;
            }
            for image in [Luck::Kept, Luck::Lost, Luck::Random(random)].map(|it| self.after(it)) {
                if !latest.contains(&image) {
                    look(&image, &format!("with seed {}, after call {nth}, on {path:?}", seed()));
                    latest.truncate(8);
                    latest.push_front(image);
                    count += 1;
                }
            }
        }
        count
    }

    /// What a crash at this moment leaves.
    pub fn after(&self, mut luck: Luck<'_>) -> Image {
        let mut image = Image::new();
        for (path, entries) in &self.names {
            let folder = path.parent().unwrap();
            if folder != Path::new("") && !image.contains_key(folder) {
                continue;
            }
            let nth = match &mut luck {
                Luck::Kept => entries.len() - 1,
                Luck::Lost => 0,
                Luck::Random(random) => random.usize(..entries.len()),
            };
            match entries[nth] {
                Entry::Missing => None,
                Entry::Folder => image.insert(path.clone(), None),
                Entry::File(file) => {
                    image.insert(path.clone(), Some(self.files[file].after(&mut luck)))
                }
            };
        }
        image
    }
}

impl File {
    fn after(&self, luck: &mut Luck<'_>) -> Rc<Vec<u8>> {
        let (mut bytes, all) = (self.synced.clone(), self.unsynced.len());
        // Left to chance one by one, a whole commit would hardly ever be kept.
        let kept = match luck {
            Luck::Kept => all,
            Luck::Lost => 0,
            Luck::Random(random) => [0, all, random.usize(..=all)][random.usize(..3)],
        };
        self.unsynced[..kept].iter().for_each(|edit| apply(Rc::make_mut(&mut bytes), edit));
        if let Luck::Random(random) = luck
            && random.bool()
        {
            for edit in self.unsynced[kept..].iter().flat_map(|edit| remains(edit, random)) {
                apply(Rc::make_mut(&mut bytes), &edit);
            }
        }
        bytes
    }
}

/// All of the edit, none of it, or some of its sectors.
fn remains(edit: &Edit, random: &mut Rng) -> Vec<Edit> {
    match (random.u8(..3), edit) {
        (0, _) => Vec::new(),
        (1, Edit::Write { at, data }) => {
            let end = at + data.len();
            let sector = |nth: usize| {
                let (from, to) = ((nth * SECTOR).max(*at), ((nth + 1) * SECTOR).min(end));
                Edit::Write { at: from, data: data[from - at..to - at].into() }
            };
            (at / SECTOR..end.div_ceil(SECTOR)).filter(|_| random.bool()).map(sector).collect()
        }
        _ => vec![edit.clone()],
    }
}

fn apply(bytes: &mut Vec<u8>, edit: &Edit) {
    let mut grow = |length: usize| bytes.extend(&vec![0; length.saturating_sub(bytes.len())]);
    match edit {
        Edit::Write { at, data } => {
            grow(at + data.len());
            bytes[*at..][..data.len()].copy_from_slice(data);
        }
        Edit::Truncate(length) => {
            grow(*length);
            bytes.truncate(*length);
        }
    }
}

fn is_of_log(path: &Path) -> bool {
    path.file_stem().is_some_and(|stem| stem == "events")
}

/// The image, with the log's files as they were in an older one.
pub fn with_log_of(older: Image, mut image: Image) -> Image {
    image.retain(|path, _| !is_of_log(path));
    image.extend(older.into_iter().filter(|(path, _)| is_of_log(path)));
    image
}

/// The databases and folders under `root`, as the recorder picks them.
pub fn image_of(root: &Path) -> Image {
    let (mut image, mut folders) = (Image::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.strip_prefix(root).unwrap().to_owned();
            let end = path.extension().unwrap_or_default();
            if path.is_dir() && !path.ends_with("compiled") {
                image.insert(name, None);
                folders.push(path);
            } else if ["db", "db-wal", "db-journal"].iter().any(|it| end == *it) {
                image.insert(name, Some(fs::read(path).unwrap().into()));
            }
        }
    }
    image
}

/// Makes the databases and folders under `root` those of the image, and touches none that already are.
pub fn put(image: &Image, root: &Path) {
    let before = image_of(root);
    for (path, bytes) in before.iter().rev().filter(|(path, _)| !image.contains_key(*path)) {
        let path = root.join(path);
        if bytes.is_some() { fs::remove_file(path) } else { fs::remove_dir_all(path) }.unwrap();
    }
    for (path, bytes) in image.iter().filter(|(path, bytes)| before.get(*path) != Some(bytes)) {
        match bytes {
            Some(bytes) => fs::write(root.join(path), &**bytes).unwrap(),
            None => fs::create_dir(root.join(path)).unwrap(),
        }
    }
}
