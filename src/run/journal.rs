//! The journal of a run in progress: one writer, one line an entry.

use std::fs::{self, File, TryLockError};
use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};

use crate::folder::{JOURNAL, MANIFEST, PACKS, PLAN, RESULTS, Setup};
use crate::plan::{Formats, empty_state};
use crate::record::{Entry, Note, Results, State};
use crate::text::{pattern, tell};

/// The folder being written. It is held during each write, so that a signal never tears a line.
static WRITING: Mutex<Option<PathBuf>> = Mutex::new(None);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The journal is the only state, so stopping is just leaving. Workers follow when their input closes.
pub fn stop_on_signals() -> Result<()> {
    // Catching SIGXFSZ turns a file size limit into an ordinary write error.
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGXFSZ])?;
    std::thread::spawn(move || {
        if let Some(signal) = signals.forever().find(|&signal| signal != SIGXFSZ) {
            let writing = lock(&WRITING);
            tell(writing.as_ref().map_or("\nstopped".to_owned(), |folder| {
                format!("\nstopped; go on with: dyno resume {}", folder.display())
            }));
            signal_hook::low_level::exit(128 + signal);
        }
    });

    Ok(())
}

struct Inner {
    /// None in a dry run.
    file: Option<File>,
    state: State,
    /// After a failed write, another could bury the torn line in the middle.
    broken: Option<String>,
}

pub struct Journal {
    pub folder: PathBuf,
    inner: Mutex<Inner>,
}

/// The lock lasts as long as the process, however that ends.
fn open_locked(folder: &Path) -> Result<File> {
    let path = folder.join(JOURNAL);
    let file = File::options()
        .create(true)
        .read(true)
        .append(true)
        .open(&path)
        .with_context(|| format!("cannot write {}", path.display()))?;

    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            bail!(
                "{} is in use by another dyno process; wait for it, or choose another --out",
                folder.display()
            )
        }
        Err(TryLockError::Error(error)) => {
            bail!(
                "cannot lock {}: {error}; choose an --out on a file system with locks",
                path.display()
            )
        }
    }
}

/// The name of a run that begins now.
pub fn fresh_name() -> String {
    jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S").to_string()
}

/// `runs/<timestamp>`, with a number after it if another run began in the same second.
fn fresh_folder() -> Result<PathBuf> {
    let stamp = fresh_name();
    let unwritable = "cannot make a folder under ./runs; choose a place with --out";
    fs::create_dir_all("runs").context(unwritable)?;
    for attempt in 1.. {
        let folder = Path::new("runs").join(if attempt == 1 {
            stamp.clone()
        } else {
            format!("{stamp}-{attempt}")
        });
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
            made => return made.map(|()| folder).context(unwritable),
        }
    }

    bail!(unwritable)
}

impl Journal {
    fn new(folder: PathBuf, file: Option<File>, state: State) -> Journal {
        Journal {
            folder,
            inner: Mutex::new(Inner {
                file,
                state,
                broken: None,
            }),
        }
    }

    /// For a dry run, which writes nothing.
    pub fn in_memory(formats: Formats) -> Journal {
        Journal::new(PathBuf::new(), None, empty_state(formats))
    }

    /// Refuses a folder in which a new run would overwrite something.
    pub fn check_vacant(folder: &Path) -> Result<()> {
        if folder.join(MANIFEST).exists() {
            open_locked(folder)?;
            bail!(
                "{0} already holds a run; go on with `dyno resume {0}`, or choose another --out",
                folder.display()
            );
        }

        // An empty journal with no manifest is what a start that was cut short leaves behind, before any report.
        let was_begun = folder
            .join(JOURNAL)
            .metadata()
            .is_ok_and(|journal| journal.len() == 0);

        let is_taken = |name: &String| {
            let is_report = name == RESULTS
                || pattern!(r"\A(report\.html|(needles|depth|cost|speed|kld)-\d+\.svg)\z")
                    .is_match(name);
            is_report || (!was_begun && [PLAN, PACKS].contains(&name.as_str()))
        };
        let names = fs::read_dir(folder).into_iter().flatten().flatten();
        let taken = names
            .map(|entry| entry.file_name().to_string_lossy().into_owned())
            .filter(is_taken)
            .min();

        taken.map_or(Ok(()), |name| {
            bail!(
                "{} already has a {name}, which a run would overwrite; choose another --out",
                folder.display()
            )
        })
    }

    pub fn create(out: Option<&Path>, setup: &Setup, formats: Formats) -> Result<Journal> {
        let folder = out.map_or_else(fresh_folder, |out| Ok(out.to_owned()))?;
        let unwritable = || format!("cannot write the run folder {}", folder.display());
        fs::create_dir_all(&folder).with_context(unwritable)?;

        let file = open_locked(&folder)?;
        ensure!(
            !folder.join(MANIFEST).exists() && file.metadata()?.len() == 0,
            "{} already holds a run; choose another --out",
            folder.display()
        );
        let mut writing = lock(&WRITING);
        fs::write(folder.join(PLAN), setup.plan.to_toml()?).with_context(unwritable)?;
        setup
            .packs
            .iter()
            .try_for_each(|pack| pack.files.copy_to(&folder.join(PACKS).join(&pack.name)))?;

        let draft = folder.join(format!(".{MANIFEST}"));
        fs::write(
            &draft,
            serde_json::to_string_pretty(&setup.manifest)? + "\n",
        )
        .and_then(|()| fs::rename(&draft, folder.join(MANIFEST)))
        .with_context(unwritable)?;

        *writing = Some(folder.clone());
        Ok(Journal::new(folder, Some(file), empty_state(formats)))
    }

    /// Opens a run to add to it, and drops a last line that a crash tore.
    pub fn reopen(folder: &Path, formats: Formats) -> Result<Journal> {
        let file = open_locked(folder)?;
        let mut state = empty_state(formats);
        let whole_bytes = state.read(
            BufReader::new(&file),
            &folder.join(JOURNAL).display().to_string(),
        )?;
        file.set_len(whole_bytes)?;

        *lock(&WRITING) = Some(folder.to_owned());
        Ok(Journal::new(folder.to_owned(), Some(file), state))
    }

    /// Writes an entry's line and changes the state, as one step.
    fn write(&self, mut line: Vec<u8>, apply: impl FnOnce(&mut State) -> Result<()>) -> Result<()> {
        line.push(b'\n');

        let mut inner = lock(&self.inner);
        if let Inner {
            file: Some(file),
            broken: broken @ None,
            ..
        } = &mut *inner
        {
            let _writing = lock(&WRITING);
            *broken = file.write_all(&line).err().map(|error| error.to_string());
        }
        apply(&mut inner.state)?;
        drop(inner);

        self.insist_on_health()
    }

    pub fn append(&self, entry: Entry) -> Result<()> {
        self.write(serde_json::to_vec(&entry)?, |state| {
            state.apply(entry);
            Ok(())
        })
    }

    /// Appends an entry of the job whose results are `R`.
    pub fn add<R: Results>(&self, entry: R::Entry) -> Result<()> {
        self.write(serde_json::to_vec(&entry)?, |state| {
            state.results_mut::<R>().apply(entry);
            Ok(())
        })
    }

    /// Appends an entry of any job, as another journal has it.
    pub(super) fn append_line(&self, line: &[u8]) -> Result<()> {
        self.write(line.to_vec(), |state| Ok(state.apply_line(line)?))
    }

    /// Records a note and tells the user, unless that was done before.
    pub fn announce(&self, note: Note) -> Result<()> {
        if self.read(|state| state.notes.contains(&note)) {
            return Ok(());
        }
        tell(format_args!("note: {}: {}", note.model, note.text));
        self.append(Entry::Note(note))
    }

    pub fn insist_on_health(&self) -> Result<()> {
        let folder = self.folder.display();
        lock(&self.inner).broken.as_ref().map_or(Ok(()), |error| {
            bail!("cannot write {folder}/{JOURNAL}: {error}; free some space, then run: dyno resume {folder}")
        })
    }

    pub fn finish(&self) -> Result<()> {
        self.append(Entry::Finished)?;
        Ok(lock(&self.inner)
            .file
            .as_ref()
            .map_or(Ok(()), File::sync_data)?)
    }

    pub fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&lock(&self.inner).state)
    }

    /// Looks at one job's results.
    pub fn results<R: Results, T>(&self, look: impl FnOnce(&R) -> T) -> T {
        self.read(|state| look(state.results()))
    }

    /// Leaves the folder locked until the journal is dropped.
    pub fn take_state(&self) -> State {
        std::mem::take(&mut lock(&self.inner).state)
    }
}
