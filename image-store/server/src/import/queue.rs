//! Runs imports in order, a few at a time.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread;

use parking_lot::Mutex;

use super::{Checksum, Imported, Job, Limits, Monitor, Source, import, truncated};
use crate::error::{Error, Result};
use crate::folder::Folder;
use crate::objects::{Objects, Transaction};

const WORKERS: usize = 2;

pub struct Task {
    pub file: File,
    /// The length that the sender promised, if any.
    pub declared_bytes: Option<u64>,
    pub checksum: Option<Checksum>,
    pub monitor: Arc<Monitor>,
    /// Called once, when the import's scratch files are gone.
    pub finish: Box<dyn FnOnce(Result<Imported>) + Send>,
}

pub struct Importer {
    tasks: mpsc::Sender<Task>,
}

impl Importer {
    pub fn start(folder: Arc<Folder>, objects: Arc<Objects>, limits: Limits) -> Self {
        let (tasks, queue) = mpsc::channel::<Task>();
        let queue = Arc::new(Mutex::new(queue));
        for _ in 0..WORKERS {
            let (queue, folder, objects) = (queue.clone(), folder.clone(), objects.clone());
            let next = move || queue.lock().recv();
            thread::spawn(move || {
                while let Ok(task) = next() {
                    // The writer shields the new disk from collection until the upload does.
                    let writer = objects.writer();
                    let run = || task.run(&folder, Transaction::begin(&objects, &writer)?, limits);
                    let outcome = catch_unwind(AssertUnwindSafe(run))
                        .unwrap_or_else(|_| Err(Error::Internal("the import crashed".into())));
                    (task.finish)(outcome);
                }
            });
        }
        Self { tasks }
    }

    pub fn queue(&self, task: Task) {
        self.tasks
            .send(task)
            .expect("the workers outlive the importer");
    }
}

impl Task {
    fn run(&self, folder: &Folder, transaction: Transaction, limits: Limits) -> Result<Imported> {
        let upload = Source::new(self.file.try_clone()?)?;
        if let Some(declared) = self
            .declared_bytes
            .filter(|&declared| upload.len < declared)
        {
            return Err(truncated(format!(
                "only {} of its {declared} bytes arrived",
                upload.len
            )));
        }
        let job = Job::new(folder, &self.monitor, limits, upload.len);
        import(transaction, &job, upload, self.checksum.as_ref())
    }
}
