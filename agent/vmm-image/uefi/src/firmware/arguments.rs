//! The three places where a boot method leaves the arguments.

use falsework_vmm_preboot::arguments::Arguments;
use uefi::{
    boot,
    proto::{
        device_path::{DevicePath, DeviceSubType, DeviceType, LoadedImageDevicePath},
        loaded_image::LoadedImage,
    },
};

use super::{loader::Volume, protocol};

const FILE: &str = "\\falsework.args";

/// iPXE passes a command line, HTTP boot has only its URL, and virtual media carry a file.
pub fn find() -> Option<Arguments> {
    let image = protocol::<LoadedImage>(boot::image_handle())?;
    let in_options = || Arguments::find(image.load_options_as_bytes()?);
    let in_image_path = || {
        let path = protocol::<LoadedImageDevicePath>(boot::image_handle())?;
        in_url(path.get()?)
    };
    let in_device_path = || in_url(protocol::<DevicePath>(image.device()?)?.get()?);
    let in_file = || Arguments::find(&Volume::open(image.device()?)?.read_file(FILE)?);
    in_options()
        .or_else(in_image_path)
        .or_else(in_device_path)
        .or_else(in_file)
}

fn in_url(path: &DevicePath) -> Option<Arguments> {
    path.node_iter()
        .filter(|node| node.full_type() == (DeviceType::MESSAGING, DeviceSubType::MESSAGING_URI))
        .find_map(|node| Arguments::find(node.data()))
}
