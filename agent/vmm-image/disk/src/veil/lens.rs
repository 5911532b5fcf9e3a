//! Which bytes of a disk are under which key.

use alloc::{sync::Arc, vec::Vec};

use falsework_orders::Extent;
use falsework_vmm_cipher::Xts;

use crate::{BlockDevice, DiskError, Geometry};

/// How bytes lie on the disk: under a key, or with none as they are.
#[derive(Clone, Default)]
pub struct Form(pub Option<Arc<Xts>>);

impl Form {
    pub fn is_plain(&self) -> bool {
        self.0.is_none()
    }

    pub fn seal(&self, offset: u64, data: &mut [u8]) {
        self.0.iter().for_each(|key| key.encrypt(offset, data));
    }

    pub fn open(&self, offset: u64, data: &mut [u8]) {
        self.0.iter().for_each(|key| key.decrypt(offset, data));
    }
}

/// Turns the guest's bytes into the disk's, and back. It never changes, and is cheap to clone.
#[derive(Clone, Default)]
pub struct Lens {
    /// The encrypted extents, which are apart.
    sealed: Arc<[(Extent, Form)]>,
    /// A journal, which reads as zeros.
    hidden: Option<Extent>,
}

impl Lens {
    /// For a disk that is all under one key.
    pub fn keyed(key: Xts) -> Self {
        Self::uniform(Form(Some(Arc::new(key))))
    }

    pub(crate) fn uniform(form: Form) -> Self {
        let (offset, length) = (0, u64::MAX);
        Self::new([(Extent { offset, length }, form)], None)
    }

    pub(crate) fn new(
        parts: impl IntoIterator<Item = (Extent, Form)>,
        hidden: Option<Extent>,
    ) -> Self {
        let is_sealed = |(extent, form): &(Extent, Form)| extent.length > 0 && !form.is_plain();
        let sealed = parts.into_iter().filter(is_sealed).collect();
        Self { sealed, hidden }
    }

    /// Turns what the guest writes at `offset` into what the disk gets.
    pub fn seal(&self, offset: u64, data: &mut [u8]) {
        for (part, form) in self.sealed_in(Extent::of(offset, data)) {
            form.seal(part.offset, &mut data[part.within(offset)]);
        }
    }

    /// Turns what the disk has at `offset` into what the guest reads.
    pub fn open(&self, offset: u64, data: &mut [u8]) {
        let whole = Extent::of(offset, data);
        for (part, form) in self.sealed_in(whole) {
            form.open(part.offset, &mut data[part.within(offset)]);
        }
        if let Some(part) = self.hidden_in(whole) {
            data[part.within(offset)].fill(0);
        }
    }

    /// Whether it changes nothing anywhere.
    pub(crate) fn is_clear(&self) -> bool {
        self.sealed.is_empty() && self.hidden.is_none()
    }

    pub(crate) fn is_clear_over(&self, extent: Extent) -> bool {
        self.sealed_in(extent).next().is_none() && self.hidden_in(extent).is_none()
    }

    pub(crate) fn hidden_in(&self, extent: Extent) -> Option<Extent> {
        self.hidden?.intersection(extent)
    }

    pub(crate) fn is_accelerated(&self) -> bool {
        let mut keys = self.sealed.iter().flat_map(|(_, form)| &form.0);
        keys.all(|key| key.is_accelerated())
    }

    fn sealed_in(&self, whole: Extent) -> impl Iterator<Item = (Extent, &Form)> {
        let parts = self.sealed.iter();
        parts.filter_map(move |(extent, form)| Some((extent.intersection(whole)?, form)))
    }
}

/// A disk as the guest will see it, before the guest starts.
pub struct Seen<'a, D>(pub &'a mut D, pub &'a Lens);

impl<D: BlockDevice> BlockDevice for Seen<'_, D> {
    fn geometry(&self) -> Geometry {
        self.0.geometry()
    }

    fn read(&mut self, offset: u64, into: &mut [u8]) -> Result<(), DiskError> {
        self.0.read(offset, into)?;
        self.1.open(offset, into);
        Ok(())
    }

    fn write(&mut self, offset: u64, data: &[u8]) -> Result<(), DiskError> {
        let mut data = Vec::from(data);
        self.1.seal(offset, &mut data);
        self.0.write(offset, &data)
    }

    fn flush(&mut self) -> Result<(), DiskError> {
        self.0.flush()
    }
}
