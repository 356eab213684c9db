//! Keeps what a driver makes of each pipeline in the disk cache. Only Vulkan offers that.

use crate::store::Store;

/// A driver's cache for one pipeline, and its place on disk.
pub(super) struct Entry {
    pub cache: wgpu::PipelineCache,
    store: Store,
    key: String,
    stored: Option<Vec<u8>>,
}

impl Entry {
    /// There is none if there is no cache directory, or the device cannot save its pipelines.
    pub fn open(device: &wgpu::Device, source: &str) -> Option<Entry> {
        let store = Store::current().filter(|_| device.features().contains(wgpu::Features::PIPELINE_CACHE))?;
        let info = device.adapter_info();
        let key = format!("{} {}\n{source}", wgpu::util::pipeline_cache_key(&info)?, info.driver_info);
        let stored = store.read(&key);
        let descriptor = wgpu::PipelineCacheDescriptor { label: None, data: stored.as_deref(), fallback: true };
        #[expect(unsafe_code)]
        // SAFETY: only `save` writes under this key, and the store checks that it reads what was written.
        let cache = unsafe { device.create_pipeline_cache(&descriptor) };
        Some(Entry { cache, store, key, stored })
    }

    pub fn save(self) {
        if let Some(data) = self.cache.get_data().filter(|data| Some(data) != self.stored.as_ref()) {
            self.store.write(&self.key, &data);
        }
    }
}
