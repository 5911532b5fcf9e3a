//! Starts the OS on a disk, as firmware would have.

use alloc::{string::String, vec, vec::Vec};

use falsework_vmm_preboot::loaders::{self, Loader, MAX_CSV_BYTES, Partition};
use uefi::{
    CString16, Handle, Status,
    boot::{self, LoadImageSource},
    proto::{
        BootPolicy,
        device_path::{
            DevicePath,
            build::{DevicePathBuilder, media::FilePath},
        },
        loaded_image::LoadedImage,
        media::{
            file::{Directory, File, FileAttribute, FileHandle, FileMode},
            fs::SimpleFileSystem,
            partition::PartitionInfo,
        },
    },
};

use super::{handles, protocol};
use crate::console::say;

/// Returns only if no loader on `disk` would start an OS.
pub fn start(disk: Handle) {
    // Firmware looked for partitions while the disk was blank or ciphertext. These fail if it found none.
    let _ = boot::disconnect_controller(disk, None, None);
    let _ = boot::connect_controller(disk, &[], None, true);

    for partition in partitions(disk) {
        let candidates = Volume::open(partition).map(|mut volume| loaders::candidates(&mut volume));
        for loader in candidates.unwrap_or_default() {
            match run(partition, &loader).map_err(|error| error.status()) {
                Err(Status::NOT_FOUND) => {}
                Err(status) => say!("{} failed: {status}", loader.path),
                Ok(()) => say!("{} ended without starting an OS", loader.path),
            }
        }
    }
}

/// Whether [`start`] would find a loader on a disk that firmware can read as it is.
pub fn exists(disk: Handle) -> bool {
    partitions(disk)
        .into_iter()
        .filter_map(Volume::open)
        .any(|mut volume| {
            let candidates = loaders::candidates(&mut volume);
            candidates
                .iter()
                .any(|loader| volume.entry(&loader.path).is_some())
        })
}

/// The file systems on `disk` that firmware can read, EFI system partitions first.
fn partitions(disk: Handle) -> Vec<Handle> {
    let is_on_disk = |&partition: &Handle| {
        let paths = protocol::<DevicePath>(disk).zip(protocol::<DevicePath>(partition));
        paths.is_some_and(|(disk, partition)| {
            let mut nodes = partition.node_iter();
            disk.node_iter().all(|node| nodes.next() == Some(node))
        })
    };
    let mut found = handles::<SimpleFileSystem>();
    found.retain(is_on_disk);
    found.sort_by_key(|&at| !protocol::<PartitionInfo>(at).is_some_and(|info| info.is_system()));
    found
}

fn run(partition: Handle, loader: &Loader) -> uefi::Result {
    let text = |text: &str| CString16::try_from(text).map_err(|_| Status::INVALID_PARAMETER);
    let (name, options) = (text(&loader.path)?, text(&loader.options)?);
    let device = protocol::<DevicePath>(partition).ok_or(Status::NOT_FOUND)?;
    let mut storage = Vec::new();
    let device_path = device
        .node_iter()
        .try_fold(DevicePathBuilder::with_vec(&mut storage), |path, node| {
            path.push(&node)
        })
        .and_then(|path| path.push(&FilePath { path_name: &name })?.finalize())
        .map_err(|_| Status::INVALID_PARAMETER)?;

    let source = LoadImageSource::FromDevicePath {
        device_path,
        boot_policy: BootPolicy::ExactMatch,
    };
    let image = boot::load_image(boot::image_handle(), source)?;
    if !options.is_empty() {
        let mut loaded = protocol::<LoadedImage>(image).ok_or(Status::LOAD_ERROR)?;
        // SAFETY: the options outlive the loader's run.
        unsafe { loaded.set_load_options(options.as_ptr().cast(), options.num_bytes() as u32) };
    }
    boot::start_image(image)
}

/// A file system that firmware can read.
pub struct Volume(Directory);

impl Volume {
    pub fn open(device: Handle) -> Option<Self> {
        protocol::<SimpleFileSystem>(device)?
            .open_volume()
            .ok()
            .map(Self)
    }

    /// A small file's content.
    pub fn read_file(&mut self, path: &str) -> Option<Vec<u8>> {
        let mut file = self.entry(path)?.into_regular_file()?;
        let mut content = vec![0; MAX_CSV_BYTES as usize + 1];
        let length = file.read(&mut content).ok()?;
        content.truncate(length);
        (length as u64 <= MAX_CSV_BYTES).then_some(content)
    }

    fn entry(&mut self, path: &str) -> Option<FileHandle> {
        let path = CString16::try_from(path).ok()?;
        self.0
            .open(&path, FileMode::Read, FileAttribute::empty())
            .ok()
    }
}

impl Partition for Volume {
    fn vendors(&mut self) -> Vec<String> {
        let Some(mut folder) = self.entry("\\EFI").and_then(FileHandle::into_directory) else {
            return Vec::new();
        };
        core::iter::from_fn(|| folder.read_entry_boxed().ok()?)
            .filter(|entry| entry.is_directory())
            .map(|entry| alloc::format!("{}", entry.file_name()))
            .filter(|name| !name.starts_with('.'))
            .collect()
    }

    fn read(&mut self, path: &str) -> Option<Vec<u8>> {
        self.read_file(path)
    }
}
